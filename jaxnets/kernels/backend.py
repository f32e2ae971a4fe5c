"""What the backend is, and how programs are compiled for it."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import platformdirs

from jaxnets.core.limits import host_memory_bytes

if TYPE_CHECKING:
    from jaxnets.kernels.cost import Cost
    from jaxnets.kernels.layouts import Layout

# YNNPACK starts sooner on a product, and Eigen is faster from about this many multiply-adds, unless rows are a
# multiple of this long, and so collide in the cache.
_EIGEN_PAYS_FROM, _COLLIDING_STRIDE = 2**20, 1024


def platform() -> str:
    return jax.default_backend()


def devices() -> Sequence[Any]:
    """Those of every process of the job."""
    return jax.devices()


def workers() -> int:
    """How many programs can run at once: one a core, within this process's affinity and quota."""
    import joblib

    return joblib.cpu_count() if platform() == "cpu" else 1


def memory_bytes() -> int:
    """The device's whole memory."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory_bytes()


def stored_type(precision: str) -> str:
    """That of the weights and the data. Under bfloat16, only the products of a training step are narrower."""
    return "float32" if precision == "bfloat16" else precision


@contextlib.contextmanager
def precision_scope(precision: str) -> Iterator[None]:
    """The run's arithmetic, for this thread alone.

    Left to themselves, GPUs multiply float32 in TF32 and TPUs in bfloat16. A CPU never does, and there
    "highest" only turns off the vectorised matrix-vector kernel.
    """
    with (
        jax.enable_x64(precision == "float64"),
        jax.default_matmul_precision(None if platform() == "cpu" else "highest"),
    ):
        yield


def one_blas_thread() -> contextlib.AbstractContextManager[object]:
    """XLA factors matrices with SciPy's BLAS, whose own threads would fight the workers' and lose ninefold."""
    import scipy.linalg  # noqa: F401  (Only a library that is loaded can be limited.)
    import threadpoolctl

    return threadpoolctl.threadpool_limits(1, "blas")


def compiler_options(layout: "Layout", step: "Cost", *, spread: bool) -> dict[str, str | bool]:
    """XLA options for a group's programs. With `spread`, single operations may use several cores."""
    if layout.platform != "cpu":
        return {}
    on_lanes = layout.name == "lanes"
    skipped_passes = {
        # When every core has a group, splitting an operation between cores only makes them wait.
        "cpu-parallel-task-assigner": not spread,
        # Lanes need XLA's plain loops for their sums: one pass, vectorised along the members.
        "tree_reduction_rewriter": on_lanes,
    }
    collides = any(stride % _COLLIDING_STRIDE == 0 for stride in step.strides)
    uses_ynnpack = not on_lanes and (step.largest_product < _EIGEN_PAYS_FROM or collides)
    return {
        "xla_disable_hlo_passes": ",".join(name for name, skipped in skipped_passes.items() if skipped),
        # Without it, each step copies the weights that it both reads and updates.
        "xla_cpu_copy_insertion_use_region_analysis": True,
        # Its fusions of sums and elementwise work are slower than XLA's own loops.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT" if uses_ynnpack else "",
    }


def run_once_options() -> dict[str, int]:
    """For a program that runs once a member: it compiles in under half the time, and runs at half the speed."""
    return {"xla_backend_optimization_level": 1} if platform() == "cpu" else {}


def enable_compilation_cache(directory: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs on disk, so that a repeated job skips compiling. The command line does this.

    It turns on JAX's own persistent cache for the whole process. The directory defaults to the one that
    JAX is already set to, else to the user's cache.
    """
    from jax.experimental.compilation_cache import compilation_cache

    chosen = directory or jax.config.values["jax_compilation_cache_dir"]
    compilation_cache.set_cache_dir(str(chosen or platformdirs.user_cache_path("jaxnets") / "programs"))
    compilation_cache.reset_cache()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
