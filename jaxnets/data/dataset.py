"""A data set: arrays held once, and the rows of each split."""

import dataclasses
import functools
import hashlib
import warnings
from typing import Any

import numpy as np
from jaxtyping import Shaped

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.sweeps import Sweep
from jaxnets.data.arrays import as_inputs, as_targets, column_names, require_columns
from jaxnets.data.coding import Coding
from jaxnets.data.scaling import Scaler
from jaxnets.data.splits import Rows, hold_out
from jaxnets.data.targets import Targets

DEFAULT_VALIDATION, DEFAULT_TEST = 0.1, 0.2


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Made by `load` or `from_arrays`. `x` is as it was given; `y` is encoded but not scaled."""

    x: Shaped[np.ndarray, "all *features"]
    y: Shaped[np.ndarray, "all *outputs"]
    #: The rows of "train", and of "val" and "test" where there are any.
    rows: dict[str, Rows]
    coding: Coding
    #: The flags that make this data set again. Arrays from Python have no "data".
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return self.options.get("data", "arrays")

    def split(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and targets of "train", "val" or "test", in the user's own labels and units."""
        rows, targets = self.rows[checks.choice("split", name, self.rows)], self.coding.targets
        y = self.y[rows]
        return self.x[rows], np.array(targets.classes)[y] if y.ndim == 1 else targets.decode(y)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the examples and their split."""
        digest = hashlib.sha256(repr(self.coding.targets.classes).encode())
        for name, array in {"x": self.x, "y": self.y, **self.rows}.items():
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def provenance(self) -> dict[str, Any]:
        """What a run records of its data."""
        sizes = {name: len(rows) for name, rows in self.rows.items()}
        return {"name": self.name, "fingerprint": self.fingerprint, "sizes": sizes}

    def __repr__(self) -> str:
        task, shape = self.coding.targets.task, "x".join(map(str, self.coding.input_shape))
        predicts = {
            "regression": f"{task.outputs} real output{'s' * (task.outputs > 1)}",
            "binary": "2 classes" if task.outputs == 1 else f"{task.outputs} yes-or-no outputs",
            "multiclass": f"{task.outputs} classes",
        }[task.kind]
        sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in self.rows.items())
        return f"{self.name}: {shape} inputs, {predicts}; {sizes}"


def from_arrays(
    x: Any,
    y: Any,
    *,
    x_val: Any = None,
    y_val: Any = None,
    x_test: Any = None,
    y_test: Any = None,
    validation: float | None = None,
    test: float | None = None,
    split_seed: int = 0,
    task: str | None = None,
    scale: str = "all",
) -> Dataset:
    """A data set from arrays with a row for each example.

    Integer or text `y` means classes, and float `y` regression, unless `task` is "classification" or
    "regression". Where no `x_val` or `x_test` is given, the fractions `validation` (0.1) and `test`
    (0.2) of `x` are held out, class by class; 0 means none. `scale` says what is standardised: "all",
    "inputs", "targets" or "none".
    """
    if any(isinstance(option, Sweep) for option in (validation, test, split_seed, task, scale)):
        raise SetupError("options of the data cannot be swept; make a run for each")
    scale = checks.choice("scale", scale, ("all", "inputs", "targets", "none"))
    task = None if task is None else checks.choice("task", task, ("classification", "regression"))
    given = {"train": _pair("", x, y)}
    options: dict[str, Any] = {"split_seed": checks.count("split_seed", split_seed, least=0), "scale": scale}
    fractions = {}
    for name, flag, fraction, default, own in (
        ("test", "test", test, DEFAULT_TEST, (x_test, y_test)),
        ("val", "validation", validation, DEFAULT_VALIDATION, (x_val, y_val)),
    ):
        share = default if fraction is None else checks.number(flag, fraction, below=1)
        if share == 0 or all(array is None for array in own):
            fractions[name] = options[flag] = share
            continue
        require_columns(f"x_{name}", own[0], column_names(x))
        require_columns(f"y_{name}", own[1], column_names(y))
        given[name] = _pair(f"_{name}", *own, like=given["train"])
        if fraction is not None:
            warnings.warn(f"{flag}={share:g} is unused, as the data has its own {flag} set", stacklevel=2)

    targets = Targets.infer(given["train"][1], task)
    options["task"] = "regression" if targets.task.kind == "regression" else "classification"
    all_x = np.concatenate([inputs for inputs, _ in given.values()])
    all_y = np.concatenate(
        [targets.encode("y" if name == "train" else f"y_{name}", pair[1]) for name, pair in given.items()]
    )
    ends = np.cumsum([len(inputs) for inputs, _ in given.values()])
    rows = dict(zip(given, np.split(np.arange(len(all_x), dtype=np.int32), ends[:-1]), strict=True))
    rows = _hold_out(rows, fractions, _strata(all_y, targets), split_seed)
    scalers = _fit_scalers(all_x, all_y, rows["train"], targets, scale)
    return Dataset(all_x, all_y, rows, Coding(all_x.shape[1:], column_names(x), targets, *scalers), options)


def _pair(
    suffix: str, x: Any, y: Any, like: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    if x is None or y is None:
        raise SetupError(f"{'x' if x is None else 'y'}{suffix} is missing; give both x{suffix} and y{suffix}")
    pair = as_inputs(f"x{suffix}", x), as_targets(f"y{suffix}", y)
    if len(pair[0]) != len(pair[1]):
        raise SetupError(
            f"x{suffix} has {len(pair[0]):,} rows but y{suffix} has {len(pair[1]):,} (shapes {np.shape(x)} "
            f"and {np.shape(y)}); give both a row for each example"
        )
    for name, array, model in zip("xy", pair, like or pair, strict=True):
        if array.shape[1:] != model.shape[1:]:
            raise SetupError(
                f"{name}{suffix} has shape {array.shape} but {name} has {model.shape}; "
                "make them match in all but the number of rows"
            )
    return pair


def _strata(y: np.ndarray, targets: Targets) -> np.ndarray:
    has_one_label = len(targets.classes) > 0 and y[0].size == 1
    return y.reshape(-1).astype(int) if has_one_label else np.zeros(len(y), int)


def _hold_out(rows: dict[str, Rows], fractions: dict[str, float], strata: np.ndarray, seed: int) -> dict[str, Rows]:
    counts = {name: max(1, round(share * len(rows["train"]))) for name, share in fractions.items() if share}
    if sum(counts.values()) >= len(rows["train"]):
        raise SetupError(
            f"holding out {sum(counts.values()):,} of {len(rows['train']):,} examples leaves none to train on; "
            "lower validation and test, or set them to 0"
        )
    # NumPy guarantees RandomState's stream, but not Generator's, from one version to the next.
    random, rows = np.random.RandomState(seed), dict(rows)
    for name, count in counts.items():
        rows["train"], rows[name] = hold_out(rows["train"], strata, count, random)
    return {name: rows[name] for name in ("train", "val", "test") if name in rows}


def _fit_scalers(x: np.ndarray, y: np.ndarray, train: Rows, targets: Targets, scale: str) -> tuple[Scaler, Scaler]:
    scales_targets = scale in ("all", "targets") and targets.task.kind == "regression"
    target_scaler = Scaler.fit(y, train) if scales_targets else Scaler.identity(targets.task.outputs)
    # A constant target keeps its unit, so that errors on it are still measured.
    target_scaler = target_scaler._replace(spread=np.where(target_scaler.spread > 0, target_scaler.spread, 1))
    input_scaler = Scaler.fit(x, train) if scale in ("all", "inputs") else Scaler.identity()
    return input_scaler, target_scaler
