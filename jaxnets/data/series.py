"""Windows on a time series, for forecasting."""

import dataclasses
from typing import Any

from numpy.lib.stride_tricks import sliding_window_view

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import as_inputs, as_targets
from jaxnets.data.building import DEFAULT_TEST, DEFAULT_VALIDATION, from_arrays, refuse_sweeps
from jaxnets.data.dataset import Dataset
from jaxnets.data.splits import SUFFIXES
from jaxnets.data.splitting import held_out_counts


def from_series(
    x: Any,
    y: Any = None,
    *,
    window: int,
    horizon: int = 1,
    validation: float = DEFAULT_VALIDATION,
    test: float = DEFAULT_TEST,
    task: str | None = None,
    scale: str = "all",
    class_weight: Any = None,
    folds: None = None,
) -> Dataset:
    """Predict the next `horizon` rows of `y` from the last `window` rows of `x`, which is (time, features).

    `y` has a row for each time, and is `x` itself by default; its classes can be forecast one step ahead.
    Outputs go time by time. The split is by time: training, then `validation`, then `test`, and no time
    is a target in two of them.
    """
    refuse_sweeps(window, horizon, validation, test)
    if folds is not None:
        raise SetupError("the windows of a series overlap, so folds would share their targets; drop folds")
    window, horizon = checks.count("window", window), checks.count("horizon", horizon)
    fractions = {"val": checks.number("validation", validation, below=1), "test": checks.number("test", test, below=1)}
    series = as_inputs("x", x)
    targets = series if y is None else as_targets("y", y)
    if series.ndim > 2 or len(targets) != len(series):
        raise SetupError(f"x has shape {series.shape} and y {targets.shape}; give both as (time, columns)")
    task = task or ("regression" if y is None else None)
    if horizon > 1 and (task == "classification" or (task is None and targets.dtype.kind != "f")):
        raise SetupError("classes can be forecast only one step ahead; set horizon=1, or task=regression")
    spans = _spans(len(series) - window - horizon + 1, horizon, fractions)
    if spans is None:
        raise SetupError(
            f"a series of {len(series):,} steps is too short for window={window} and horizon={horizon}; "
            "lower them, or hold out less"
        )
    inputs = sliding_window_view(series, window, 0).swapaxes(1, 2)
    ahead = sliding_window_view(targets.reshape(len(targets), -1)[window:], horizon, 0).swapaxes(1, 2)
    arrays: dict[str, Any] = {}
    for name, span in spans.items():
        suffix = SUFFIXES[name]
        arrays |= {f"x{suffix}": inputs[span], f"y{suffix}": ahead[span].reshape(span.stop - span.start, -1)}
    unused: dict[str, Any] = {flag: 0 for flag, name in (("validation", "val"), ("test", "test")) if name not in spans}
    dataset = from_arrays(**arrays, **unused, labels="sequence", task=task, scale=scale, class_weight=class_weight)
    own = {"window": window, "horizon": horizon, "validation": fractions["val"], "test": fractions["test"]}
    kept = {name: value for name, value in dataset.options.items() if name in ("scale", "task", "class_weight")}
    return dataclasses.replace(dataset, options=kept | own)


def _spans(windows: int, horizon: int, fractions: dict[str, float]) -> dict[str, slice] | None:
    """The windows of each split. Between two, those whose targets would lie in both are left out."""
    usable = windows - (horizon - 1) * sum(share > 0 for share in fractions.values())
    if usable < 1:
        return None
    counts = held_out_counts(fractions, usable)
    spans, first = {}, 0
    for name, count in ({"train": usable - sum(counts.values())} | counts).items():
        spans[name], first = slice(first, first + count), first + count + horizon - 1
    return spans
