"""Trains the members that share a program: groups run side by side, and are repacked between rounds."""

import dataclasses
import functools
import queue
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int, PyTree

from jaxnets.core.examples import Examples
from jaxnets.core.status import Status
from jaxnets.engine import mesh, pacing, packing, plan, programs, shelf
from jaxnets.engine.curves import CURVES, padded
from jaxnets.engine.member import Identity
from jaxnets.engine.memory import Demand
from jaxnets.engine.packing import EMPTY
from jaxnets.engine.plan import Execution, Plan
from jaxnets.engine.shelf import Numbers, Shelf
from jaxnets.engine.survey import Survey
from jaxnets.engine.workers import PausedError, Workers
from jaxnets.objectives.problem import Tally

#: In place of a stretch, for a member that has no state to go on from.
NO_STATE = -1


@dataclasses.dataclass(eq=False)
class Squad:
    """The members of one group, who have all come equally far. While `arrays` is None, they are on the shelf."""

    numbers: Int[np.ndarray, " width"]
    epoch: int
    stretch: int
    arrays: Any = None

    @property
    def places(self) -> Numbers:
        return np.flatnonzero(self.numbers != EMPTY)


@dataclasses.dataclass
class Pace:
    """The decisions taken so far. With these a resumed cohort makes the same groups, and so the same bits."""

    #: The members that the first plan, and the present one, were made for; and the width of the latter.
    first: int
    present: int
    width: int = 0
    #: Of a round under way: the epoch at which it ends, and the members that began it.
    until: int = 0
    began: int = 0
    #: A plan for this many members takes over at that epoch, however long its program really takes to compile.
    coming: int = 0
    coming_at: int = 0


