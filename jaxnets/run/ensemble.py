"""The trained members of one setting."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, PyTree, Shaped

from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model, Weights
from jaxnets.core.status import Status
from jaxnets.data.coding import Coding
from jaxnets.engine import packing
from jaxnets.engine.predict import member_outputs
from jaxnets.objectives import Loss


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """Predicts by averaging its members' outputs. Inputs and results are in the user's own units and labels."""

    #: Every option of the setting, and the members' rows of the run's table.
    setting: dict[str, Any]
    members: pd.DataFrame
    model: Model
    loss: Loss
    #: Stacked along the first axis, in the order of `members`.
    weights: Weights
    coding: Coding
    precision: str

    @property
    def params(self) -> PyTree:
        """The kept parameters, members first. They act on standardised inputs."""
        return self.weights.params

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self.coding.targets.classes)

    def member(self, seed: int) -> "Ensemble":
        """One member on its own."""
        seeds = self.members["seed"]
        if not (seeds == seed).any():
            raise SetupError(f"there is no member with seed={seed!r}; choose from {seeds.min()} to {seeds.max()}")
        places = np.flatnonzero(seeds == seed)
        return dataclasses.replace(
            self, members=self.members.iloc[places], weights=packing.select(self.weights, places)
        )

    def predict(self, x: Any) -> Shaped[np.ndarray, "examples *outputs"]:
        """The label or the number for each row of `x`."""
        return self.coding.targets.decode(self._mean_outputs(x))

    def predict_proba(self, x: Any) -> Float[np.ndarray, "examples classes"]:
        """The probability of each class; or, with several yes-or-no outputs, of each yes."""
        if not self.loss.gives_probabilities:
            raise SetupError(f"loss={self.loss.name} gives no probabilities; use predict or outputs")
        mean = self._mean_outputs(x)
        return np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean

    def outputs(self, x: Any) -> Float[np.ndarray, "members examples outputs"]:
        """Each member's own outputs, which are NaN for one that diverged."""
        inputs = self.coding.new_inputs(x)
        outputs = np.full((len(self.members), len(inputs), self.coding.targets.task.outputs), np.nan)
        for members, rows, block in self._blocks(inputs):
            outputs[self._healthy[members], rows] = block
        return outputs

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self.members):,} members, {len(self.members) - len(self._healthy):,} diverged>"

    @property
    def _healthy(self) -> np.ndarray:
        return np.flatnonzero(self.members["status"] != Status.DIVERGED.label)

    def _blocks(self, inputs: np.ndarray) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        healthy = self._healthy
        if not len(healthy):
            raise SetupError("every member of this setting diverged, so none can predict; lower lr")
        weights = jax.tree.map(lambda leaf: leaf if len(leaf) == len(healthy) else leaf[healthy], self.weights)
        return member_outputs(self.model, self.loss, weights, self.coding, self.precision, inputs)

    def _mean_outputs(self, x: Any) -> Float[np.ndarray, "examples outputs"]:
        inputs = self.coding.new_inputs(x)
        total = np.zeros((len(inputs), self.coding.targets.task.outputs))
        for _, rows, block in self._blocks(inputs):
            total[rows] += block.sum(0)
        if failed := len(self.members) - len(self._healthy):
            warnings.warn(f"{failed} of {len(self.members)} members diverged and are left out", stacklevel=3)
        return total / len(self._healthy)
