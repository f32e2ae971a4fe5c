"""Chooses how a population runs, from shapes and counts alone."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import jax
from jax.sharding import Mesh

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.engine import mesh
from jaxnets.engine.programs import Blueprint
from jaxnets.kernels import backend
from jaxnets.kernels.cost import Cost
from jaxnets.kernels.lanes import LONGEST_FAST_SUM
from jaxnets.kernels.layouts import Layout, LayoutName

_VECTOR = 8
# Lanes spare each member the start of a matrix kernel for each product, but then do less a second. They win up to
# this much work a product.
_LANES_WORK = 25_000
# Below 128, as strides of a large power of two collide in the cache.
_MOST_LANES, _MOST_VMAPPED = 120, 32
# Narrower groups are slower than one vector of lanes, or than one member, at a time.
_FEWEST_LANES, _FEWEST_VMAPPED = 40, 8
# Elements in a group's largest array: the share of a core's cache, or of a chip's memory, that one may take.
_CPU_ARRAY, _ACCELERATOR_ARRAY = 2**16, 2**27
_CPU_SCORING = 2**19
_SPREAD_FROM_SECONDS = 1e-4
# For the devices of a row to add up their gradients.
_EXCHANGE_SECONDS = 5e-4
_STRETCH_EXAMPLES, _STRETCH_SECONDS = 4096, 0.1


@dataclasses.dataclass(frozen=True)
class Plan:
    """Overrides of the automatic plan, for tests and benchmarks. They change results only by rounding.

    `layout` is "lanes", "vmap" or "single"; `width` is the members in a group; `workers` is how many
    groups run at once on one device, which also suits a machine shared with other jobs; `devices` is how
    many are used. With `steady`, groups keep their width as members finish, so no more programs are compiled.
    """

    layout: LayoutName | None = None
    width: int | None = None
    workers: int | None = None
    devices: int | None = None
    steady: bool = False

    def __post_init__(self) -> None:
        if self.layout is not None:
            object.__setattr__(self, "layout", checks.choice("layout", self.layout, get_args(LayoutName)))
        for name in ("width", "workers", "devices"):
            if getattr(self, name) is not None:
                checks.count(name, getattr(self, name))
        if self.workers is not None and self.devices not in (None, 1):
            raise SetupError("workers share one device, and a mesh runs one group at a time; leave out one of the two")
        if self.layout == "single" and self.width not in (None, 1):
            raise SetupError(f"layout=single runs one member at a time; leave out width={self.width}")


class Workload(NamedTuple):
    """One member's training."""

    step: Cost
    batch: int
    steps: int
    #: The largest array that scoring writes for one example.
    example_array: int = 1


class Execution(NamedTuple):
    """A plan with every choice made, and its estimated cost."""

    blueprint: Blueprint
    width: int
    compiler_options: tuple[tuple[str, str | bool], ...]
    #: The stretches in an epoch, and a group's seconds for an epoch.
    stretches: int
    epoch_seconds: float

    def groups(self, members: int) -> int:
        return math.ceil(members / self.width)

    def in_stretches_of(self, stretch_steps: int, steps: int) -> Execution:
        blueprint = self.blueprint._replace(stretch_steps=stretch_steps)
        return self._replace(blueprint=blueprint, stretches=math.ceil(steps / stretch_steps))

    def population_seconds(self, members: int, workers: int) -> float:
        """The time in which `members` all complete an epoch."""
        return self.epoch_seconds * max(1, self.groups(members) / workers)


def devices_for(asked: Plan) -> Sequence[Any]:
    """All that there are, unless the plan says otherwise."""
    present = backend.devices()
    count = asked.devices or (1 if asked.workers else len(present))
    if count > len(present) or (count < len(present) and jax.process_count() > 1):
        raise SetupError(
            f"the plan asks for {count} of this job's {len(present)} devices; leave devices and workers out"
        )
    return present[:count]


def arrange(workload: Workload, members: int, devices: Sequence[Any]) -> Mesh | None:
    """A batch is also split when what one member's step writes might not fit on a device."""
    if len(devices) == 1:
        return None
    return mesh.arrange(devices, members, math.ceil(4 * workload.step.elements / backend.memory_bytes()))


def choose(workload: Workload, members: int, workers: int, asked: Plan, grid: Mesh | None = None) -> Execution:
    """The layout and the group width for this many members. On a mesh, each row takes its share of a group."""
    rows = mesh.rows_of(grid)
    members = math.ceil(members / rows)
    cost, platform = workload.step, backend.platform()
    name = asked.layout or ("lanes" if _suits_lanes(workload, members / workers, platform) else "vmap")
    width = asked.width or (1 if name == "single" else _width(name, workload, members, workers, platform))
    layout = Layout("single" if width == 1 and asked.layout is None else name, platform)

    is_split = grid is not None and grid.size > rows
    step_seconds = cost.seconds(width, platform) + is_split * _EXCHANGE_SECONDS
    longest = max(1, min(_STRETCH_EXAMPLES // workload.batch, int(_STRETCH_SECONDS / step_seconds)))
    stretches = math.ceil(workload.steps / longest)
    stretch_steps = math.ceil(workload.steps / stretches)
    rows_in_cache = (_CPU_SCORING if platform == "cpu" else _ACCELERATOR_ARRAY) // workload.example_array
    scoring_rows = 32 if name == "lanes" else min(256, max(16, rows_in_cache))
    spread = math.ceil(members / width) < workers and step_seconds > _SPREAD_FROM_SECONDS
    options = backend.compiler_options(layout, cost, spread=spread)
    return Execution(
        Blueprint(layout, stretch_steps, scoring_rows, grid),
        width * rows,
        tuple(options.items()),
        math.ceil(workload.steps / stretch_steps),
        workload.steps * step_seconds,
    )


def _suits_lanes(workload: Workload, members_a_worker: float, platform: str) -> bool:
    step, lanes = workload.step, _VECTOR * math.ceil(members_a_worker / _VECTOR)
    if platform != "cpu" or step.loops or step.longest_sum > LONGEST_FAST_SUM or members_a_worker <= 1:
        return False
    most = _LANES_WORK * (members_a_worker / lanes) ** 2
    return step.products + step.elements <= most * max(1, step.product_count)


def _width(name: str, workload: Workload, members: int, workers: int, platform: str) -> int:
    """As wide as stays in cache, then evened out so that every worker gets the same number of groups."""
    cost, unit = workload.step, _VECTOR if name == "lanes" else 1
    if platform != "cpu":
        widest = _ACCELERATOR_ARRAY // cost.largest_array
    elif name == "lanes":
        widest = min(_MOST_LANES, 2 * _CPU_ARRAY // cost.largest_array)
    else:
        widest = min(_MOST_VMAPPED, _CPU_ARRAY // cost.largest_array)
        # XLA has its good matrix-vector kernel only for a lone member.
        widest = widest if widest >= _FEWEST_VMAPPED and workload.batch > 1 else 1
    groups = workers * math.ceil(members / max(1, widest) / workers)
    width = unit * math.ceil(members / groups / unit)
    return _VECTOR if name == "lanes" and width < _FEWEST_LANES else width
