"""Trains a whole population: its cohorts share the workers, and their results are put in order."""

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from jaxnets.core import spill
from jaxnets.core.progress import Progress
from jaxnets.core.results import Results, States
from jaxnets.core.status import Status
from jaxnets.data.streaming import Stream
from jaxnets.engine import packing, recipe
from jaxnets.engine.cohort import Cohort
from jaxnets.engine.curves import at_other_epochs, recorded_epochs
from jaxnets.engine.division import Columns, Division
from jaxnets.engine.member import Identity
from jaxnets.engine.memory import Budget
from jaxnets.engine.placement import PlacedData
from jaxnets.engine.plan import Plan, devices_for
from jaxnets.engine.recipe import Recipe
from jaxnets.engine.roster import Numbers, Roster
from jaxnets.engine.streamed import StreamedCohort
from jaxnets.engine.workers import PausedError, Workers
from jaxnets.kernels import backend

# Reports come less often where counting the members would take a share of the time.
_REPORT_SECONDS, _REPORT_SECONDS_A_MEMBER = 0.2, 1e-6


class Population(contextlib.ExitStack):
    """Within its `with`: `inherit` any earlier work, `begin`, `train` as far and as often as wanted, and `score`.

    Members that do not fit in `memory` bytes wait in a nameless file in `folder`.
    """

    def __init__(
        self,
        recipes: Sequence[Recipe],
        roster: Roster,
        precision: str,
        plan: Plan,
        memory: int | None = None,
        folder: Path | None = None,
    ) -> None:
        super().__init__()
        self._began, self._roster = time.perf_counter(), roster
        devices, budget = devices_for(plan), Budget(memory, roster.data, precision, len(roster.seed))
        # A mesh has one worker, so that every process launches the same programs in the same order.
        self._workers = Workers((plan.workers or backend.workers()) if len(devices) == 1 else 1, precision, devices)
        self._marks = recorded_epochs(max(one.epochs for one in recipes), len(roster.seed))
        with self._workers.scope():
            self._divisions = list(self._divide(recipes, plan))
            demands = [one.cohort.demand() for one in self._divisions]
            self._room = budget.divide(demands, self._workers.count)
            for one, width in zip(self._divisions, self._room.widths, strict=True):
                one.cohort.settle(width, (folder or Path(tempfile.gettempdir())) if self._room.is_crowded else None)
        self._workers.limit(self._room.groups_at_once)
        self._order = np.argsort(np.concatenate([one.members for one in self._divisions]))
        self._dropped: dict[str, int] = {}
        self._settings = [np.flatnonzero(np.bincount(roster.setting[one.members])).tolist() for one in self._divisions]
        #: What a checkpoint has to write.
        self.members, self.state_bytes = len(self._order), sum(one.members * one.state for one in demands)
        #: Called from the caller's thread, a few times a second.
        self.report: Callable[[Progress], None] | None = None
        self._drivers = self.enter_context(ThreadPoolExecutor(self._workers.count, "jaxnets-cohort"))
        self.callback(self._workers.close)
        self.callback(self._drivers.shutdown, wait=False, cancel_futures=True)
        if any(one.cohort.survey.workload.step.factors for one in self._divisions):
            self.enter_context(backend.one_blas_thread())

    def inherit(self, earlier: Results, states: Iterable[States], numbers: Numbers) -> None:
        """The members of an earlier run, which have these `numbers` here."""
        each = len(numbers) // len(earlier.weights)
        for setting, weights in enumerate(earlier.weights):
            rows = slice(setting * each, (setting + 1) * each)
            columns = {name: column[rows] for name, column in earlier.columns.items()}
            curves = {
                name: at_other_epochs(curve[rows], earlier.recorded_epochs, columns["epochs"], self._marks)
                for name, curve in earlier.curves.items()
            }
            for division, own, arrays in self._shared_out(numbers[rows], (columns, weights, curves)):
                division.inherit(own, *arrays)
        for piece in states:
            for division, own, arrays in self._shared_out(numbers[piece.members], piece.arrays):
                division.absorb(own, arrays)
        self._dropped = dict(earlier.facts.get("dropped", {}))

    def begin(self, paces: Sequence[dict[str, int]] = ()) -> None:
        """`paces` are those of a checkpoint of this very population."""
        own = paces if len(paces) == len(self._divisions) else [None] * len(self._divisions)
        self._resumed_steps = sum(one.begin(pace) for one, pace in zip(self._divisions, own, strict=True))

    @property
    def least_epoch(self) -> int | None:
        """That any running member has completed; None if all have finished."""
        cohorts = [one.cohort for one in self._divisions]
        done = np.concatenate([cohort.epochs_done[cohort.status == Status.RUNNING] for cohort in cohorts])
        return int(done.min()) if len(done) else None

    def train(self, epoch: int | None = None, wants_pause: Callable[[], bool] | None = None) -> bool:
        """Until every member has finished, or completed this many epochs. False if it paused before that.

        `wants_pause` is asked after every compiled call, from other threads. A pause changes no result.
        """

        def advance(division: Division) -> bool:
            try:
                division.cohort.train(int(self._marks[-1]) if epoch is None else epoch)
            except PausedError:
                return False
            return True

        self._workers.wants_pause, self._workers.is_paused = wants_pause, False
        return all(self._together(advance))

    @property
    def is_paused(self) -> bool:
        """Whether any process wanted a pause in the last `train`, even if that had nothing left to do."""
        return self._workers.is_paused

    def latest(self, epoch: int) -> tuple[Numbers, Columns]:
        """After `train(epoch)`: the members that ran that epoch, and its points on their learning curves."""
        self._shelve(whole=False)
        is_there = [(one.cohort.shelf.outcome.epochs == epoch) & ~one.is_scored for one in self._divisions]
        ran, point = np.flatnonzero(self._joined(is_there)), int(np.searchsorted(self._marks, epoch))
        return ran, {name: curve[ran, 0] for name, curve in self._curves(slice(point, point + 1)).items()}

    def validation(self) -> Columns:
        """After `train`: each member's status and epochs, and the validation scores of the weights kept so far."""
        self._shelve(whole=False)
        return self._table(self._together(lambda one: one.columns(one.scores(["val"], np.arange(len(one.members))))))

    def drop(self, settings: Collection[int], epoch: int) -> None:
        """After `train(epoch)`: end those members of these settings that are still running."""
        for one in self._divisions:
            setting = self._roster.setting[one.members]
            dropped = np.isin(setting, list(settings)) & (one.cohort.status == Status.RUNNING)
            with self._workers.scope():
                one.cohort.drop(dropped)
            self._dropped |= dict.fromkeys(map(str, np.unique(setting[dropped])), epoch)

    def score(self) -> None:
        """After all the training."""
        self._together(Division.score)

    def results(self) -> Results:
        """As things stand between calls. Their weights are the shelf's own, which more training would change."""
        self._shelve(whole=True)
        columns = self._table([one.columns() for one in self._divisions])
        return Results(columns, self._weights(), self._marks, self._curves(slice(len(self._marks))), self._facts())

    def states(self, wanted: Bool[np.ndarray, " settings"] | None = None) -> Iterator[States]:
        """After `results`: all that a checkpoint needs; or only what the `wanted` settings need for more epochs."""
        for one in self._divisions:
            own = np.ones(len(one.members), bool) if wanted is None else wanted[self._roster.setting[one.members]]
            yield from one.states(own, with_slots=wanted is None)

    def paces(self) -> list[dict[str, int]]:
        return [one.pace() for one in self._divisions]

    def digests(self, settings: Collection[int]) -> dict[int, str]:
        """Of the code that trains each of these."""
        found: dict[int, str] = {}
        for one, held in zip(self._divisions, self._settings, strict=True):
            if own := set(settings) & set(held) - set(found):
                found |= dict.fromkeys(own, one.cohort.survey.digest())
        return found

    def _divide(self, recipes: Sequence[Recipe], plan: Plan) -> Iterator[Division]:
        """A cohort's settings differ only in traced numbers, and its views in nothing that shapes a program."""
        roster, data, workers = self._roster, self._roster.data, self._workers
        # Slopes and streamed blocks are prepared on the host, so for one view at a time.
        for_views = len(roster.views) > 1 and data.slopes is None and not data.streams
        shapes = np.array([len(view.rows["train"]) if for_views else at for at, view in enumerate(roster.views)])

        @functools.cache
        def held(view: int) -> PlacedData:
            whole = data if for_views else roster.views[view]
            return PlacedData(whole, workers.precision, workers.share, for_views=for_views)

        make: Any = functools.partial(StreamedCohort, data.x) if isinstance(data.x, Stream) else Cohort
        by_setting = np.arange(len(roster.seed)).reshape(len(recipes), -1)
        for settings in recipe.cohorts(recipes):
            alike, everyone = [recipes[number] for number in settings], by_setting[settings].reshape(-1)
            for shape in np.unique(shapes[roster.view[everyone]]):
                members = everyone[shapes[roster.view[everyone]] == shape]
                used, views = np.unique(roster.view[members], return_inverse=True)
                placed = held(0 if for_views else int(shape)).place(
                    [roster.views[view] for view in used], alike[0].model.output_activation
                )
                own: Any = roster.seed[members].astype(np.uint32), views.astype(np.int32) if for_views else None
                stacked = recipe.stack(alike, np.searchsorted(settings, roster.setting[members]), workers.precision)
                identities = Identity(own[0], stacked, own[1])
                cohort = make(identities, placed.splits, self._marks, plan, workers)
                yield Division(cohort, members, placed, views, data.coding.targets.task)

    def _together[T](self, work: Callable[[Division], T]) -> list[T]:
        futures = [self._drivers.submit(work, one) for one in self._divisions]
        seconds = max(_REPORT_SECONDS, _REPORT_SECONDS_A_MEMBER * self.members)
        try:
            while True:
                done, running = wait(futures, seconds, FIRST_EXCEPTION)
                results = {future: future.result() for future in done}
                if self.report:
                    self.report(_progress([one.cohort for one in self._divisions]))
                if not running:
                    return [results[future] for future in futures]
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
                raise MemoryError(str(error)) from error
            raise

    def _shelve(self, *, whole: bool) -> None:
        with self._workers.scope():
            for one in self._divisions:
                one.cohort.shelve(whole=whole)

    def _shared_out(self, numbers: Numbers, arrays: Any) -> Iterator[tuple[Division, Numbers, Any]]:
        """For each division that has any of these members: their places in it, and their rows of `arrays`."""
        starts = np.cumsum([0, *(len(one.members) for one in self._divisions)])
        homes = np.searchsorted(starts, self._order[numbers], "right") - 1
        for home in np.unique(homes):
            rows = np.flatnonzero(homes == home)
            own = arrays if len(rows) == len(numbers) else packing.select(arrays, rows)
            yield self._divisions[home], self._order[numbers[rows]] - starts[home], own

    def _joined(self, parts: Sequence[Any]) -> np.ndarray:
        """From an array for each cohort to one in the population's order."""
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[self._order]

    def _table(self, tables: list[Columns]) -> Columns:
        return {name: self._joined([table[name] for table in tables]) for name in tables[0]}

    def _curves(self, points: slice) -> Columns:
        return self._table([one.curves(points) for one in self._divisions])

    def _weights(self) -> list[Columns]:
        """Of each setting. Most lie in one cohort, and need no copy."""
        settings = self._roster.setting[-1] + 1
        pieces: list[list[Any]] = [[] for _ in range(settings)]
        places: list[list[Numbers]] = [[] for _ in range(settings)]
        for one in self._divisions:
            named = one.cohort.shelf.outcome.weights.named()
            for setting, first, count in zip(
                *np.unique(self._roster.setting[one.members], True, False, True), strict=True
            ):
                own = slice(first, first + count)
                pieces[setting].append({name: array[own] for name, array in named.items()})
                places[setting].append(one.members[own] % (self.members // settings))
        return [
            parts[0] if len(parts) == 1 else spill.joined(parts, own) for parts, own in zip(pieces, places, strict=True)
        ]

    def _facts(self) -> dict[str, Any]:
        workers = self._workers
        return {
            "device": jax.local_devices()[0].device_kind,
            "device_count": len(workers.devices),
            "process_count": jax.process_count(),
            "workers": self._room.groups_at_once,
            "plans": [
                {
                    "settings": settings,
                    "layout": one.cohort.execution.blueprint.layout.name,
                    "width": one.cohort.execution.width,
                    **({"mesh": dict(grid.shape)} if (grid := one.cohort.execution.blueprint.mesh) else {}),
                }
                for one, settings in zip(self._divisions, self._settings, strict=True)
            ],
            "estimated_bytes": self._room.peak,
            "spilled": self._room.is_crowded,
            "compile_seconds": round(workers.compile_seconds, 3),
            "training_seconds": round(time.perf_counter() - self._began - workers.compile_seconds, 3),
            "resumed_steps": self._resumed_steps,
            **({"dropped": dict(self._dropped)} if self._dropped else {}),
        }


def _progress(cohorts: list[Cohort]) -> Progress:
    status = np.concatenate([cohort.status for cohort in cohorts])
    done = np.concatenate([cohort.epochs_done for cohort in cohorts])
    limits = np.concatenate([cohort.epoch_limits for cohort in cohorts])
    costs = np.concatenate(
        [np.full(len(cohort.status), cohort.execution.epoch_seconds / cohort.execution.width) for cohort in cohorts]
    )
    running = status == Status.RUNNING
    return Progress(
        members=len(status),
        finished=int((~running).sum()),
        diverged=int((status == Status.DIVERGED).sum()),
        epoch=float(done[running].mean() if running.any() else done.max()),
        done=float((costs * done).sum()),
        left=float((costs * (limits - done))[running].sum()),
    )