class Cohort:
    """Members that differ only in traced numbers. Call `settle`, put back any earlier work, and `begin`."""

    def __init__(
        self,
        identities: Identity,
        splits: dict[str, Examples],
        recorded_epochs: Int[np.ndarray, " points"],
        asked: Plan,
        workers: Workers,
    ) -> None:
        self._identities, self._splits, self._asked, self._workers = identities, splits, asked, workers
        members = len(identities.seed)
        marks = padded(recorded_epochs, members)
        self._shared = programs.Shared(splits["train"], splits.get("val"), workers.share(marks))
        self.survey = Survey(identities, splits["train"])
        curves: Any = jax.ShapeDtypeStruct((len(marks), len(CURVES) if "val" in splits else 1), splits["train"].dtype)
        self._like = programs.Group(self.survey.member, curves)
        #: Once it is set, every plan keeps it, so that a place within an epoch stays the start of a stretch.
        self.stretch_steps = 0
        self._plan_for(members)
        self._compiled: dict[tuple[Any, Execution], Future[Callable[..., Any]]] = {}
        # These two are read by the progress display while training goes on.
        self.status = np.full(members, Status.RUNNING, np.int32)
        self.epochs_done = np.zeros(members)
        self.epoch_limits = np.asarray(identities.recipe.epochs)
        #: Of the state that is on the shelf.
        self.stretch = np.full(members, NO_STATE, np.int32)

    def demand(self) -> Demand:
        blueprint = self.execution.blueprint
        state = shelf.bytes_of(self._like)
        scratch = self.survey.scratch_bytes(blueprint.scoring_rows)
        return Demand(len(self.status), self.execution.width, mesh.rows_of(blueprint.mesh), state, scratch)

    def settle(self, most_width: int, folder: Path | None) -> None:
        """With a `folder`, the shelf lies in a file there, and a group is in memory only while a worker has it."""
        if self.execution.width > most_width:
            self._asked = dataclasses.replace(self._asked, width=most_width // mesh.rows_of(self._mesh))
        self._is_crowded = folder is not None
        self.shelf = Shelf(self._like, len(self.status), folder)

    def begin(self, pace: Pace, slots: Numbers) -> None:
        """Running members go back to their `slots`, if the plan is still the one that `pace` had."""
        self._plan_for(pace.first)
        self.stretch_steps = self.execution.blueprint.stretch_steps
        self.pace, self._present = pace, self._choose(pace.present)
        running = np.flatnonzero(self.status == Status.RUNNING)
        self._squads = self._form(running, slots[running] if pace.width == self._present.width else None)
        pace.width = self._present.width
        self.shelf.outcome.status[:], self.epochs_done[:] = self.status, self.shelf.outcome.epochs

    def train(self, until: int) -> None:
        """Until every member has finished, or completed this many epochs. It may raise `PausedError`."""
        pace = self.pace
        while pace.until or (self._squads and self._epoch() < until):
            if not pace.until:
                pace.until, pace.began = min(until, self._round_end()), self._running()
            self._run_round(min(until, pace.until))
            pace.until, self._squads = 0, [squad for squad in self._squads if len(squad.places)]
            if self._squads:
                self._rearrange()

    def shelve(self, *, whole: bool) -> None:
        """Between calls: bring the shelf up to date. Unless `whole`, only with what members have come to."""
        for squad in self._squads:
            self._put(squad, whole=whole)

    def slots(self) -> Numbers:
        """Where each running member stands, counting through all the groups."""
        standing = np.concatenate([[EMPTY], *(squad.numbers for squad in self._squads)])
        slots = np.full(len(self.status), EMPTY)
        slots[standing[standing != EMPTY]] = np.flatnonzero(standing != EMPTY) - 1
        return slots

    def drop(self, members: Bool[np.ndarray, " members"]) -> None:
        self.status[members] = self.shelf.outcome.status[members] = Status.DROPPED
        self.stretch[members] = NO_STATE
        for squad in self._squads:
            squad.numbers = np.where(members[squad.numbers], EMPTY, squad.numbers)
        if members.any():
            self._repack()

    def tallies(self, splits: Iterable[str], members: Numbers) -> dict[str, Tally]:
        """Of the weights that these members have kept on the shelf."""
        kept = self._identities, self.shelf.outcome.weights
        rows = packing.deal(members, self.execution.width)
        groups = [functools.partial(packing.select, kept, packing.filled(row)) for row in rows]
        return {
            split: jax.tree.map(lambda *parts: np.concatenate(parts)[: len(members)], *self._tally(split, groups))
            for split in splits
        }

    def _epoch(self) -> int:
        return min(squad.epoch for squad in self._squads)

    def _running(self) -> int:
        return int((self.status == Status.RUNNING).sum())

    def _round_end(self) -> int:
        limits, epoch = self.epoch_limits[self.status == Status.RUNNING], self._epoch()
        if self._present.width == 1:
            # A group of one leaves by itself when it finishes.
            return int(limits.max())
        end = epoch + pacing.round_epochs(self._present, len(self._squads), self._workers.count, epoch)
        # A member must not step on past its last epoch, as a longer run may go on from that state.
        return min(end, int(limits.min()), self.pace.coming_at or end)

    def _run_round(self, end: int) -> None:
        """Groups take short turns, so that an odd number of them still keeps every worker busy."""
        behind, stretches, workers = self._behind(end), self._present.stretches, self._workers
        turn = pacing.call_stretches(self._present, self.survey.workload.steps)
        turns: queue.SimpleQueue[Future[Squad]] = queue.SimpleQueue()

        def goes_on(squad: Squad) -> bool:
            return squad.epoch < end and len(squad.places) > 0 and not workers.is_paused

        def take_turn(squad: Squad) -> Squad:
            while goes_on(squad):
                left = (end - squad.epoch) * stretches - max(0, squad.stretch)
                self._advance(squad, self._shared, min(turn, left))
                more, squad.stretch = divmod(squad.stretch, stretches)
                squad.epoch += more
                self._record(squad)
                workers.check_pause()
                if not self._is_crowded:
                    return squad
            self._make_room(squad)
            return squad

        def submit(squad: Squad) -> None:
            workers.submit(take_turn, squad).add_done_callback(turns.put)

        for squad in behind:
            submit(squad)
        under_way = len(behind)
        while under_way:
            if goes_on(squad := turns.get().result()):
                submit(squad)
            else:
                under_way -= 1
        if any(squad.epoch < end and len(squad.places) for squad in behind):
            raise PausedError

    def _behind(self, end: int) -> list[Squad]:
        """Those that have work to do before that epoch, once their programs are ready."""
        if self._workers.is_paused:
            raise PausedError
        behind = [squad for squad in self._squads if squad.epoch < end and len(squad.places)]
        needed = [programs.advance] + [programs.start] * any(squad.stretch == NO_STATE for squad in behind)
        compiling = [self._program(program, self._present) for program in needed]
        self._program(programs.score, self.execution)
        for program in compiling:
            program.result()
        return behind

    def _advance(self, squad: Squad, shared: programs.Shared, stretches: int) -> None:
        span = np.array([squad.epoch, max(0, squad.stretch), stretches], np.int32)
        squad.arrays = self._program(programs.advance, self._present).result()(self._loaded(squad), shared, span)
        squad.stretch += stretches

    def _loaded(self, squad: Squad) -> programs.Group:
        if squad.arrays is not None:
            return squad.arrays
        identities = packing.select(self._identities, packing.filled(squad.numbers))
        if squad.stretch == NO_STATE:
            squad.stretch = 0
            return self._program(programs.start, self._present).result()(identities, self._starting)
        group = self.shelf.load(packing.filled(squad.numbers))
        return group._replace(members=group.members._replace(identity=identities))

    def _record(self, squad: Squad) -> None:
        """Note a group's progress, and shelve its newly finished members."""
        places = squad.places
        numbers, status = squad.numbers[places], np.array(mesh.fetch(squad.arrays.members.outcome.status))[places]
        self.epochs_done[numbers] = squad.epoch + squad.stretch / self._present.stretches
        if (ends := status != Status.RUNNING).any():
            may_go_on, finished = status[ends] == Status.MAX_EPOCHS, numbers[ends]
            self.shelf.put(finished, squad.arrays, places[ends], whole=bool(may_go_on.any()))
            self.stretch[finished] = np.where(may_go_on, 0, NO_STATE)
            self.epochs_done[finished] = self.shelf.outcome.epochs[finished]
            self.status[finished], squad.numbers[places[ends]] = status[ends], EMPTY
            squad.arrays = None if ends.all() else squad.arrays

    def _put(self, squad: Squad, *, whole: bool = True) -> None:
        if squad.arrays is not None:
            self.shelf.put(squad.numbers[squad.places], squad.arrays, squad.places, whole=whole)
            self.stretch[squad.numbers[squad.places]] = squad.stretch if whole else NO_STATE

    def _make_room(self, squad: Squad) -> None:
        if self._is_crowded:
            self._put(squad)
            squad.arrays = None

    def _rearrange(self) -> None:
        pace, running, epoch = self.pace, self._running(), self._epoch()
        if pacing.has_settled(running, pace.began) and not (pace.coming or self._asked.steady):
            self._replan(running, epoch)
        if pace.coming and epoch >= pace.coming_at:
            self._present = self._choose(pace.coming)
            pace.present, pace.width, pace.coming, pace.coming_at = pace.coming, self._present.width, 0, 0
            self._repack()
        elif pacing.is_worth_repacking(self._present, len(self._squads), running):
            self._repack()

    def _replan(self, running: int, epoch: int) -> None:
        fresh, last = self._choose(running), int(self.epoch_limits[self.status == Status.RUNNING].max())
        if at := pacing.takeover(self._present, fresh, running, self._workers.count, epoch, last):
            self.pace.coming, self.pace.coming_at = running, at
            self._program(programs.advance, fresh)

    def _repack(self) -> None:
        """Full groups stay as they are; the running members of the others close ranks."""
        full, others = [], [np.zeros(0, int)]
        for squad in self._squads:
            if len(squad.places) == len(squad.numbers) == self._present.width:
                full.append(squad)
            elif len(squad.places):
                self._put(squad)
                others.append(squad.numbers[squad.places])
        self._squads = full + self._form(np.sort(np.concatenate(others)))

    def _form(self, numbers: Numbers, slots: Numbers | None = None) -> list[Squad]:
        """From members on the shelf. Only those that have come equally far can share a group."""
        width = self._present.width
        rows = np.zeros(len(numbers), int) if slots is None else slots // width
        keys = np.stack([self.shelf.outcome.epochs[numbers], self.stretch[numbers], rows])
        order = np.lexsort(keys)
        squads = []
        for alike in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1):
            dealt = packing.deal(numbers[alike], width)
            if slots is not None:
                dealt[:] = EMPTY
                dealt[:, slots[alike] % width] = numbers[alike]
            squads += [Squad(row, *keys[:2, alike[0]].tolist()) for row in dealt]
        return squads

    def _tally(self, split: str, groups: Sequence[Callable[[], PyTree]]) -> list[Tally]:
        """Each of `groups` gives (identities, weights)."""
        return self._score(groups, self._scoring_examples(split), self._splits[split].size)

    def _score(self, groups: Sequence[Callable[[], PyTree]], examples: Examples, size: int) -> list[Tally]:
        score = self._program(programs.score, self.execution).result()

        def tally(group: Callable[[], PyTree]) -> Tally:
            return jax.tree.map(lambda total: np.array(mesh.fetch(total)), score(group(), examples, np.int32(size)))

        return self._each(tally, groups)

    def _each[T](self, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        return [future.result() for future in [self._workers.submit(work, item) for item in items]]

    @functools.cached_property
    def _starting(self) -> programs.Shared:
        return self._shared

    def _scoring_examples(self, split: str) -> Examples:
        """Padded to the length of the longest split, so that one program scores them all."""
        rows = np.asarray(self._splits[split].rows)
        rows = rows.take(np.arange(max(one.size for one in self._splits.values())), -1, mode="wrap")
        return self._splits[split].replace(rows=self._workers.share(rows), slopes=None)

    def _plan_for(self, members: int) -> None:
        self._mesh = plan.arrange(self.survey.workload, members, self._workers.devices)
        self.execution = self._choose(members)

    def _choose(self, members: int) -> Execution:
        workload = self.survey.workload
        execution = plan.choose(workload, members, self._workers.count, self._asked, self._mesh)
        return execution.in_stretches_of(self.stretch_steps, workload.steps) if self.stretch_steps else execution

    def _program(self, program: Callable[..., Any], execution: Execution) -> Future[Callable[..., Any]]:
        if (program, execution) not in self._compiled:
            group = jax.tree.map(lambda leaf: leaf.update(shape=(execution.width, *leaf.shape)), self._like)
            self._compiled[program, execution] = self._workers.compile(
                program, execution, *self._arguments(program, group)
            )
        return self._compiled[program, execution]

    def _arguments(self, program: Callable[..., Any], group: programs.Group) -> tuple[Any, ...]:
        if program is programs.start:
            return group.members.identity, self._starting
        if program is programs.score:
            return (group.members.identity, group.members.weights), self._scoring_examples("train"), np.int32(0)
        return group, self._shared, np.zeros(3, np.int32)
