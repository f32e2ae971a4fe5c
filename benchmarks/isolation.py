"""Runs measurements in fresh processes, so that none inherits another's threads, caches or memory."""

import contextlib
import multiprocessing
import os
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

SPAWN = multiprocessing.get_context("spawn")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


def peak_gigabytes(usage: resource.struct_rusage | None = None) -> float:
    """The peak resident memory, by default of this process."""
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


class Command(contextlib.ExitStack):
    """A whole `jaxnets` process. Its peak is never less than its parent's.

    It keeps compiled programs in `cache`, which by default starts empty.
    """

    def __init__(self, *args: str, cache: str | None = None) -> None:
        super().__init__()
        cache = cache or self.enter_context(tempfile.TemporaryDirectory())
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        self._began, command = time.perf_counter(), [sys.executable, "-m", "jaxnets", *args]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)

    def wait(self, expected: int = 0) -> str:
        """Gives its wall time and peak memory."""
        _, status, usage = os.wait4(self.process.pid, 0)
        seconds, self.process.returncode = time.perf_counter() - self._began, os.waitstatus_to_exitcode(status)
        if self.process.returncode != expected:
            raise subprocess.CalledProcessError(self.process.returncode, self.process.args)
        return f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {peak_gigabytes(usage):.2f} GB"


class Processes(contextlib.ExitStack):
    """Processes that last from one call to the next, each kept for one owner."""

    def __init__(self) -> None:
        super().__init__()
        self._pools: dict[tuple[str, int, bool], ProcessPoolExecutor] = {}

    def submit(
        self, owner: str, function: str, calls: Sequence[tuple[Any, ...]], *, pinned: bool = False
    ) -> list[Future[Any]]:
        """Call "module:function" in each of several processes at once; with `pinned`, each on its own core."""
        futures = []
        for number, args in enumerate(calls):
            key = owner, number, pinned
            if key not in self._pools:
                core = cores()[number] if pinned else None
                self._pools[key] = self.enter_context(ProcessPoolExecutor(1, SPAWN, _pin, (core,)))
            futures.append(self._pools[key].submit(_call, function, args))
        return futures


def in_processes(function: str, calls: Sequence[tuple[Any, ...]], *, pinned: bool = False) -> list[Any]:
    with Processes() as processes:
        return [future.result() for future in processes.submit("", function, calls, pinned=pinned)]


def _pin(core: int | None) -> None:
    """Runs before NumPy is imported, as libraries size their thread pools when they load."""
    # Else the first process to use JAX would take three quarters of a GPU's memory.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if core is not None:
        os.environ["OMP_NUM_THREADS"] = "1"
        if sys.platform == "linux":
            os.sched_setaffinity(0, {core})


def _call(function: str, args: tuple[Any, ...]) -> Any:
    return pkgutil.resolve_name(function)(*args)
