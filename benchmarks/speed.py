"""Training examples a second, summed over members, in steady state. Contenders take turns, as a machine drifts."""

import math
import statistics
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from benchmarks.contenders import Contender
from benchmarks.isolation import Processes, cores
from benchmarks.workloads import IMAGES, Workload

_TURNS = 3
# One that is this far behind the leader of its role cannot be the best, and gets no more turns.
_OUT_OF_THE_RACE = 0.6


class Timing(NamedTuple):
    rate: float
    first_epoch_seconds: float
    #: The peak of its processes, over all that they have run.
    gigabytes: float


class Race:
    """It starts preparing its contenders when it is made; with `at_once`, without waiting for each in turn."""

    def __init__(
        self, workload: Workload, field: Sequence[Contender], processes: Processes, *, on_cpu: bool, at_once: bool
    ) -> None:
        self.workload, self._processes = workload, processes
        self._preparing: dict[Contender, list[Future[float]]] = {}
        for contender in field:
            share = workload._replace(members=math.ceil(workload.members / self._shares(contender)))
            if on_cpu and workload.kind in IMAGES and contender.trainer.endswith(":stacked"):
                # On a CPU their grouped convolutions are so slow that a whole epoch would take minutes.
                share = share._replace(examples=2 * share.batch)
            self._preparing[contender] = self._submit(contender, "stopwatch:prepare", contender, share)
            if not at_once:
                self.wait()

    def wait(self) -> None:
        wait([future for futures in self._preparing.values() for future in futures])

    def run(self, seconds: float) -> dict[Contender, Timing | BaseException]:
        """The median of each one's turns; or why it could not start, as peers cannot on some shapes and versions."""
        failed = {one: error for one, (future, *_) in self._preparing.items() if (error := future.exception())}
        rates: dict[Contender, list[float]] = {one: [] for one in self._preparing if one not in failed}
        running = list(rates)
        for _ in range(_TURNS):
            for one in running:
                rates[one].append(sum(self._call(one, "stopwatch:rate", one, seconds)))
            leaders = {
                one.role: max(rates[other][-1] for other in running if other.role == one.role) for one in running
            }
            running = [one for one in running if max(rates[one]) >= _OUT_OF_THE_RACE * leaders[one.role]]
        timings = {}
        for one, turns in rates.items():
            first = max(future.result() for future in self._preparing[one])
            timings[one] = Timing(statistics.median(turns), first, sum(self._call(one, "isolation:peak_gigabytes")))
            self._call(one, "stopwatch:forget", one)
        return {**timings, **failed}

    def _shares(self, contender: Contender) -> int:
        return min(len(cores()), self.workload.members) if contender.per_core else 1

    def _submit(self, contender: Contender, function: str, *args: Any) -> list[Future[Any]]:
        shares = self._shares(contender)
        # Forced plans share the process of the automatic one, and its compiled programs.
        owner = contender.trainer if contender.role in ("ours", "plan") else contender.name
        return self._processes.submit(
            owner, f"benchmarks.{function}", [args] * shares, pinned=shares == len(cores()) > 1
        )

    def _call(self, contender: Contender, function: str, *args: Any) -> list[Any]:
        return [future.result() for future in self._submit(contender, function, *args)]
