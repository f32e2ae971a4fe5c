"""Means and intervals over seeds, and the choice of a best setting."""

import numpy as np
import pandas as pd

from jaxnets.analysis.intervals import around, mean_and_margin
from jaxnets.analysis.scores import Columns, Dropped, cut_short, failed_seeds, score_names, seed_scores


def summarise(columns: Columns, settings: int, folds: int = 1, dropped: Dropped = ()) -> pd.DataFrame:
    """A row for each setting. Seeds with a diverged fold are counted in `failed`; the rest make up the scores."""
    failed = failed_seeds(columns, settings, folds)
    table = {
        "members": np.full(settings, failed.shape[1] * folds),
        "seeds": np.full(settings, failed.shape[1]),
        "failed": failed.sum(1),
        "dropped": cut_short(columns, settings, dropped),
        "epochs": mean_and_margin(seed_scores(columns, settings, folds, "epochs"), ~failed)[0],
    }
    for name in score_names(columns):
        table |= around(*mean_and_margin(seed_scores(columns, settings, folds, name), ~failed)).columns(name)
    return pd.DataFrame(table)


def best_setting(summary: pd.DataFrame) -> int:
    return int(ranking(summary)[0])


def ranking(summary: pd.DataFrame) -> np.ndarray:
    """Fewest failures, then lowest validation error, then loss. Without validation data, training decides.

    Failures come first because a mean over the lucky survivors flatters an unstable setting. One that was dropped
    comes after all that were not.
    """
    split = "val" if summary["val_error"].notna().any() else "train"
    order = ["dropped", "failed", f"{split}_error", f"{split}_loss"]
    return summary.sort_values(order, kind="stable").index.to_numpy()
