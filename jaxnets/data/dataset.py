"""A data set: arrays held once, and the rows of each split."""

import dataclasses
import functools
import hashlib
from typing import Any

import jax
import numpy as np
from jaxtyping import Shaped

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Outline, Slopes
from jaxnets.data import sequences
from jaxnets.data.coding import Coding, Encoded
from jaxnets.data.derivatives import Derivatives
from jaxnets.data.scaling import Scaler
from jaxnets.data.sequences import Lengths, Padded
from jaxnets.data.splits import Rows
from jaxnets.data.splitting import Splits, Splitter
from jaxnets.data.streaming import Stream
from jaxnets.data.targets import Targets
from jaxnets.data.weighting import Weighting

_IMAGE_SAMPLE = 1000


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Made by `load`, `from_arrays` or `from_series`. `x` is as it was given; `y` is encoded but not scaled."""

    #: An array, or a `Stream` of images that stay on disk.
    x: Any
    y: Shaped[np.ndarray, "all *outputs"]
    #: The rows of "train", and of "val" and "test" where there are any; under cross-validation, in its first fold.
    rows: dict[str, Rows]
    coding: Coding
    #: The flags that make this data set again. Arrays from Python have no "data".
    options: dict[str, Any]
    #: Of sequences whose lengths differ.
    lengths: Lengths | None = None
    slopes: Derivatives | None = None
    #: Of the files that `x` is decoded from. It stands for `x` in the fingerprint.
    files_digest: str | None = None
    weighting: Weighting = dataclasses.field(default_factory=Weighting)
    #: What drew `rows`, and can draw others. None for a view.
    splitter: Splitter | None = None

    @property
    def name(self) -> str:
        return self.options.get("data", "arrays")

    @property
    def streams(self) -> bool:
        return isinstance(self.x, Stream)

    @property
    def folds(self) -> int:
        return 1 if self.splitter is None else self.splitter.folds

    def fold(self, number: int) -> Dataset:
        """One fold of cross-validation, with its own splits and scalers."""
        if checks.count("fold", number, least=0) >= self.folds:
            raise SetupError(f"there is no fold {number}; give one below {self.folds}")
        return self if self.splitter is None else self._view(self.splitter.draw()[number])

    def views(self, member_seed: int | None = None) -> list["Dataset"]:
        """The data as each fold sees it, under the shared split or a seed's own. They share their arrays."""
        if self.splitter is None or (member_seed is None and self.folds == 1):
            return [self]
        return [self._view(rows) for rows in self.splitter.draw(member_seed)]

    def _view(self, rows: Splits) -> Dataset:
        coding = self.coding
        scale, train = self.options["scale"], rows["train"]
        lengths = np.full(len(self.y), self.x.shape[1]) if coding.sequences and self.lengths is None else self.lengths
        scalers = fit_scalers(
            Padded(self.x, lengths), self.y, train, coding.targets, scale, coding.columns, bool(self.files_digest)
        )
        coding = dataclasses.replace(coding, input_scaler=scalers[0], target_scaler=scalers[1])
        return dataclasses.replace(self, rows=rows, coding=coding, splitter=None)

    def inputs(self, split: str) -> Padded:
        """A split's inputs, ready for an ensemble."""
        rows = self.rows[split]
        if self.coding.sequences:
            return Padded(
                self.x[rows],
                np.full(len(rows), self.x.shape[1], np.int32) if self.lengths is None else self.lengths[rows],
            )
        return Padded(self.x.subset(rows) if self.streams else self.x[rows], None)

    def split(self, name: str) -> tuple[Any, Any]:
        """The inputs and targets of "train", "val" or "test", in the user's own labels and units.

        Sequences of unequal length come as a list, and so do their targets if each step has one.
        Streamed images come as a `Stream`, and a table as its encoded inputs, which `predict` takes too.
        """
        if self.folds > 1:
            raise SetupError("each fold has its own splits; use data.fold(k).split(...) with ensemble.fold(k)")
        rows, targets = self.rows[checks.choice("split", name, self.rows)], self.coding.targets
        y, lengths = self.y[rows], None if self.lengths is None else self.lengths[rows]
        y = np.array(targets.classes)[y] if targets.task.kind == "multiclass" else targets.decode(y)
        x = self.x.subset(rows) if self.streams else sequences.unpad(self.x[rows], lengths)
        x = x if self.coding.columns is None else x.view(Encoded)
        return x, sequences.unpad(y, lengths if targets.task.per_step else None)

    def answers(self, rows: Rows) -> np.ndarray:
        """What scores are averaged over: one for each of these examples, or its steps where each has a target."""
        if not self.coding.targets.task.per_step:
            return np.ones(rows.shape, int)
        return np.full(rows.shape, self.x.shape[1]) if self.lengths is None else self.lengths[rows]

    def outline(self, precision: str) -> Outline:
        size = len(self.rows["train"])
        outline = self.coding.outline(size, precision)._replace(forecasts="window" in self.options)
        if self.slopes is None:
            return outline
        slopes = jax.tree.map(lambda array: jax.ShapeDtypeStruct((size, *array.shape[1:]), precision), self.slopes)
        return outline._replace(train=outline.train.replace(slopes=Slopes(*slopes)))

    def as_sequences(self) -> Dataset:
        """For a model that reads sequences: a row is then a series, and a matrix has a scale for each feature.

        An image stays as it is, to be read row by row.
        """
        if self.coding.sequences or self.x.ndim > 3:
            return self
        if self.coding.columns is not None:
            raise SetupError("this model reads sequences, but the data is a table; set window, or use model=mlp")
        if self.y.shape[1:] == self.x.shape[1:2] and self.x.shape[1] > 1:
            raise SetupError(
                f"y has a column for each of the {self.x.shape[1]} steps of x; "
                "say with labels=step or labels=sequence whether each belongs to one step"
            )
        x = self.x.reshape(*self.x.shape[:2], -1)
        inputs = Padded(x, np.full(len(x), x.shape[1], np.int32))
        scaler, _ = fit_scalers(inputs, self.y, self.rows["train"], self.coding.targets, self.options["scale"])
        coding = dataclasses.replace(self.coding, input_shape=x.shape[1:], input_scaler=scaler, sequences="equal")
        return dataclasses.replace(self, x=x, coding=coding, options=self.options | {"labels": "sequence"})

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the examples and their split."""
        digest = hashlib.sha256(repr(self.coding.targets.classes).encode())
        extras: dict[str, Any] = {"lengths": self.lengths, **(self.slopes._asdict() if self.slopes else {})}
        extras["weights"] = self.weighting.examples
        if self.splitter is not None:
            extras |= {"groups": self.splitter.groups, "times": self.splitter.times}
            extras["folds"] = np.array([self.folds], np.int32) if self.folds > 1 else None
        x = self.x if self.files_digest is None else np.array(f"{self.files_digest} {self.x.shape}", "S")
        for name, array in {"x": x, "y": self.y, **self.rows, **extras}.items():
            if array is not None:
                digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def provenance(self) -> dict[str, Any]:
        """What a run records of its data."""
        sizes = {name: len(rows) for name, rows in self.rows.items()}
        return {"name": self.name, "fingerprint": self.fingerprint, "sizes": sizes, "streamed": self.streams}

    def __repr__(self) -> str:
        task, shape = self.coding.targets.task, self.coding.input_shape
        inputs = f"{'x'.join(map(str, shape))} inputs"
        if self.coding.sequences:
            steps = shape[0] if self.lengths is None else f"{self.lengths.min()} to {self.lengths.max()}"
            inputs = f"{steps} steps of {shape[1]} input{'s' * (shape[1] > 1)}"
        predicts = {
            "regression": f"{task.outputs} real output{'s' * (task.outputs > 1)}",
            "binary": "2 classes" if task.outputs == 1 else f"{task.outputs} yes-or-no outputs",
            "multiclass": f"{task.outputs} classes",
        }[task.kind]
        predicts += " at each step" * task.per_step + " with slopes" * (self.slopes is not None)
        sizes = ", ".join(f"{len(rows):,} {name}" for name, rows in self.rows.items())
        sizes += f" in the first of {self.folds} folds" * (self.folds > 1)
        return f"{self.name}: {inputs}, {predicts}; {sizes}{'; streamed' * self.streams}"


def fit_scalers(
    inputs: Padded,
    y: np.ndarray,
    train: Rows,
    targets: Targets,
    scale: str,
    columns: Any = None,
    is_from_files: bool = False,
) -> tuple[Scaler, Scaler]:
    """Of the inputs and the targets, from the training rows alone, and of sequences from their real steps."""

    def fit(array: np.ndarray, has_steps: bool) -> Scaler:
        if inputs.lengths is None or not has_steps:
            return Scaler.fit(array, train)
        example, step = np.nonzero(sequences.real_steps(inputs.lengths[train], array.shape[1]))
        return Scaler.fit(array.reshape(-1, array.shape[-1]), train[example].astype(np.int64) * array.shape[1] + step)

    scales_targets = scale in ("all", "targets") and targets.task.kind == "regression"
    target_scaler = fit(y, targets.task.per_step) if scales_targets else Scaler.identity(targets.task.outputs)
    # A constant target keeps its unit, so that errors on it are still measured.
    target_scaler = target_scaler._replace(spread=np.where(target_scaler.spread > 0, target_scaler.spread, 1))
    scales_inputs = scale in ("all", "inputs")
    if columns is not None:
        return Scaler.fit(inputs.x, train).for_table(np.asarray(columns.indicators), scales_inputs), target_scaler
    if scales_inputs and is_from_files:
        # Streamed or not, the same sample gives the same scale.
        return Scaler.fit(inputs.x, train[:: -(-len(train) // _IMAGE_SAMPLE)]), target_scaler
    return fit(inputs.x, True) if scales_inputs else Scaler.identity(), target_scaler
