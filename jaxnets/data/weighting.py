"""Weights of examples and of classes."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxnets.core import checks
from jaxnets.core.errors import SetupError, suggest
from jaxnets.data.arrays import as_inputs
from jaxnets.data.splits import Rows
from jaxnets.data.targets import Targets

BALANCED = "balanced"


@dataclasses.dataclass(frozen=True, eq=False)
class Weighting:
    """An example's own weight counts in losses and errors. Its class's counts in losses alone."""

    examples: Float[np.ndarray, " all"] | None = None
    classes: Float[np.ndarray, " classes"] | str | None = None

    @classmethod
    def check(cls, weights: Any, class_weight: Any, targets: Targets, given: int, total: int) -> Weighting:
        """`weights` are for the first `given` of `total` examples. The others, a split of their own, weigh 1."""
        return cls(
            None if weights is None else np.pad(_of_examples(weights, given), (0, total - given), constant_values=1),
            None if class_weight is None else _of_classes(class_weight, targets),
        )

    def __bool__(self) -> bool:
        return self.examples is not None or self.classes is not None

    def as_flag(self, targets: Targets) -> dict[str, str]:
        if self.classes is None or isinstance(self.classes, str):
            return {"class_weight": self.classes} if self.classes else {}
        return {"class_weight": ",".join(map("{}={}".format, targets.classes, self.classes.tolist(), strict=True))}

    def of_rows(self, y: np.ndarray, train: Rows) -> Float[np.ndarray, "all 2"]:
        """What each example weighs in a loss, and in an error."""
        own = np.ones(len(y)) if self.examples is None else self.examples
        if self.classes is None:
            return np.stack([own, own], 1)
        labels, classes = y.reshape(-1).astype(int), self.classes
        if isinstance(classes, str):
            totals = np.bincount(labels[train], own[train], labels.max() + 1)
            classes = 1 / np.where(totals > 0, totals, totals.max() or 1)
        return np.stack([own * classes[labels], own], 1)


def _of_examples(weights: Any, examples: int) -> Float[np.ndarray, " examples"]:
    values = as_inputs("weights", weights).astype(np.float64)
    if values.shape != (examples, 1):
        raise SetupError(f"weights has shape {np.shape(weights)}; give one for each of the {examples:,} rows of x")
    if values.min() < 0 or not values.any():
        raise SetupError("weights must be zero or more, and not all zero; correct them")
    return values[:, 0]


def _of_classes(class_weight: Any, targets: Targets) -> Float[np.ndarray, " classes"] | str:
    task = targets.task
    if task.kind == "regression" or task.per_step or (task.kind == "binary" and task.outputs > 1):
        raise SetupError("class_weight needs one class for each example; drop it, or weigh the examples instead")
    if isinstance(class_weight, str):
        if class_weight.strip().lower() == BALANCED:
            return BALANCED
        class_weight = _parsed(class_weight)
    if not isinstance(class_weight, Mapping):
        raise SetupError(f"class_weight={class_weight!r} is not understood; give balanced, or as in sick=5,well=1")
    places: dict[Any, int] = {str(label): place for place, label in enumerate(targets.classes)}
    places |= {label: place for place, label in enumerate(targets.classes)}
    found = np.ones(len(targets.classes))
    for label, weight in class_weight.items():
        if label not in places:
            raise SetupError(
                f"class_weight names {label!r}, which is no class; {suggest(str(label), map(str, targets.classes))}"
            )
        found[places[label]] = checks.number(f"the class_weight of {label}", weight)
    return found


def _parsed(text: str) -> dict[str, float] | str:
    """A label may itself hold commas, so a pair ends only after its number."""
    pair = r"\s*(.+?)\s*[=:]\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:,|$)"
    return text if re.sub(pair, "", text) or not text else {label: float(one) for label, one in re.findall(pair, text)}
