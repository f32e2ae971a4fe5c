"""Who takes part in a race: jaxnets, jaxnets held to other plans, and each peer in each of its forms."""

import itertools
import math
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from benchmarks.isolation import cores
from benchmarks.workloads import Workload

_FEEDFORWARD = ("mlp", "lenet", "cnn")
_BY_GRADIENT = (*_FEEDFORWARD, "rnn", "slopes")
# Beyond these, a plan is several times slower than the others, and slow to time.
_MOST_LANED_PRODUCT, _MOST_GROUPED_WEIGHTS = 2**15, 2**22
_WIDTHS = {"mlp": (4, 16, 64), "rnn": (4, 16), "cnn": (4,)}

#: A "split" peer is a stacked one whose members are divided by hand over one pinned process a core.
Role = Literal["ours", "bfloat16", "plan", "peer", "split"]


class Contender(NamedTuple):
    name: str
    role: Role
    #: "module:function", from a workload and `options` to a `Trainer`.
    trainer: str
    options: tuple[tuple[str, Any], ...] = ()
    #: One process a core, each with its share of the members; else one process with every core.
    per_core: bool = False


class _Peer(NamedTuple):
    name: str
    library: str
    trainer: str
    kinds: tuple[str, ...]
    compiled: bool = False

    @property
    def stacks(self) -> bool:
        return self.trainer.endswith(":stacked")


_PEERS = (
    _Peer("PyTorch loop", "torch", "peer_torch:loop", (*_BY_GRADIENT, "alexnet")),
    _Peer("PyTorch loop, compiled", "torch", "peer_torch:loop", _FEEDFORWARD, compiled=True),
    _Peer("torch.func", "torch", "peer_torch:stacked", _BY_GRADIENT),
    _Peer("torch.func, compiled", "torch", "peer_torch:stacked", _FEEDFORWARD, compiled=True),
    _Peer("scikit-learn", "sklearn", "peer_sklearn:loop", ("mlp",)),
    _Peer("Flax loop", "flax", "peer_flax:loop", (*_FEEDFORWARD, "rnn")),
    _Peer("Flax vmap", "flax", "peer_flax:stacked", ("mlp", "lenet", "rnn")),
    _Peer("torch-lm", "torch_levenberg_marquardt", "peer_torch_lm:loop", ("lm",)),
    _Peer("Optimistix", "optimistix", "peer_optimistix:stacked", ("lm",)),
)
LIBRARIES = tuple(dict.fromkeys(peer.library for peer in _PEERS))
OURS = Contender("jaxnets", "ours", "benchmarks.ours:population")
MIXED = Contender("jaxnets, bfloat16", "bfloat16", OURS.trainer, (("precision", "bfloat16"),))


def peers(
    workload: Workload, libraries: Collection[str], *, on_cpu: bool, compiled: bool, split: bool
) -> list[Contender]:
    """Those that can train the workload. On a GPU, a loop over members competes only where there is one."""
    field = []
    for peer in _PEERS:
        if peer.library not in libraries or workload.kind not in peer.kinds or peer.compiled > compiled:
            continue
        trainer, options = f"benchmarks.{peer.trainer}", (("compiled", True),) * peer.compiled
        if on_cpu:
            field.append(Contender(peer.name, "peer", trainer, options, per_core=not peer.stacks))
            if split and peer.stacks and workload.members > 1:
                field.append(Contender(f"{peer.name}, split", "split", trainer, options, per_core=True))
        elif peer.stacks or (peer.library.startswith("torch") and (workload.members == 1 or workload.kind == "lm")):
            field.append(Contender(peer.name, "peer", trainer, options))
    return field


def plans(workload: Workload) -> list[Contender]:
    """On a CPU: each layout, and groups from narrow to wide, shared evenly by the cores."""
    members, workers = workload.members, len(cores())
    layers = [inputs * outputs for inputs, outputs in itertools.pairwise(workload.sizes)]
    widths = {math.ceil(members / workers / math.ceil(members / workers / most)) for most in _WIDTHS[workload.kind]}
    forced: list[tuple[str, int | None]] = [("single", None)]
    forced += [("vmap", width) for width in sorted(widths) if 1 < width <= _MOST_GROUPED_WEIGHTS / sum(layers)]
    is_small = max(layers) * workload.batch <= _MOST_LANED_PRODUCT
    forced += [("lanes", None)] * (workload.kind == "mlp" and members > workers and is_small)
    return [
        Contender(f"jaxnets, {layout} {width or ''}".strip(), "plan", OURS.trainer, (("plan", (layout, width)),))
        for layout, width in forced
    ]
