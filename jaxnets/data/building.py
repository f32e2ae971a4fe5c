"""From users' arrays to a data set."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.sweeps import Sweep
from jaxnets.data import sequences
from jaxnets.data.arrays import as_inputs, as_targets, column_names, require_columns
from jaxnets.data.coding import Coding
from jaxnets.data.dataset import Dataset, fit_scalers
from jaxnets.data.derivatives import Derivatives
from jaxnets.data.sequences import Padded
from jaxnets.data.splits import SUFFIXES, Rows
from jaxnets.data.splitting import Splitter, as_codes
from jaxnets.data.targets import Targets
from jaxnets.data.weighting import Weighting

DEFAULT_VALIDATION, DEFAULT_TEST = 0.1, 0.2


class _Given(NamedTuple):
    """One split as it was given. Where each step has a target, `y` has a row for each real step."""

    inputs: Padded
    y: np.ndarray


def from_arrays(
    x: Any,
    y: Any,
    *,
    x_val: Any = None,
    y_val: Any = None,
    x_test: Any = None,
    y_test: Any = None,
    lengths: Any = None,
    lengths_val: Any = None,
    lengths_test: Any = None,
    labels: str | None = None,
    dy_dx: Any = None,
    directions: Any = None,
    weights: Any = None,
    class_weight: Any = None,
    groups: Any = None,
    times: Any = None,
    folds: int | None = None,
    validation: float | None = None,
    test: float | None = None,
    split_seed: int = 0,
    task: str | None = None,
    scale: str = "all",
    encode: Callable[[Rows], tuple[np.ndarray, Any]] | None = None,
) -> Dataset:
    """A data set from arrays with a row for each example.

    Integer or text `y` means classes, and float `y` regression, unless `task` is "classification" or
    "regression". Where no `x_val` or `x_test` is given, the fractions `validation` (0.1) and `test`
    (0.2) of `x` are held out, class by class; 0 means none. `scale` says what is standardised: "all",
    "inputs", "targets" or "none".

    Rows with the same value in `groups` stay in one split. With `times`, the latest are held out. With
    `folds`, each part of `x` is the test set in turn; or the validation set, if `test` or `x_test` is given.

    `weights` of the rows of `x` count in losses and errors. `class_weight`, "balanced" or a dict by label,
    counts in losses. `encode` is for `from_table`: from the training rows to all inputs and their `Columns`.

    Sequences are a list of (steps, features) arrays, or one array padded with NaN or with its `lengths`
    beside it. `labels` says whether `y` has a target for each "sequence" or each "step", where its shape
    does not.

    `dy_dx` (examples, outputs, inputs) holds target slopes for the rows of `x`, NaN where unknown. With
    `directions` (examples, k, inputs), it holds the k slopes along them.
    """
    refuse_sweeps(validation, test, split_seed, task, scale, labels, folds, class_weight)
    scale = checks.choice("scale", scale, ("all", "inputs", "targets", "none"))
    task = None if task is None else checks.choice("task", task, ("classification", "regression"))
    labels = _labels(x, y, lengths, task) if labels is None else checks.choice("labels", labels, ("sequence", "step"))
    given = {"train": _split("", (x, y, lengths), labels)}
    options: dict[str, Any] = {"split_seed": checks.count("split_seed", split_seed, least=0), "scale": scale}
    folds = 1 if folds is None else checks.count("folds", folds, least=2)
    folded = _folded(folds, test is not None or x_test is not None, validation is not None or x_val is not None)
    if groups is not None and times is not None:
        raise SetupError("a split can be by group or by time, but not both; drop one")
    if times is not None and split_seed:
        raise SetupError("split_seed would be ignored, as the split is by time; drop it")
    fractions = {}
    for name, flag, fraction, default, own in (
        ("test", "test", test, DEFAULT_TEST, (x_test, y_test, lengths_test)),
        ("val", "validation", validation, DEFAULT_VALIDATION, (x_val, y_val, lengths_val)),
    ):
        if name == folded:
            options["folds"] = folds
            continue
        share = default if fraction is None else checks.number(flag, fraction, below=1)
        if share == 0 or all(array is None for array in own):
            fractions[name] = options[flag] = share
            continue
        require_columns(f"x_{name}", own[0], column_names(x))
        require_columns(f"y_{name}", own[1], column_names(y))
        if (lengths is None) != (own[2] is None):
            raise SetupError(
                f"only one of lengths and lengths_{name} is given; give both, or padding would count as data"
            )
        given[name] = _split(f"_{name}", own, labels)
        _require_alike(f"_{name}", given[name], given["train"])
        if fraction is not None:
            warnings.warn(f"{flag}={share:g} is unused, as the data has its own {flag} set", stacklevel=2)

    targets = Targets.infer(given["train"].y, task)
    targets = dataclasses.replace(targets, task=dataclasses.replace(targets.task, per_step=labels == "step"))
    options["task"] = "regression" if targets.task.kind == "regression" else "classification"
    options |= {"labels": labels} if labels else {}
    inputs, all_y, rows = _join(given, targets)
    examples = len(rows["train"])
    groups, times = as_codes("groups", groups, examples), as_codes("times", times, examples)
    splitter = Splitter(rows, fractions, _strata(all_y, targets), split_seed, groups, times, folds, folded or "test")
    drawn, columns, names = splitter.draw(), None, column_names(x)
    rows = drawn[0]
    if encode is not None:
        # A fold's own scaler then blanks whatever its own training rows did not show.
        encoded, columns = encode(np.unique(np.concatenate([splits["train"] for splits in drawn])))
        inputs, names = Padded(encoded, None), columns.names
    weighting = Weighting.check(weights, class_weight, targets, examples, len(all_y))
    is_unequal = inputs.lengths is not None and (inputs.lengths < inputs.x.shape[1]).any()
    scalers = fit_scalers(inputs, all_y, rows["train"], targets, scale, columns)
    kind: Any = labels and ("unequal" if is_unequal else "equal")
    coding = Coding(inputs.x.shape[1:], names, targets, *scalers, kind, columns)
    slopes = None if dy_dx is None and directions is None else _slopes(dy_dx, directions, given["train"], coding)
    options |= weighting.as_flag(targets)
    lengths = inputs.lengths if is_unequal else None
    return Dataset(inputs.x, all_y, rows, coding, options, lengths, slopes, weighting=weighting, splitter=splitter)


def refuse_sweeps(*options: Any) -> None:
    if any(isinstance(option, Sweep) for option in options):
        raise SetupError("options of the data cannot be swept; make a run for each")


def _folded(folds: int, has_test: bool, has_validation: bool) -> str | None:
    """The split that folds stand in for."""
    if folds > 1 and has_test and has_validation:
        raise SetupError("folds serve as the test or the validation set, but both are given; leave one of them out")
    return None if folds == 1 else "val" if has_test else "test"


def _labels(x: Any, y: Any, lengths: Any, task: str | None) -> str | None:
    """None unless the shapes leave no doubt that the examples are sequences."""
    if x is None or y is None:
        return None
    is_sure = lengths is not None or sequences.are_sequences(x)
    if not sequences.has_step_axis(x, y):
        return "sequence" if is_sure else None
    if sequences.is_ragged(y) or np.ndim(y) > 2:
        return "step" if is_sure or np.ndim(next(iter(x))) == 2 else None
    values = np.asarray(y)
    is_binary = values.dtype.kind in "biu" and np.isin(values, (0, 1)).all()
    if not is_sure:
        # Numbers, or yes and no, are as likely to be several outputs for a grey image.
        are_classes = values.dtype.kind != "f" and task != "regression" and not is_binary
        return "step" if np.ndim(x) == 3 and are_classes else None
    own_lengths: Any = sequences.pad("x", x, lengths).lengths
    fills_padding = (
        len(values) == len(own_lengths)
        and values.dtype.kind == "f"
        and len(np.unique(values[~sequences.real_steps(own_lengths, values.shape[1])])) > 1
    )
    if fills_padding or (is_binary and (values.sum(1) == 1).all()):
        raise SetupError(
            "y could hold a target for each step, or several outputs or one-hot classes for each sequence; "
            "set labels=step or labels=sequence"
        )
    return "step"


def _split(suffix: str, arrays: tuple[Any, Any, Any], labels: str | None) -> _Given:
    x, y, lengths = arrays
    if x is None or y is None:
        raise SetupError(f"{'x' if x is None else 'y'}{suffix} is missing; give both x{suffix} and y{suffix}")
    inputs = sequences.pad(f"x{suffix}", x, lengths) if labels else Padded(as_inputs(f"x{suffix}", x), None)
    if labels == "step":
        return _Given(inputs, sequences.step_targets(f"y{suffix}", y, inputs))
    targets = as_targets(f"y{suffix}", y)
    if len(inputs.x) != len(targets):
        raise SetupError(
            f"x{suffix} has {len(inputs.x):,} rows but y{suffix} has {len(targets):,} (shapes {inputs.x.shape} "
            f"and {np.shape(y)}); give both a row for each example"
        )
    return _Given(inputs, targets)


def _require_alike(suffix: str, split: _Given, train: _Given) -> None:
    free_axes = 1 if train.inputs.lengths is None else 2
    for name, array, model, free in (("x", split.inputs.x, train.inputs.x, free_axes), ("y", split.y, train.y, 1)):
        if array.shape[free:] != model.shape[free:]:
            raise SetupError(
                f"{name}{suffix} has shape {array.shape} but {name} has {model.shape}; "
                f"make them match in all but the number of rows{' and steps' * (free > 1)}"
            )


def _join(given: dict[str, _Given], targets: Targets) -> tuple[Padded, np.ndarray, dict[str, Rows]]:
    """All the splits end to end, with encoded targets; and the rows of each."""
    parts = [split.inputs for split in given.values()]
    y = np.concatenate([targets.encode(f"y{SUFFIXES[name]}", one.y) for name, one in given.items()])
    ends = np.cumsum([len(part.x) for part in parts])
    rows = dict(zip(given, np.split(np.arange(ends[-1], dtype=np.int32), ends[:-1]), strict=True))
    if parts[0].lengths is None:
        return Padded(np.concatenate([part.x for part in parts]), None), y, rows
    lengths = np.concatenate([part.lengths for part in parts if part.lengths is not None]).astype(np.int32)
    x = np.concatenate([sequences.to_steps(part.x, int(lengths.max())) for part in parts])
    return Padded(x, lengths), sequences.scatter(y, lengths) if targets.task.per_step else y, rows


def _slopes(dy_dx: Any, directions: Any, train: _Given, coding: Coding) -> Derivatives:
    task = coding.targets.task
    if task.per_step or train.inputs.x.shape[1:] != coding.input_shape or coding.sequences == "unequal":
        raise SetupError("dy_dx needs examples of one shape, each with one target; drop it, or cut the sequences alike")
    return Derivatives.check(dy_dx, directions, train.inputs.x.shape, task.outputs)


def _strata(y: np.ndarray, targets: Targets) -> np.ndarray:
    has_one_label = len(targets.classes) > 0 and y[0].size == 1
    return y.reshape(-1).astype(int) if has_one_label else np.zeros(len(y), int)
