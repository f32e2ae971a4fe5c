"""Train populations of neural networks (seeds x settings) as one compiled JAX program."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxnets import data, models, objectives, probes, report, rules
    from jaxnets.api.comparing import compare
    from jaxnets.api.merging import merge
    from jaxnets.api.predicting import predict
    from jaxnets.api.stepping import stepper
    from jaxnets.api.training import train
    from jaxnets.core.errors import SetupError
    from jaxnets.core.sweeps import evenly_spaced, log_spaced, sweep
    from jaxnets.engine.cluster import join_cluster
    from jaxnets.engine.distortion import distortion
    from jaxnets.engine.plan import Plan
    from jaxnets.kernels.backend import enable_compilation_cache
    from jaxnets.report.architecture import summary
    from jaxnets.run.ensemble import Ensemble
    from jaxnets.run.results import Run, load

__version__ = "0.5.0"
__all__ = [
    "Ensemble",
    "Plan",
    "Run",
    "SetupError",
    "compare",
    "data",
    "distortion",
    "enable_compilation_cache",
    "evenly_spaced",
    "join_cluster",
    "load",
    "log_spaced",
    "merge",
    "models",
    "objectives",
    "predict",
    "probes",
    "report",
    "rules",
    "stepper",
    "summary",
    "sweep",
    "train",
]

# Names load on first use, so that `jaxnets --help` never waits for JAX.
_HOMES = {
    "Ensemble": "run.ensemble",
    "Plan": "engine.plan",
    "Run": "run.results",
    "SetupError": "core.errors",
    "compare": "api.comparing",
    "merge": "api.merging",
    "predict": "api.predicting",
    "distortion": "engine.distortion",
    "enable_compilation_cache": "kernels.backend",
    "join_cluster": "engine.cluster",
    "stepper": "api.stepping",
    "load": "run.results",
    "summary": "report.architecture",
    "sweep": "core.sweeps",
    "log_spaced": "core.sweeps",
    "evenly_spaced": "core.sweeps",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxnets.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"jaxnets.{name}")
    raise AttributeError(f"module 'jaxnets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
