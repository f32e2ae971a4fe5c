"""The trained members of one setting."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, PyTree

from jaxnets.core.errors import SetupError
from jaxnets.core.model import Model, Weights
from jaxnets.core.status import Status
from jaxnets.data.coding import Coding
from jaxnets.data.sequences import Padded, real_steps, unpad
from jaxnets.engine import packing, reading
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
    #: Each member's own, where they split the data differently.
    codings: tuple[Coding, ...] = ()
    #: The `Run` that they come from, if they were trained.
    run: Any = None

    @property
    def params(self) -> PyTree:
        """The kept parameters, members first. They act on standardised inputs."""
        return self.weights.params

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self.coding.targets.classes)

    def member(self, seed: int, fold: int | None = None) -> Ensemble:
        """One member on its own; or under cross-validation, without `fold`, those of one seed."""
        return (self if fold is None else self.fold(fold))._where("seed", seed)

    def fold(self, number: int) -> Ensemble:
        """The members of one fold of cross-validation."""
        if "fold" not in self.members:
            raise SetupError("this run has no folds; leave fold out")
        return self._where("fold", number)

    def at(self, places: np.ndarray) -> Ensemble:
        """The members at these positions."""
        codings = tuple(self.codings[place] for place in places) if self.codings else ()
        return dataclasses.replace(
            self,
            members=self.members.iloc[places],
            weights=packing.select(self.weights, places),
            coding=codings[0] if codings else self.coding,
            codings=codings if len(set(map(id, codings))) > 1 else (),
        )

    @functools.cached_property
    def healthy(self) -> np.ndarray:
        """The positions of the members that did not diverge."""
        return np.flatnonzero(self.members["status"].to_numpy() != Status.DIVERGED.label)

    def predict(self, x: Any) -> Any:
        """The label or the number for each row of `x`, or for each of its steps. Unequal sequences give a list."""
        mean, lengths = self._mean_outputs(x)
        return unpad(self.coding.targets.decode(mean), lengths)

    def predict_proba(self, x: Any) -> Any:
        """As `predict`, the probability of each class; or, with several yes-or-no outputs, of each yes."""
        if not self.loss.gives_probabilities:
            raise SetupError(f"loss={self.loss.name} gives no probabilities; use predict or outputs")
        mean, lengths = self._mean_outputs(x)
        return unpad(np.concatenate([1 - mean, mean], -1) if mean.shape[-1] == 1 else mean, lengths)

    def outputs(self, x: Any) -> Float[np.ndarray, "members examples *steps outputs"]:
        """Each member's own outputs, which are NaN for one that diverged, and past the end of a sequence."""
        inputs = self.inputs(x)
        outputs = np.full((len(self.members), *self._shape(inputs)), np.nan)
        for members, rows, block in self.output_blocks(inputs):
            outputs[members, rows] = block
        if not self.coding.targets.task.per_step or inputs.lengths is None:
            return outputs
        outputs[:, ~real_steps(inputs.lengths, inputs.x.shape[1])] = np.nan
        return outputs[:, :, : inputs.lengths.max()]

    def moments(self, x: Any) -> tuple[Float[np.ndarray, "examples *steps outputs"], Float[np.ndarray, "..."]]:
        """The mean of the members' outputs, and their standard deviation, which one member leaves NaN."""
        inputs = self.inputs(x)
        mean, squares, count = np.zeros(self._shape(inputs)), np.zeros(self._shape(inputs)), np.zeros(len(inputs.x))
        for members, rows, block in self.output_blocks(inputs):
            before, own = count[rows.start], block.mean(0)
            shift, share = own - mean[rows], len(members) / (before + len(members))
            squares[rows] += np.square(block - own).sum(0) + np.square(shift) * before * share
            mean[rows] += shift * share
            count[rows] += len(members)
        self._warn_of_failures()
        return mean, np.sqrt(squares / ((len(self.healthy) - 1) or np.nan))

    def inputs(self, x: Any) -> Padded:
        """`x`, checked against what the members were trained on."""
        return self.coding.new_inputs(x, any_length=self.model.reads_sequences)

    def read(self, function: reading.Reading, inputs: Padded) -> Iterator[tuple[np.ndarray, slice, PyTree]]:
        """Blocks of (positions of healthy members, rows, what `function` gives), whose parts are (model, loss)."""
        return ((members, rows, block) for _, members, rows, block in self._read(function, inputs))

    def output_blocks(self, inputs: Padded) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        """As `read`, the outputs in the targets' own units."""
        for coding, members, rows, block in self._read(reading.outputs, inputs):
            yield members, rows, coding.scaler_for(self.model.output_activation).undo(block)

    def __repr__(self) -> str:
        return f"<Ensemble of {len(self.members):,} members, {len(self.members) - len(self.healthy):,} diverged>"

    def _shape(self, inputs: Padded) -> tuple[int, ...]:
        task = self.coding.targets.task
        return (*inputs.x.shape[: 1 + task.per_step], task.outputs)

    def _where(self, column: str, value: int) -> Ensemble:
        values = self.members[column]
        if not (values == value).any():
            raise SetupError(
                f"there is no member with {column}={value!r}; choose from {values.min()} to {values.max()}"
            )
        return self.at(np.flatnonzero(values == value))

    def _read(self, function: reading.Reading, inputs: Padded) -> Iterator[tuple[Coding, np.ndarray, slice, PyTree]]:
        healthy = self.healthy
        if not len(healthy):
            raise SetupError("every member of this setting diverged, so none can predict; lower lr")
        views = np.array([id(coding) for coding in self.codings] or [0] * len(self.members))[healthy]
        for view in pd.unique(views):
            places = healthy[views == view]
            coding = self.codings[places[0]] if self.codings else self.coding
            weights = self.weights if len(places) == len(self.members) else packing.select(self.weights, places)
            parts = self.model, self.loss
            for members, rows, block in reading.read_members(function, parts, weights, coding, self.precision, inputs):
                yield coding, places[members], rows, block

    def _warn_of_failures(self) -> None:
        if failed := len(self.members) - len(self.healthy):
            warnings.warn(f"{failed} of {len(self.members)} members diverged and are left out", stacklevel=4)

    def _mean_outputs(self, x: Any) -> tuple[Float[np.ndarray, "examples *steps outputs"], np.ndarray | None]:
        """With the sequences' lengths, if each step has an output."""
        inputs = self.inputs(x)
        total = np.zeros(self._shape(inputs))
        for _, rows, block in self.output_blocks(inputs):
            total[rows] += block.sum(0)
        self._warn_of_failures()
        return total / len(self.healthy), inputs.lengths if self.coding.targets.task.per_step else None


def require_ensemble(value: Any) -> Ensemble:
    if not isinstance(value, Ensemble):
        raise SetupError(f"a probe takes an Ensemble, not a {type(value).__name__}; give run.best() or run.select(...)")
    return value
