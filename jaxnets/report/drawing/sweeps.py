"""A score against the options that were swept."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, NullLocator

from jaxnets.core import checks
from jaxnets.core.sizes import counted
from jaxnets.report.drawing import canvas
from jaxnets.report.drawing.canvas import COLOURS, INK, MARKERS, add_legend, name_ticks, new_figure
from jaxnets.report.overview import NothingToDrawError, Overview, overview
from jaxnets.run.results import Run

_MOST_LINES, _MOST_MARKED, _MOST_WRITTEN_CELLS, _MOST_VECTOR_POINTS = 6, 24, 64, 500


def sweep(run: Run, option: str | None = None, score: str | None = None) -> Figure:
    """Each setting's mean score against one swept option: as curves for a small grid, else as a scatter.

    By default the option is the one with the most values, and the score is the error that chose the best setting.
    """
    view = overview(run)
    score, options = view.require_score(score, view.choosing_split), _options(view)
    option = checks.choice("option", option or options[0], options)
    figure, axes = new_figure("", option, view.score_name(score))
    mean, low, high = view.estimates(score)
    x, names = _positions(view.options[option])
    others = [name for name in view.options if name != option]
    legend: dict[str, object] = {}
    if lines := [rows for rows in _lines(view, option) if np.isfinite(x[rows]).any()]:
        caption = "Mean over seeds" + ", with its 95% interval." if np.isfinite(high).any() else "Each setting's score."
        for index, rows in enumerate(lines):
            rows = rows[np.argsort(x[rows])]
            if names:
                x[rows] += 0.1 * (index - (len(lines) - 1) / 2)
            line = _curve(axes, x[rows], (mean[rows], low[rows], high[rows]), index, is_joined=not names)
            legend |= {view.setting_name(rows[0], others): line} if len(lines) > 1 else {}
    else:
        caption = "A dot is one setting's mean over seeds. The other options vary too."
        axes.plot(x, mean, "o", color=COLOURS[0], alpha=0.8, markeredgewidth=0, **_size(len(x)))
    legend |= _mark_settings(axes, view, x, mean)
    _frame(axes, x, names, mean)
    add_legend(figure, list(legend.values()), legend)
    figure.set_label(caption + _left_out(np.isnan(mean) | np.isnan(x)))
    return figure


def sweep_map(run: Run, score: str | None = None) -> Figure:
    """The mean score over a grid of two swept options, as a heat map."""
    view = overview(run)
    score, options = view.require_score(score, view.choosing_split), _options(view)
    if not _is_plane(view):
        raise NothingToDrawError("a heat map needs a grid of two options; draw the sweep of each")
    codes, values = zip(*(_levels(view.options[option]) for option in options), strict=True)
    shape = tuple(map(len, values[::-1]))
    cells, mean = np.full(shape, np.nan), view.estimates(score)[0]
    cells[codes[1], codes[0]] = mean
    caption = f"{'Mean over seeds' if len(view.record.seeds) > 1 else 'One seed'}; the best setting is boxed."
    caption += " A grey cell has no score." * bool(np.isnan(cells).any())
    figure, axes = new_figure("", *options, grid=False)
    axes.set_facecolor("#dddddd")
    is_wide = canvas.spans_decades(mean)
    limits = LogNorm() if is_wide else Normalize()
    image = axes.imshow(cells, "viridis_r", limits, aspect="auto", origin="lower", interpolation="none")
    bar = figure.colorbar(image, label=view.score_name(score), aspect=30, format="{x:g}")
    if is_wide:
        bar.ax.yaxis.set_minor_locator(NullLocator())
        bar.locator = LogLocator(subs=(1, 2, 5) if np.nanmax(mean) < 100 * np.nanmin(mean) else (1,), numticks=7)
    is_partial = view.diverged.any(1) | view.dropped
    if cells.size <= _MOST_WRITTEN_CELLS and shape[1] <= 8:
        for column, row, value, star in zip(*codes, mean, is_partial, strict=True):
            if np.isfinite(value):
                style = {"color": "white" if limits(value) > 0.45 else INK, "fontsize": 9 if shape[1] < 7 else 7}
                axes.text(column, row, f"{value:.3g}" + "*" * bool(star), style, ha="center", va="center")
        caption += " * Some members diverged, or it was dropped early." * bool((is_partial & ~np.isnan(mean)).any())
    elif is_partial.any():
        caption += f" In {is_partial.sum():,} cells, members diverged or the setting was dropped early."
    corner = (codes[0][view.best] - 0.5, codes[1][view.best] - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=COLOURS[1], linewidth=2.5, clip_on=False, zorder=3))
    name_ticks(axes.xaxis, values[0], most=10)
    name_ticks(axes.yaxis, values[1], most=12)
    figure.set_label(caption)
    return figure


def options_to_draw(view: Overview) -> list[str]:
    """Each swept option, unless one set of curves or the heat map says it all."""
    options = [name for name in _options(view) if view.options[name].nunique() > 1] if view.has_rivals else []
    if options and _lines(view, options[0]) and view.options[options[0]].notna().all():
        return options[:1]
    return [] if _is_plane(view) else options


def _lines(view: Overview, option: str) -> list[np.ndarray]:
    """The settings that differ in `option` alone, line by line; or nothing, if they make no few lines."""
    others = view.options.drop(columns=option)
    if others.empty:
        return [np.arange(len(others))]
    numbers = others.groupby(list(others), dropna=False, sort=False).ngroup().to_numpy()
    count = numbers.max() + 1
    return (
        [np.flatnonzero(numbers == one) for one in range(count)] if count <= min(_MOST_LINES, len(others) - 1) else []
    )


def _is_plane(view: Overview) -> bool:
    sizes = view.options.nunique(dropna=False)
    return len(sizes) == 2 and sizes.min() > 1 and sizes.prod() < 2 * len(view.summary)


def _options(view: Overview) -> list[str]:
    """Those with the most values first."""
    if not view.is_sweep:
        raise NothingToDrawError("this run has one setting; sweep an option to draw its effect")
    return list(view.options.nunique().sort_values(ascending=False, kind="stable").index)


def _levels(column: pd.Series) -> tuple[np.ndarray, list]:
    """Each setting's place among the option's values, and those values."""
    codes, values = pd.factorize(column, sort=pd.api.types.is_numeric_dtype(column), use_na_sentinel=False)
    return codes, ["none" if pd.isna(value) else value for value in values.tolist()]


def _positions(column: pd.Series) -> tuple[np.ndarray, list]:
    """Numbers stand at their values, unless a zero rules out the logarithmic axis that the rest need."""
    codes, values = _levels(column)
    if pd.api.types.is_numeric_dtype(column):
        x = column.to_numpy(float, copy=True)
        if len(values) > _MOST_MARKED or not ((x == 0).any() and canvas.spans_decades(x[x > 0])):
            return x, []
    return codes.astype(float), values


def _size(points: int) -> dict:
    many = points > _MOST_VECTOR_POINTS
    return {"markersize": 2.5 if many else 5, "rasterized": many}


def _curve(axes: Axes, x: np.ndarray, scores: tuple[np.ndarray, ...], index: int, *, is_joined: bool) -> object:
    (mean, low, high), colour, many = scores, COLOURS[index], len(x) > _MOST_VECTOR_POINTS
    if is_joined:
        axes.fill_between(x, low, high, color=colour, alpha=0.17, linewidth=0, rasterized=many)
    else:
        axes.vlines(x, low, high, colour, rasterized=many)
    marker = MARKERS[index] if len(x) <= _MOST_MARKED or not is_joined else ""
    return axes.plot(x, mean, marker + "-" * is_joined, color=colour, linewidth=1.4, **_size(len(x)))[0]


def _mark_settings(axes: Axes, view: Overview, x: np.ndarray, mean: np.ndarray) -> dict[str, object]:
    """The best, and those whose means must be read with care."""
    handles: dict[str, object] = {}
    for label, which, marker in (("dropped early", view.dropped, "o"), ("some diverged", view.diverged.any(1), "x")):
        if (which := which & np.isfinite(mean)).any():
            style: dict = _size(len(x)) | {"color": INK, "markeredgewidth": 0.8, "markerfacecolor": "white"}
            style["markersize"] *= 1.7 if marker == "x" else 1
            handles[label] = axes.plot(x[which], mean[which], marker, **style)[0]
    ring = axes.plot(x[view.best], mean[view.best], "o", color=INK, markersize=13, markerfacecolor="none")
    return {"best": ring[0], **handles}


def _frame(axes: Axes, x: np.ndarray, names: list, mean: np.ndarray) -> None:
    # A setting with no score still takes its place along the axis.
    axes.update_datalim(np.c_[x, np.full(len(x), np.nanmin(mean))])
    if canvas.spans_decades(mean):
        axes.set_ylim(np.nanmin(mean) / 1.5, np.nanmax(mean) * 1.5)
        canvas.make_logarithmic(axes, "y")
    elif np.nanmin(mean) >= 0 > axes.get_ylim()[0]:
        axes.set_ylim(bottom=-0.04 * axes.get_ylim()[1])
    if names:
        name_ticks(axes.xaxis, names)
        axes.set_xlim(-0.5, len(names) - 0.5)
        return
    if canvas.spans_decades(x):
        canvas.make_logarithmic(axes, "x")
    if len(values := np.unique(x[np.isfinite(x)])) <= 6:
        axes.set_xticks(values, [f"{value:.3g}" if value < 1000 else f"{value:g}" for value in values])


def _left_out(missing: np.ndarray) -> str:
    count = int(missing.sum())
    return f" Not shown: {counted(count, 'setting')} with no score, or without this option." if count else ""
