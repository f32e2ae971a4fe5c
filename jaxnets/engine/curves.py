"""Which epochs the learning curves record."""

import numpy as np
from jaxtyping import Float, Int

CURVES = ("train_loss", "val_loss", "val_error")

_MOST_DENSE, _LEAST_DENSE = 512, 2
_POINTS_IN_A_RUN = 4_000_000
_USUAL_POINTS, _SPARE_POINTS = 256, 2**21


def recorded_epochs(epochs: int, members: int) -> Int[np.ndarray, " points"]:
    """Every epoch at first; then the gap doubles whenever the epoch does, so an early stop keeps its detail.

    The dense start is shortened until the whole population's curves fit a fixed number of points.
    """
    dense = _MOST_DENSE
    while True:
        marks, gap = list(range(1, min(dense, epochs))), 2
        while (start := dense * gap // 2) < epochs:
            marks += range(start, min(2 * start, epochs), gap)
            gap *= 2
        if dense == _LEAST_DENSE or (len(marks) + 1) * members <= _POINTS_IN_A_RUN:
            return np.array([*marks, epochs], np.int32)
        dense //= 2


def padded(marks: Int[np.ndarray, " points"], members: int) -> Int[np.ndarray, " more"]:
    """To a round length, so that most changes of `epochs` find their programs compiled."""
    least = _USUAL_POINTS if _USUAL_POINTS * members <= _SPARE_POINTS else 1
    return np.pad(marks, (0, max(least, 1 << (len(marks) - 1).bit_length()) - len(marks)), "edge")


def at_other_epochs(
    curve: Float[np.ndarray, "members points"],
    marks: Int[np.ndarray, " points"],
    ran: Int[np.ndarray, " members"],
    others: Int[np.ndarray, " others"],
) -> Float[np.ndarray, "members others"]:
    """As a run with more members or epochs would have recorded it. Up to `ran`, its epochs are all among `marks`."""
    points = np.searchsorted(marks, np.minimum(others, ran[:, None]))
    is_recorded = np.pad(others[:-1], (1, 0)) < ran[:, None]
    return np.where(is_recorded, np.take_along_axis(curve, points, 1), np.nan)
