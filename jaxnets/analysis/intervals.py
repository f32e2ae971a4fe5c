"""Estimates with 95% intervals, in closed form and for all rows at once. Values that are not finite are left out.

Only `scipy.special` is used, because `scipy.stats` takes a second to import.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

ALPHA = 0.05
LEVEL = 1 - ALPHA
TAIL = ALPHA / 2

Scores = Float[np.ndarray, "rows seeds"]
PerRow = Float[np.ndarray, " rows"]


def quietly() -> np.errstate:
    """A row with too few values gives NaN, which is the answer and deserves no warning."""
    return np.errstate(invalid="ignore", divide="ignore", over="ignore")


class Estimate(NamedTuple):
    value: PerRow
    low: PerRow
    high: PerRow

    def columns(self, name: str) -> dict[str, PerRow]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@quietly()
def moments(values: Scores, counted: np.ndarray | None = None) -> tuple[np.ndarray, PerRow, PerRow]:
    """Each row's count, mean and unbiased variance."""
    counted = np.isfinite(values) if counted is None else counted
    count = counted.sum(1)
    centre = values.sum(1, where=counted) / count
    return count, centre, np.square(values - centre[:, None]).sum(1, where=counted) / np.maximum(count - 1, 0)


def t_margin(standard_error: PerRow, freedom: np.ndarray) -> PerRow:
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - TAIL) * standard_error


@quietly()
def mean_and_margin(values: Scores, counted: np.ndarray | None = None) -> tuple[PerRow, PerRow]:
    """Each row's mean, and the half-width of its Student's t interval, which one value leaves undefined."""
    count, centre, variance = moments(values, counted)
    return centre, t_margin(np.sqrt(variance / count), count - 1)


@quietly()
def around(centre: PerRow, margin: PerRow) -> Estimate:
    return Estimate(centre, centre - margin, centre + margin)


def mean(values: Scores, counted: np.ndarray | None = None) -> Estimate:
    return around(*mean_and_margin(values, counted))


@quietly()
def median(values: Scores) -> Estimate:
    """Hettmansperger and Sheather's interval, between order statistics.

    Five values give their range, which covers 93.75%, and fewer give no interval.
    """
    from scipy.special import bdtr

    ordered, count = _ordered(values)
    # The chance that the median is below the value at each place, counted from 0.
    below = bdtr(np.minimum(np.arange(values.shape[1] + 1), count[:, None]), count[:, None], 0.5)
    place = np.maximum((below <= TAIL).sum(1) - 1, 0)
    part = np.maximum((TAIL - _at(below, place)) / (_at(below, place + 1) - _at(below, place)), 0)
    inwards = (count - place - 1) * part / (place + 1 + (count - 2 * place - 2) * part)

    def end(outer: np.ndarray, inner: np.ndarray) -> PerRow:
        return np.where(count >= 5, _at(ordered, outer) + inwards * (_at(ordered, inner) - _at(ordered, outer)), np.nan)

    middle = (_at(ordered, (count - 1) // 2) + _at(ordered, count // 2)) / 2
    return Estimate(middle, end(place, place + 1), end(count - 1 - place, count - 2 - place))


@quietly()
def interquartile_mean(values: Scores) -> Estimate:
    """The mean without the lowest and highest quarters, rounded down, with Yuen's Winsorised t interval."""
    ordered, count = _ordered(values)
    cut = count // 4
    kept = count - 2 * cut
    _, _, variance = moments(np.clip(ordered, _at(ordered, cut)[:, None], _at(ordered, count - 1 - cut)[:, None]))
    error = np.sqrt(variance * (count - 1) / (kept * (kept - 1)))
    # Of four values it keeps two, whose gap says next to nothing of the spread.
    return around(_trimmed_mean(ordered, count, cut), np.where(count == 4, np.nan, t_margin(error, kept - 1)))


@quietly()
def standard_deviation(values: Scores) -> Estimate:
    """Bonett's interval, which allows for heavy tails. Below ten values it is too wide, so the chi-squared one."""
    from scipy.special import chdtri, ndtri

    ordered, count = _ordered(values)
    _, _, variance = moments(ordered)
    cut = np.minimum(count / (2 * np.sqrt(np.maximum(count - 4, 1))), (count - 1) / 2).astype(int)
    standardised = (ordered - _trimmed_mean(ordered, count, cut)[:, None]) / np.sqrt(variance * (count - 1))[:, None]
    kurtosis = count * np.nansum(standardised**4, 1)
    z = ndtri(1 - TAIL)
    stretch = count / (count - z)
    factor = np.exp(z * stretch * np.sqrt(np.maximum(kurtosis - (count - 3) / count, 0) / (count - 1)))
    low = np.where(count >= 10, stretch / factor, (count - 1) / chdtri(count - 1, TAIL))
    high = np.where(count >= 10, stretch * factor, (count - 1) / chdtri(count - 1, 1 - TAIL))
    return Estimate(np.sqrt(variance), np.sqrt(variance * low), np.sqrt(variance * high))


@quietly()
def proportion(share: PerRow, count: np.ndarray | int) -> Estimate:
    """Wilson's interval, which stays within 0 and 1 and has width at both."""
    from scipy.special import ndtri

    prior = ndtri(1 - TAIL) ** 2 / count
    centre, margin = share + prior / 2, np.sqrt(prior * share * (1 - share) + prior**2 / 4)
    return Estimate(
        share, np.clip((centre - margin) / (1 + prior), 0, share), np.clip((centre + margin) / (1 + prior), share, 1)
    )


def _ordered(values: Scores) -> tuple[Scores, np.ndarray]:
    """Rising, with the values left out as NaN at the end; and how many come before those."""
    counted = np.isfinite(values)
    return np.sort(np.where(counted, values, np.nan), 1), counted.sum(1)


def _at(rows: np.ndarray, places: np.ndarray) -> PerRow:
    return rows[np.arange(len(rows)), np.clip(places, 0, rows.shape[1] - 1)]


def _trimmed_mean(ordered: Scores, count: np.ndarray, cut: np.ndarray) -> PerRow:
    places = np.arange(ordered.shape[1])
    return moments(ordered, (places >= cut[:, None]) & (places < (count - cut)[:, None]))[1]
