"""Runs measurements in fresh processes, so that none inherits another's threads, caches or memory."""

import contextlib
import multiprocessing
import os
import pkgutil
import resource
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

SPAWN = multiprocessing.get_context("spawn")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


def peak_gigabytes() -> float:
    """This process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_processes(function: str, calls: Sequence[tuple[Any, ...]], *, pinned: bool = False) -> list[Any]:
    """Call "module:function" once in each of several processes at once; with `pinned`, each on its own core."""
    with contextlib.ExitStack() as stack:
        futures = []
        for args, core in zip(calls, cores() if pinned else [None] * len(calls), strict=False):
            pool = stack.enter_context(ProcessPoolExecutor(1, SPAWN, _pin, (core,)))
            futures.append(pool.submit(_call, function, args))
        return [future.result() for future in futures]


def _pin(core: int | None) -> None:
    """Runs before NumPy is imported, as libraries size their thread pools when they load."""
    if core is not None:
        os.environ["OMP_NUM_THREADS"] = "1"
        if sys.platform == "linux":
            os.sched_setaffinity(0, {core})


def _call(function: str, args: tuple[Any, ...]) -> Any:
    return pkgutil.resolve_name(function)(*args)
