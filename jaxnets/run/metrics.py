"""The user's own metrics, computed on the host from each member's predictions, so that any function will do."""

import dataclasses
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from jaxnets.core import signatures
from jaxnets.core.errors import SetupError
from jaxnets.core.naming import blamed_on, import_named, label_of
from jaxnets.core.results import SPLITS
from jaxnets.data import Dataset
from jaxnets.data.sequences import real_steps
from jaxnets.engine.roster import Roster
from jaxnets.run.assessment import by_view
from jaxnets.run.ensemble import Ensemble

Metric = Callable[[np.ndarray, np.ndarray], float]
Metrics = Mapping[str, Metric | str] | Iterable[Metric | str] | Metric | str

# As scikit-learn names the argument of a metric that ranks or weighs outputs, rather than counts labels.
_WANTS_OUTPUTS = {"y_score", "y_prob", "y_proba", "pred_decision"}
_OUTPUTS_AT_ONCE = 2**24


@dataclasses.dataclass(frozen=True)
class _TopK:
    """The share of examples whose class is not among the k largest outputs. A tie counts against it."""

    k: int

    @property
    def __name__(self) -> str:
        return f"top{self.k}_error"

    def __call__(self, ideal: np.ndarray, outputs: np.ndarray) -> float:
        if ideal.shape[1] <= self.k or not (ideal.sum(1) == 1).all():
            raise ValueError(f"it needs one class among more than {max(2, self.k)}")
        return float(((outputs >= outputs[ideal == 1][:, None]).sum(1) > self.k).mean())


def as_flag(metrics: Mapping[str, Metric]) -> str:
    """The value of `--metrics` that gives these."""
    return ",".join(
        f"{name}={one.__name__ if isinstance(one, _TopK) else label_of(one)}" for name, one in metrics.items()
    )


def named_metrics(metrics: Metrics, data: Dataset) -> dict[str, Metric]:
    """By column name. Each is tried on the true targets now, so that none can fail a finished run."""
    found: dict[str, Metric] = {}
    for key, given in _pairs(metrics):
        if isinstance(given, str) and (match := re.fullmatch(r"top_?([1-9]\d*)_error", given.strip().lower())):
            given = _TopK(int(match[1]))
        if not (callable(given) or (isinstance(given, str) and ":" in given)):
            raise SetupError(
                f"the metric {given!r} is no function; give one, or its name as in sklearn.metrics:f1_score"
            )
        metric = import_named(given.strip()) if isinstance(given, str) else given
        name = key or getattr(getattr(metric, "func", metric), "__name__", "")
        if not re.fullmatch(r"[A-Za-z]\w*", str(name)) or name in {"loss", "error", *found}:
            raise SetupError(f"a metric cannot be called {name!r}; give each its own word, as in metrics={{'f1': f1}}")
        found[name] = metric
        for split in data.rows:
            with blamed_on(f"the metric {name}, on the {split} targets themselves,"):
                _score(metric, data, *[_ideal_outputs(data, split)] * 2)
    return found


def score_members(metrics: Mapping[str, Metric], ensemble: Ensemble, roster: Roster) -> dict[str, np.ndarray]:
    """A column for each split and metric, which is NaN where the split is absent or the member diverged."""
    columns = {f"{split}_{name}": np.full(len(ensemble.members), np.nan) for name in metrics for split in SPLITS}
    for (healthy, data), split in itertools.product(by_view(ensemble, roster), roster.data.rows):
        x, ideal = data.inputs(split), _ideal_outputs(data, split)
        at_once = max(1, _OUTPUTS_AT_ONCE // ideal.size)
        for first in range(0, len(healthy), at_once):
            places = healthy[first : first + at_once]
            for place, outputs in zip(places, ensemble.at(places).outputs(x), strict=True):
                for name, metric in metrics.items():
                    try:
                        columns[f"{split}_{name}"][place] = _score(metric, data, ideal, _answers(outputs, data, split))
                    except Exception as error:  # The user's code must not cost them the training.
                        warnings.warn(
                            f"the metric {name} failed for a member ({error}); it is left empty", stacklevel=4
                        )
    return columns


def _pairs(metrics: Metrics) -> Iterable[tuple[str, Metric | str]]:
    """Each with its name, if it was given one. Text is as the flag has it: `f1=module:function,module:other`."""
    if isinstance(metrics, str):
        return re.findall(r"(?:(\w+)=)?([^,\s][^,]*)", metrics)
    if isinstance(metrics, Mapping):
        return metrics.items()
    return [("", metric) for metric in ([metrics] if callable(metrics) else metrics)]


def _score(metric: Metric, data: Dataset, ideal: np.ndarray, outputs: np.ndarray) -> float:
    if isinstance(metric, _TopK):
        return metric(ideal, outputs)
    decode = data.coding.targets.decode
    wants_outputs = _WANTS_OUTPUTS & set(signatures.signature(metric).parameters)
    value: Any = metric(
        decode(ideal), (outputs[:, 0] if outputs.shape[1] == 1 else outputs) if wants_outputs else decode(outputs)
    )
    if np.ndim(value):
        raise ValueError(f"it returned shape {np.shape(value)}, not one number")
    return float(value)


def _ideal_outputs(data: Dataset, split: str) -> np.ndarray:
    y, task = data.y[data.rows[split]], data.coding.targets.task
    return _answers((y[..., None] == np.arange(task.outputs)) * 1.0 if task.kind == "multiclass" else y, data, split)


def _answers(outputs: np.ndarray, data: Dataset, split: str) -> np.ndarray:
    """A row for each example, or for each real step."""
    if outputs.ndim == 2 or data.lengths is None:
        return outputs.reshape(-1, outputs.shape[-1])
    return outputs[real_steps(data.lengths[data.rows[split]], outputs.shape[1])]
