"""Times trainers inside a contender's own process, which keeps them between calls."""

import gc
import math
import pkgutil
import time

from benchmarks.contenders import OURS, Contender
from benchmarks.workloads import Trainer, Workload


class _Stopwatch:
    def __init__(self, train: Trainer, *, has_set_up: bool) -> None:
        self._train, self._has_set_up, self._epochs, self._warm = train, has_set_up, 1, 0

    def timed(self, epochs: int) -> tuple[int, float]:
        """As `timeit` does, it keeps the garbage collector's pauses out."""
        gc.disable()
        began = time.perf_counter()
        timing = self._train(epochs), time.perf_counter() - began
        gc.enable()
        return timing

    def rate(self, seconds: float) -> float:
        """A one-epoch call is subtracted, which takes out all that a call does only once.

        The longer call grows until the difference is at least half of `seconds`, and not small beside the short call.
        """
        few, short = self.timed(1)
        if short > seconds and not self._has_set_up:
            return few / short
        while True:
            (many, long), wanted = self.timed(1 + self._epochs), max(seconds, short)
            if long - short < wanted / 2:
                self._epochs = math.ceil(self._epochs * wanted / max(long - short, wanted / 20))
            elif self._warm == self._epochs:
                return (many - few) / (long - short)
            else:
                # The first call of a new length may have compiled.
                self._warm = self._epochs


_READY: dict[str, _Stopwatch] = {}


def prepare(contender: Contender, workload: Workload) -> float:
    """Gives the seconds of a first epoch, which are mostly compilation."""
    train = pkgutil.resolve_name(contender.trainer)(workload, **dict(contender.options))
    _READY[contender.name] = _Stopwatch(train, has_set_up=contender.trainer == OURS.trainer or workload.kind == "lm")
    return _READY[contender.name].timed(1)[1]


def rate(contender: Contender, seconds: float) -> float:
    return _READY[contender.name].rate(seconds)


def forget(contender: Contender) -> None:
    del _READY[contender.name]
