"""All that a run must remember of its data in order to predict."""

import dataclasses
import math
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Float
from numpy.typing import DTypeLike

from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.data import new_images, sequences
from jaxnets.data.arrays import as_inputs, require_columns
from jaxnets.data.scaling import Scaler
from jaxnets.data.sequences import Padded
from jaxnets.data.streaming import Stream
from jaxnets.data.targets import Targets


class Encoded(np.ndarray):
    """Rows of a table that are inputs already."""


@dataclasses.dataclass(frozen=True)
class Coding:
    input_shape: tuple[int, ...]
    #: The column names, if the inputs had any.
    input_names: tuple[str, ...]
    targets: Targets
    input_scaler: Scaler
    target_scaler: Scaler
    #: For sequences, whether their lengths were "equal" or "unequal".
    sequences: Literal["equal", "unequal"] | None = None
    #: For a table, the `Columns` that turn its cells into inputs.
    columns: Any = None

    def scaler_for(self, output_activation: str) -> Scaler:
        """The targets' scaler. Only a linear output can reach standardised targets; others see them raw."""
        if output_activation == "linear":
            return self.target_scaler
        return Scaler.identity(self.targets.task.outputs)

    def matches(self, other: Coding) -> bool:
        """Whether both turn the same inputs and targets into the same numbers."""
        pairs = zip(*(jax.tree.leaves((one.input_scaler, one.target_scaler)) for one in (self, other)), strict=False)
        is_alike = (self.input_shape, self.targets) == (other.input_shape, other.targets)
        return is_alike and all(np.array_equal(one, two) for one, two in pairs)

    def outline(self, train_size: int, precision: str) -> Outline:
        task, shaped = self.targets.task, jax.ShapeDtypeStruct
        answers = (train_size, *self.input_shape[: task.per_step])
        rows: Any = shaped((train_size,), np.int32)
        x: Any = shaped((train_size, *self.input_shape), precision)
        y: Any = shaped(answers, np.int32) if task.kind == "multiclass" else shaped((*answers, task.outputs), precision)
        unit: Any = shaped((task.outputs,), precision)
        lengths = rows if self.sequences == "unequal" else None
        return Outline(Examples(x, y, rows, None, unit, lengths, None, task), self.input_names)

    def scale(self, inputs: Padded, dtype: DTypeLike) -> Float[np.ndarray, "examples *features"]:
        """Standardised inputs, whose padding is still zero."""
        x = self.input_scaler.apply(inputs.x, dtype)
        if inputs.lengths is not None:
            x[~sequences.real_steps(inputs.lengths, x.shape[1])] = 0
        return x

    def new_inputs(self, value: Any, *, any_length: bool = False) -> Padded:
        """Checked inputs in the training shape. They may come flattened, or without axes of length one.

        Images may also come as a `Stream`, a list of paths or a folder, and a table as a DataFrame or a path.
        """
        if isinstance(value, Padded):
            return value
        if self.columns is not None:
            return Padded(
                np.atleast_2d(np.asarray(value)) if isinstance(value, Encoded) else self.columns.encode(value), None
            )
        require_columns("x", value, self.input_names)
        if self.sequences:
            return self._new_sequences(value, any_length)
        if new_images.are_paths(value) and new_images.takes_images(self.input_shape):
            value = new_images.read_images(value, self.input_shape, self.input_scaler)
        if isinstance(value, Stream):
            return self._new_stream(value)
        x = as_inputs("x", value)
        given, wanted = ([size for size in shape if size > 1] for shape in (x.shape[1:], self.input_shape))
        if given != wanted and x.shape[1:] != (math.prod(self.input_shape),):
            raise SetupError(
                f"x has shape {np.shape(value)}, but the run was trained on examples of shape "
                f"{self.input_shape}; give an array with a row for each example"
            )
        return Padded(x.reshape(len(x), *self.input_shape), None)

    def _new_stream(self, stream: Any) -> Padded:
        if stream.shape[1:] != self.input_shape:
            raise SetupError(
                f"x streams images of shape {stream.shape[1:]}, but the run was trained on {self.input_shape}; "
                "load them with that image_size and channels"
            )
        return Padded(stream, None)

    def _new_sequences(self, value: Any, any_length: bool) -> Padded:
        (x, lengths), (steps, features) = sequences.pad("x", value), self.input_shape
        assert lengths is not None
        if x.shape[2] != features:
            raise SetupError(
                f"the steps of x have {x.shape[2]} features, but the run was trained on {features}; "
                f"give (examples, steps, {features}), or a list of (steps, {features})"
            )
        if steps > 1 == lengths.max() and len(x) > 1 and np.ndim(value) == 2:
            raise SetupError(
                f"x has shape {np.shape(value)}, which would be {len(x)} sequences of one step; "
                "put a single sequence in a list, or give (examples, 1, 1) if that is meant"
            )
        shortest = steps if self.sequences == "equal" else 1
        if not any_length and not shortest <= lengths.min() <= lengths.max() <= steps:
            raise SetupError(
                f"x has sequences of {lengths.min()} to {lengths.max()} steps, but this model takes "
                f"{'exactly' if shortest == steps else 'at most'} {steps}; cut them to that, or train a tdnn or rnn"
            )
        return Padded(sequences.to_steps(x, max(steps, lengths.max())), lengths)
