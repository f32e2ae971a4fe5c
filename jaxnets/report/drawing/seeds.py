"""How scores differ from seed to seed, and why."""

import textwrap

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxnets.analysis.scores import seed_scores
from jaxnets.analysis.text import SPLIT_NAMES
from jaxnets.core.sizes import counted
from jaxnets.report.drawing import canvas
from jaxnets.report.drawing.canvas import COLOURS, INK, add_legend, literal, new_figure
from jaxnets.report.overview import NothingToDrawError, Overview, overview
from jaxnets.run.results import Run

_MOST_SETTINGS, _MOST_DOTS, _BINS = 8, 50, 40
_LOGARITHMIC_RATIO = 30


def seed_distribution(run: Run, score: str | None = None) -> Figure:
    """Each seed's score at the eight best settings. By default it is the error on the most held-out split."""
    view = overview(run)
    score, record = view.require_score(score, view.judging_split), view.record
    if len(record.seeds) == 1:
        raise NothingToDrawError("one seed has no distribution; train more seeds")
    shown = view.ranking[:_MOST_SETTINGS]
    values = seed_scores(record.results.columns, len(record.settings), record.folds, score)[shown] * view.scale(score)
    rows = [np.sort(row[np.isfinite(row)]) for row in values]
    if not len(known := np.concatenate(rows)):
        raise NothingToDrawError(f"no seed of the best settings has a {score}; choose another score")
    side = "setting" if view.is_sweep else "seeds"
    figure, axes = new_figure("", view.score_name(score), side, height=max(3, 1 + 0.62 * len(shown)), grid=False)
    is_wide, are_dots = 0 < _LOGARITHMIC_RATIO * known.min() < known.max(), len(record.seeds) <= _MOST_DOTS
    edges = _edges(known, is_wide)
    tallest = max(4, *(int(np.histogram(row, edges)[0].max()) for row in rows))
    # In a sweep each setting has a unit of height, which also holds its mean and its name.
    step, below = (0.45 / tallest, 0.1) if view.is_sweep else (1, 0.06 * tallest)
    for place, (number, row) in enumerate(zip(shown, rows, strict=True)):
        seeds = (_dots if are_dots else _bars)(axes, row, edges, -place, step)
        mean, *ends = view.estimates(score)[:, number]
        axes.plot(ends, [-place - below] * 2, color=COLOURS[1], linewidth=2)
        (centre,) = axes.plot(mean, -place - below, "D-", color=COLOURS[1], markersize=5, linewidth=2)
        if view.is_sweep:
            _name_row(axes, view, number, -place)
    if view.is_sweep:
        axes.set(yticks=[], ylim=(0.75 - len(shown), 0.8))
    else:
        axes.set_ylim(-2.5 * below, 1.08 * tallest)
        axes.locator_params("y", integer=True)
    if is_wide:
        axes.set_xlim(edges[0] / 1.2, edges[-1] * 1.2)
        canvas.make_logarithmic(axes, "x")
    elif known.min() >= 0 > axes.get_xlim()[0]:
        axes.set_xlim(left=-0.04 * axes.get_xlim()[1])
    add_legend(figure, [seeds, centre], ["a seed" if are_dots else "seeds", "mean and 95% interval"])
    figure.set_label(_caption(view, len(shown), values.size - len(known)))
    return figure


def variance_sources(run: Run, score: str | None = None) -> Figure:
    """How far seeds differ when each source of chance varies, in a run that sweeps `vary`."""
    view = overview(run)
    score = view.require_score(score, view.judging_split)
    if "vary" not in view.record.swept or len(view.record.seeds) == 1:
        raise NothingToDrawError("this needs several seeds and a sweep of vary; train with vary=init,order,split")
    table = view.variance(score)
    table = table[table["group"] == table["group"][view.best]]
    spread, low, high = (table[f"std{end}"].to_numpy() * view.scale(score) for end in ("", "_low", "_high"))
    caption = "The spread over seeds when only these sources of chance vary, with its 95% interval."
    if table["share"].notna().any():
        caption += " A percentage is that source's share of the variances of the lone sources, which may interact."
    if others := [name for name in view.options if name != "vary"]:
        caption += f" This is at {view.setting_name(view.best, others)}."
    x = f"standard deviation of {view.score_name(score)}"
    figure, axes = new_figure(caption, x, "what varies", height=max(2.6, 1 + 0.45 * len(table)), grid=False)
    names = [
        textwrap.fill(source.replace("+", " + "), 16) + f" ({share:.0%})" * bool(np.isfinite(share))
        for source, share in zip(table["source"], table["share"], strict=True)
    ]
    axes.barh(range(len(table)), np.nan_to_num(spread), 0.6, color=COLOURS[5], tick_label=names)
    axes.hlines(range(len(table)), low, high, INK)
    axes.invert_yaxis()
    return figure


def _dots(axes: Axes, ordered: np.ndarray, edges: np.ndarray, floor: float, step: float) -> Artist:
    """Each at its own value, piled on those of its bin."""
    bins = np.digitize(ordered, edges)
    heights = floor + step * (1 + np.arange(len(bins)) - np.searchsorted(bins, bins))
    return axes.plot(ordered, heights, "o", color=COLOURS[0], markersize=5, alpha=0.8, markeredgewidth=0)[0]


def _bars(axes: Axes, values: np.ndarray, edges: np.ndarray, floor: float, step: float) -> Artist:
    heights = floor + step * np.histogram(values, edges)[0]
    return axes.stairs(heights, edges, baseline=floor, fill=True, color=COLOURS[0])


def _name_row(axes: Axes, view: Overview, number: int, floor: float) -> None:
    failed = int(view.summary["failed"][number])
    remarks = f" ({failed:,} failed)" * bool(failed) + " (dropped)" * bool(view.dropped[number])
    name = literal(view.setting_name(number), 66 - len(remarks)) + remarks
    axes.text(0.01, floor + 0.53, name, transform=axes.get_yaxis_transform(), size=8.5, color=INK, in_layout=False)
    axes.axhline(floor - 0.25, color="#cccccc", linewidth=0.7)


def _edges(values: np.ndarray, is_wide: bool) -> np.ndarray:
    """Errors on a few examples take a few evenly spaced values, which bins of another width would alias."""
    if is_wide:
        return np.geomspace(values.min() * 0.999, values.max() * 1.001, _BINS)
    levels = np.unique(values)
    span = np.ptp(levels) or abs(levels[0]) / 10 or 1
    gap = max(np.diff(levels).min(initial=span), span / 1000)
    steps = span / gap / _BINS
    width = gap * np.ceil(steps) if steps > 1 else gap / np.floor(1 / steps)
    return levels[0] - min(gap, width) / 2 + width * np.arange((np.ptp(levels) + min(gap, width) / 2) // width + 2)


def _caption(view: Overview, settings: int, failed: int) -> str:
    caption = f"The scores of {counted(len(view.record.seeds), 'seed')}"
    caption += f", each the mean of its {view.record.folds} folds" * (view.record.folds > 1) + "."
    if view.is_sweep:
        chooser = SPLIT_NAMES[view.choosing_split]
        return f"{caption} {view.some_settings(settings)}, as ranked on {chooser} data."
    return caption + f" Not shown: {failed:,} that failed." * bool(failed)
