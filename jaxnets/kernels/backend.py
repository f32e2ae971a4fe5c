"""What the backend is, and how programs are compiled for it."""

import contextlib
import os
from collections.abc import Iterator

import jax
import platformdirs

from jaxnets.kernels.layouts import Layout

# From JAX 0.11, YNNPACK spreads even products of this many multiply-adds over threads, and loses to Eigen.
_YNN_THREADS_FROM = 200_000


def platform() -> str:
    return jax.default_backend()


def workers() -> int:
    """How many programs can run at once: one a core, within this process's affinity and quota."""
    import joblib

    return joblib.cpu_count() if platform() == "cpu" else 1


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


def compiler_options(layout: Layout, largest_product: float, *, spread: bool) -> dict[str, str]:
    """XLA options for a group's programs. With `spread`, single operations may use several cores."""
    if layout.platform != "cpu":
        return {}
    # When every core has a group, splitting an operation between cores only makes them wait on each other.
    skipped = [] if spread else ["cpu-parallel-task-assigner"]
    options = {}
    if layout.name == "lanes":
        # Lanes need XLA's own loops for their sums: one pass, vectorised along the members.
        skipped.append("tree_reduction_rewriter")
    if layout.name == "lanes" or (jax.__version_info__ >= (0, 11) and largest_product > _YNN_THREADS_FROM):
        options["xla_cpu_experimental_ynn_fusion_type"] = ""
    return options | ({"xla_disable_hlo_passes": ",".join(skipped)} if skipped else {})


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
