"""Standardisation, fitted on training rows alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import DTypeLike

from jaxnets.core.errors import SetupError
from jaxnets.data.arrays import blocks

_NOWHERE = (np.empty(0, int), np.empty(0, int))


class Scaler(NamedTuple):
    """`(value - mean) / spread` along the last axis. A spread of zero marks a constant, which becomes 0."""

    mean: Float[np.ndarray, " columns"]
    spread: Float[np.ndarray, " columns"]
    #: For a table, what stands in for a missing value.
    fill: Float[np.ndarray, " columns"] | None = None

    @classmethod
    def identity(cls, columns: int = 1) -> Scaler:
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fit(cls, array: Shaped[np.ndarray, "all *features"], rows: Int[np.ndarray, " rows"]) -> Scaler:
        """A scale for each column of a table or channel of an image; one for all of a plain (height, width).

        Scaling each pixel apart would blow up those that are nearly always blank.
        """
        columns = 1 if array.ndim == 3 else array.shape[-1]
        # Measuring from the first value makes the spread of a constant exactly zero.
        origin = array[rows[0]].reshape(-1, columns)[0].astype(np.float64)
        count, mean, squares = np.zeros((3, columns))
        for block in blocks(len(rows), array[0].size):
            values = array[rows[block]].reshape(-1, columns)
            if np.isnan(origin).any():
                origin = np.where(np.isnan(origin), np.fmax.reduce(values), origin)
            values = values - origin
            gaps = _gaps(values) if array.dtype.kind == "f" else _NOWHERE
            known = len(values) - np.bincount(gaps[-1], minlength=columns)
            values[gaps] = 0
            shift = values.sum(0) / np.maximum(known, 1) - mean
            values -= mean + shift
            values[gaps] = 0
            share = known / np.maximum(count + known, 1)
            squares += np.einsum("ij,ij->j", values, values) + shift**2 * count * share
            count, mean = count + known, mean + shift * share
        return cls(np.nan_to_num(origin) + mean, np.sqrt(squares / np.maximum(count, 1)))

    def for_table(self, indicators: Bool[np.ndarray, " columns"], standardises: bool) -> Scaler:
        """A missing value becomes the mean. Indicators keep their unit, or a rare category would be an outlier."""
        varies = 1.0 * (self.spread > 0)
        if not standardises:
            return Scaler(np.zeros_like(self.mean), varies, self.mean)
        return Scaler(self.mean, np.where(indicators, varies, self.spread), self.mean)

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
                    values = array[block] - self.mean
                    if self.fill is not None:
                        gaps = _gaps(values)
                        values[gaps] = (self.fill - self.mean)[gaps[-1]]
                    scaled[block] = values * gain
        except FloatingPointError:
            raise SetupError(
                f"the data holds values too large for {np.dtype(dtype)}; rescale them, or use precision=float64"
            ) from None
        return scaled

    def undo(self, scaled: Float[np.ndarray, "rows columns"]) -> Float[np.ndarray, "rows columns"]:
        return scaled * self.spread + self.mean


def _gaps(values: Float[np.ndarray, "rows columns"]) -> tuple[np.ndarray, ...]:
    missing = np.isnan(values)
    return missing.nonzero() if missing.any() else _NOWHERE
