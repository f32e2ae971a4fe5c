"""The threads that keep every core busy.

XLA runs programs dispatched from different threads side by side. That needs no setting to be made before
JAX starts, so a library user gets the same speed as the command line.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
from jaxtyping import PyTree

from jaxnets.engine import cluster, mesh, programs
from jaxnets.engine.plan import Execution
from jaxnets.kernels.backend import precision_scope, run_once_options

_PROGRAMS_KEPT = 128


class PausedError(Exception):
    """Work has stopped between two calls, and goes on from there when it is asked for again."""


class Workers:
    """Runs and compiles at one precision. `compile_seconds` is the wall time in which any was compiling."""

    def __init__(self, count: int, precision: str, devices: Sequence[Any]) -> None:
        self.count, self.precision, self.devices, self.compile_seconds = count, precision, devices, 0.0
        self._pool = ThreadPoolExecutor(count, "jaxnets")
        self._lock, self._compiling, self._since = threading.Lock(), 0, 0.0
        self._places = threading.Semaphore(count)
        #: Asked after each call of training. Once it says yes, no more start until `is_paused` is cleared.
        self.wants_pause: Callable[[], bool] | None = None
        self.is_paused = False

    def limit(self, at_once: int) -> None:
        """Before any work: leave some workers idle, where memory cannot hold a group for each."""
        self._places = threading.Semaphore(at_once)

    def check_pause(self) -> None:
        """Called by a worker, so that the processes of a cluster all ask at the same point."""
        if self.wants_pause and not self.is_paused and cluster.from_all(self.wants_pause()).any():
            self.is_paused = True

    def scope(self) -> contextlib.AbstractContextManager[None]:
        return precision_scope(self.precision)

    def share(self, tree: PyTree) -> PyTree:
        """Host arrays on every device."""
        with self.scope():
            return mesh.share(self.devices, tree)

    def submit[T](self, function: Callable[..., T], *args: Any) -> Future[T]:
        def scoped() -> T:
            with self._places, self.scope():
                return function(*args)

        return self._pool.submit(scoped)

    def compile(self, program: Callable[..., Any], execution: Execution, *args: PyTree) -> Future[Callable[..., Any]]:
        """`program` for arguments shaped like `args`. It is kept for later runs of the same shapes."""
        leaves, structure = jax.tree.flatten(shapes_of(args))

        def timed() -> Callable[..., Any]:
            self._count_compiling(+1)
            try:
                return _compile(
                    program,
                    execution.blueprint,
                    execution.compiler_options,
                    self.precision,
                    structure,
                    tuple(leaves),
                )
            finally:
                self._count_compiling(-1)

        return self.submit(timed)

    def close(self) -> None:
        """Drop waiting work and refuse more, which also ends every cohort after an error or an interrupt."""
        self.is_paused = True
        self._pool.shutdown(cancel_futures=True)

    def _count_compiling(self, change: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self.compile_seconds += (now - self._since) * (self._compiling > 0)
            self._compiling, self._since = self._compiling + change, now


def shapes_of(tree: PyTree) -> PyTree:
    """Stand-ins for the arrays of `tree`."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


@functools.lru_cache(maxsize=_PROGRAMS_KEPT)
def _compile(
    program: Callable[..., Any],
    blueprint: Any,
    options: Any,
    precision: str,
    structure: Any,
    leaves: tuple[Any, ...],
) -> Callable[..., Any]:
    options = dict(options) | (run_once_options() if program in (programs.start, programs.close) else {})
    # Only `advance` returns what it was given, and so can reuse its memory.
    bound, args, donates = (
        functools.partial(program, blueprint),
        structure.unflatten(leaves),
        program is programs.advance,
    )
    if blueprint.mesh is not None:
        return mesh.compile_for(blueprint.mesh, bound, args, options, donates)
    return jax.jit(bound, donate_argnums=(0,) * donates).lower(*args).compile(options)
