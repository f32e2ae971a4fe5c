"""How much of a score's spread comes from each source of chance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxnets.analysis import intervals
from jaxnets.analysis.scores import Columns, Dropped, choose_score, cut_short, seed_scores
from jaxnets.core.errors import SetupError

USUAL_SOURCES = ("init", "order", "dropout")


def sources_of(setting: Mapping[str, Any]) -> tuple[str, ...]:
    """What differs between a setting's seeds."""
    return tuple(setting["vary"].split("+")) if "vary" in setting else USUAL_SOURCES


def variance_by_source(
    columns: Columns,
    settings: Sequence[Mapping[str, Any]],
    folds: int = 1,
    score: str | None = None,
    *,
    dropped: Dropped = (),
) -> pd.DataFrame:
    """A row for each setting of a run that sweeps `vary`. Settings that differ only in it share a `group`.

    `share` is a lone source's part of the sum of the lone sources' variances. Sources interact, so that sum is not
    the variance of all together: `of_all` divides by that instead, where the group has a setting that varies them all.
    """
    sources = [sources_of(setting) for setting in settings]
    if len(set(sources)) < 2:
        raise SetupError("this run does not sweep vary; train with --vary=init,order,dropout,split,all")
    score = choose_score(columns, score)
    values = seed_scores(columns, len(settings), folds, score)
    numbers: dict[frozenset[Any], int] = {}
    others = (frozenset(item for item in setting.items() if item[0] != "vary") for setting in settings)
    group = np.array([numbers.setdefault(options, len(numbers)) for options in others])
    varied: dict[int, set[str]] = {}
    for number, own in zip(group.tolist(), sources, strict=True):
        varied.setdefault(number, set()).update(own)
    is_lone = np.array([len(own) == 1 for own in sources])
    is_all = np.array([set(own) == varied[number] for number, own in zip(group.tolist(), sources, strict=True)])

    spread, stopped = intervals.standard_deviation(values), cut_short(columns, len(settings), dropped)
    # An unknown variance leaves its group's shares unknown, since leaving it out would swell the others.
    variance = np.where(stopped, np.nan, np.square(spread.value))

    def part_of(chosen: np.ndarray) -> np.ndarray:
        total = np.bincount(group, np.where(chosen, variance, 0))[group]
        return variance / np.where(total > 0, total, np.nan)

    return pd.DataFrame(
        {
            "group": group,
            "source": ["+".join(own) for own in sources],
            "score": score,
            "seeds": values.shape[1],
            "failed": (~np.isfinite(values)).sum(1),
            "dropped": stopped,
            "mean": intervals.mean(values).value,
            **spread.columns("std"),
            "share": np.where(is_lone & (np.bincount(group, is_lone)[group] > 1), part_of(is_lone), np.nan),
            "of_all": part_of(is_all),
        }
    )
