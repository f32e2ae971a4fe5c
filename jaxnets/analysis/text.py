"""Numbers and tables as plain text."""

import math
from collections.abc import Collection, Iterable

from jaxnets.analysis.variance import USUAL_SOURCES

SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}
_SOURCE_NAMES = {"init": "initial weights", "order": "data order", "dropout": "dropout", "split": "the split"}


def aligned(columns: dict[str, list[str]], left: Collection[str] = ()) -> list[str]:
    """A line of titles and one for each row, with the columns set to the right unless they are named in `left`."""
    padded = []
    for title, cells in columns.items():
        width = max(map(len, [title, *cells]))
        padded.append([cell.ljust(width) if title in left else cell.rjust(width) for cell in [title, *cells]])
    return ["  ".join(line) for line in zip(*padded, strict=True)]


def number(value: float, *, percent: bool) -> str:
    if math.isnan(value):
        return "-"
    if not percent:
        return f"{value:#.4g}"
    # What is not zero must not read as zero.
    return f"{100 * value:.1g}" if 0 < abs(value) < 5e-5 else f"{100 * value:.2f}"


def interval(value: float, low: float, high: float, *, percent: bool) -> str:
    shown = [number(one, percent=percent) for one in (value, low, high)]
    return shown[0] if math.isnan(high) else "{} [{}, {}]".format(*shown)


def score_name(score: str, *, percent: bool) -> str:
    """As "validation loss". An error that is no percentage is an RMSE."""
    split, _, measure = score.partition("_")
    return f"{SPLIT_NAMES[split]} {'RMSE' if measure == 'error' and not percent else measure}"


def what_intervals_cover(varied: Iterable[Iterable[str]] = (USUAL_SOURCES,), folds: int = 1) -> str:
    """A sentence, given the sources that differ between the seeds of each setting."""
    kinds = {tuple(sources) for sources in varied}
    if len(kinds) > 1:
        return "Intervals cover seed noise in the sources that each setting varies, on these examples, not new ones."
    (sources,) = kinds
    names = ", ".join(_SOURCE_NAMES.get(source, source) for source in sources)
    if "split" in sources:
        where = "over ways to divide these same examples"
    else:
        where = f"in the mean over {folds} fixed folds" if folds > 1 else "on one fixed split"
    return f"Intervals cover seed noise ({names}) {where}, not the noise of new examples."
