"""What a user's targets mean, and their translation to and from the network's outputs."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task

# More distinct integers than this, nearly all unique, are more likely counts or prices than classes.
_SUSPICIOUS_CLASSES = 50


@dataclasses.dataclass(frozen=True)
class Targets:
    task: Task
    #: The user's labels in the order of the outputs; empty for regression.
    classes: tuple[Any, ...]

    @classmethod
    def infer(cls, y: Shaped[np.ndarray, "examples *outputs"], task: str | None) -> Targets:
        """Floats mean regression and all else classes, unless `task` says otherwise."""
        if task == "regression" or (task is None and y.dtype.kind == "f"):
            return cls(Task("regression", 1 if y.ndim == 1 else y.shape[1]), ())
        if y.ndim == 2:
            if y.dtype.kind == "U" or not np.isin(y, (0, 1)).all():
                raise SetupError(
                    f"y has {y.shape[1]} columns of classes that are not all 0 or 1; "
                    "give one column of labels, or set task=regression"
                )
            if not _is_one_hot(y):
                return cls(Task("binary", y.shape[1]), (0, 1))
        classes = tuple(np.unique(y).tolist() if y.ndim == 1 else range(y.shape[1]))
        if len(classes) < 2:
            raise SetupError(f"y has only one class, {classes[0]!r}; give examples of at least two")
        if task is None and y.ndim == 1 and len(classes) > max(_SUSPICIOUS_CLASSES, len(y) / 2):
            raise SetupError(
                f"y has {len(classes):,} different labels in {len(y):,} rows, which looks like a quantity; "
                "set task=regression, or task=classification if they are classes"
            )
        return cls(Task("binary", 1) if len(classes) == 2 else Task("multiclass", len(classes)), classes)

    def encode(self, name: str, y: Shaped[np.ndarray, "examples *outputs"]) -> np.ndarray:
        """Class numbers for a multiclass task; otherwise a float column for each output."""
        if self.task.kind == "regression":
            if y.dtype.kind == "U":
                raise SetupError(f"{name} holds text, which task=regression cannot fit; give numbers")
            return y.reshape(len(y), -1).astype(np.float64)
        if y.ndim == 2 and (self.task.kind == "multiclass" or self.task.outputs == 1):
            if not _is_one_hot(y):
                raise SetupError(f"{name} is not one-hot as y is; give each row exactly one 1")
            y = y.argmax(1)
        labels, inverse = np.unique(y, return_inverse=True)
        numbers = {label: number for number, label in enumerate(self.classes)}
        for label in labels.tolist():
            if label not in numbers:
                known = ", ".join(map(repr, self.classes[:12])) + (", ..." if len(self.classes) > 12 else "")
                raise SetupError(
                    f"{name} holds the label {label!r}, which is out of range: the training labels are "
                    f"{known}; correct it, or add training examples of it"
                )
        coded = np.array([numbers[label] for label in labels.tolist()], np.int32)[inverse]
        return coded if self.task.kind == "multiclass" else coded.reshape(len(y), -1).astype(np.float64)

    def decode(self, outputs: Float[np.ndarray, "*examples outputs"]) -> Shaped[np.ndarray, "..."]:
        """The user's own labels or numbers. A single output gives a vector."""
        if self.task.kind == "multiclass":
            return np.array(self.classes)[outputs.argmax(-1)]
        if self.task.kind == "binary":
            outputs = np.array(self.classes)[(outputs > 0.5).astype(int)]
        return outputs[..., 0] if self.task.outputs == 1 else outputs


def _is_one_hot(y: np.ndarray) -> bool:
    return bool(np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all())
