"""Runs measurements in fresh processes, so that none inherits another's threads, caches or memory."""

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
    with ProcessPoolExecutor(len(calls), SPAWN, max_tasks_per_child=1) as pool:
        places = cores() if pinned else [None] * len(calls)
        futures = [pool.submit(_call, function, args, core) for args, core in zip(calls, places, strict=False)]
        return [future.result() for future in futures]


def _call(function: str, args: tuple[Any, ...], core: int | None) -> Any:
    # Libraries size their thread pools on import, so this comes first.
    if core is not None:
        os.environ["OMP_NUM_THREADS"] = "1"
        if sys.platform == "linux":
            os.sched_setaffinity(0, {core})
    return pkgutil.resolve_name(function)(*args)
