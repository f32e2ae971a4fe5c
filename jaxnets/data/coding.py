"""All that a run must remember of its data in order to predict."""

import dataclasses
import math
from typing import Any

import numpy as np
from jaxtyping import Shaped

from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import as_inputs, require_columns
from jaxnets.data.scaling import Scaler
from jaxnets.data.targets import Targets


@dataclasses.dataclass(frozen=True)
class Coding:
    input_shape: tuple[int, ...]
    #: The column names, if the inputs had any.
    input_names: tuple[str, ...]
    targets: Targets
    input_scaler: Scaler
    target_scaler: Scaler

    def scaler_for(self, output_activation: str) -> Scaler:
        """The targets' scaler. Only a linear output can reach standardised targets; others see them raw."""
        if output_activation == "linear":
            return self.target_scaler
        return Scaler.identity(self.targets.task.outputs)

    def new_inputs(self, value: Any) -> Shaped[np.ndarray, "examples *features"]:
        """Checked inputs in the training shape. They may come flattened, or without axes of length one."""
        require_columns("x", value, self.input_names)
        x = as_inputs("x", value)
        given, wanted = ([size for size in shape if size > 1] for shape in (x.shape[1:], self.input_shape))
        if given != wanted and x.shape[1:] != (math.prod(self.input_shape),):
            raise SetupError(
                f"x has shape {np.shape(value)}, but the run was trained on examples of shape "
                f"{self.input_shape}; give an array with a row for each example"
            )
        return x.reshape(len(x), *self.input_shape)
