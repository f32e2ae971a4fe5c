"""Target slopes: checked as given, and carried over to standardised inputs and targets."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import as_array, as_inputs
from jaxnets.data.scaling import Scaler


class Derivatives(NamedTuple):
    """In the user's own units, for the rows of `x` that were given for training. NaN marks an unknown one."""

    values: Float[np.ndarray, "examples outputs directions"]
    directions: Float[np.ndarray, "examples directions inputs"] | None

    @classmethod
    def check(cls, dy_dx: Any, directions: Any, x_shape: tuple[int, ...], outputs: int) -> Derivatives:
        if dy_dx is None:
            raise SetupError("directions are given without dy_dx; give the slopes along them, or drop them")
        examples, *features = x_shape
        along, inputs = tuple(features), math.prod(features)
        if directions is not None:
            directions = as_inputs("directions", directions).astype(np.float64)
            along = (max(1, directions[0].size // inputs),)
            directions = _shaped("directions", directions, (examples, *along), tuple(features), "directions, inputs")
        values = as_array("dy_dx", np.ma.filled(dy_dx.astype(float), np.nan) if np.ma.isMaskedArray(dy_dx) else dy_dx)
        if values.dtype.kind not in "biuf" or np.isinf(values).any() or np.isnan(values).all():
            raise SetupError("dy_dx must hold finite numbers, with NaN where a slope is unknown; correct it")
        axes = f"outputs, {'inputs' if directions is None else 'directions'}"
        return cls(_shaped("dy_dx", values.astype(np.float64), (examples, outputs), along, axes), directions)

    def standardised(self, inputs: Scaler, targets: Scaler, input_shape: tuple[int, ...]) -> Derivatives:
        """By the chain rule. A network never sees a constant input, so a slope that involves one becomes unknown."""
        spread, gain = (np.broadcast_to(term, input_shape).reshape(-1) for term in (inputs.spread, inputs.gain))
        values = self.values / targets.spread[:, None]
        if self.directions is None:
            return Derivatives(values * np.where(spread > 0, spread, np.nan), None)
        # A direction keeps its length, so that mu means the same as it does along the inputs, whatever their units.
        directions = self.directions * gain
        is_seen = ~self.directions[..., spread == 0].any(2) & directions.any(2)
        stretch = np.linalg.norm(self.directions, axis=2) / np.where(is_seen, np.linalg.norm(directions, axis=2), 1)
        return Derivatives(values * np.where(is_seen, stretch, np.nan)[:, None], directions * stretch[..., None])


def _shaped(name: str, array: np.ndarray, first: tuple[int, int], rest: tuple[int, ...], axes: str) -> np.ndarray:
    """`rest` may come flattened, and any axis of length one but the first may be left out."""
    wanted = (*first, math.prod(rest))

    def essential(shape: tuple[int, ...]) -> list[int]:
        return [shape[0], *(size for size in shape[1:] if size > 1)]

    if essential(array.shape) not in (essential(wanted), essential((*first, *rest))):
        raise SetupError(f"{name} has shape {array.shape}; give (examples, {axes}) = {wanted}")
    return array.reshape(wanted)
