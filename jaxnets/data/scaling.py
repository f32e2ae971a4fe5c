"""Standardisation, fitted on training rows alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import DTypeLike

from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import blocks


class Scaler(NamedTuple):
    """`(value - mean) / spread` along the last axis. A spread of zero marks a constant, which becomes 0."""

    mean: Float[np.ndarray, " columns"]
    spread: Float[np.ndarray, " columns"]

    @classmethod
    def identity(cls, columns: int = 1) -> "Scaler":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fit(cls, array: Shaped[np.ndarray, "all *features"], rows: Int[np.ndarray, " rows"]) -> "Scaler":
        """A scale for each column of a table or channel of an image; one for all of a plain (height, width).

        Scaling each pixel apart would blow up those that are nearly always blank.
        """
        columns = 1 if array.ndim == 3 else array.shape[-1]
        # Measuring from the first example makes the spread of a constant exactly zero.
        origin = array[rows[0]].reshape(-1, columns)[0].astype(np.float64)
        count, mean, squares = 0, np.zeros(columns), np.zeros(columns)
        for block in blocks(len(rows), array[0].size):
            values = array[rows[block]].reshape(-1, columns) - origin
            shift = values.mean(0) - mean
            values -= mean + shift
            share = len(values) / (count + len(values))
            squares += np.einsum("ij,ij->j", values, values) + shift**2 * count * share
            count, mean = count + len(values), mean + shift * share
        return cls(origin + mean, np.sqrt(squares / count))

    @property
    def gain(self) -> Float[np.ndarray, " columns"]:
        return np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)

    def apply(
        self, array: Shaped[np.ndarray, "rows *features"], dtype: DTypeLike
    ) -> Float[np.ndarray, "rows *features"]:
        """Scaled in float64 before it is narrowed, so that values far from zero keep their differences."""
        scaled, gain = np.empty(array.shape, dtype), self.gain
        try:
            with np.errstate(over="raise"):
                for block in blocks(len(array), array[0].size):
                    scaled[block] = (array[block] - self.mean) * gain
        except FloatingPointError:
            raise SetupError(
                f"the data holds values too large for {np.dtype(dtype)}; rescale them, or use precision=float64"
            ) from None
        return scaled

    def undo(self, scaled: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
        return scaled * self.spread + self.mean
