"""Learning curves."""

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxnets.core.sizes import counted
from jaxnets.report.drawing import canvas
from jaxnets.report.drawing.canvas import COLOURS, MARKERS, add_legend, new_figure
from jaxnets.report.overview import NothingToDrawError, Overview, overview
from jaxnets.run.results import Run

_QUANTILES = (0.1, 0.5, 0.9)
_MOST_SETTINGS, _MOST_POINTS = 5, 300
# Stands for a member that has diverged. Interpolating with infinity would give NaN.
_WORST = 1e300


def learning_curves(run: Run) -> Figure:
    """The best setting's training and validation loss, epoch by epoch."""
    view, names = overview(run), {"train_loss": "training", "val_loss": "validation"}
    lines = {label: (view.featured, curve) for curve, label in names.items() if curve in run.record.results.curves}
    subject = f"Loss at {view.setting_name(view.featured)}" if view.is_sweep else "Loss"
    return _draw(view, lines, subject, "loss")


def setting_curves(run: Run) -> Figure:
    """The validation error of the five best settings, or without validation data their training loss."""
    view = overview(run)
    curve = "val_error" if "val_error" in run.record.results.curves else "train_loss"
    if curve == "train_loss" and not view.is_sweep:
        raise NothingToDrawError("this run has one setting and no validation data; draw its learning_curves")
    shown = view.ranking[:_MOST_SETTINGS]
    # A setting that blew up would squash the others flat.
    shown = [number for number in shown if not view.diverged[number].all()] or shown
    lines = {view.setting_name(number): (number, curve) for number in shown}
    return _draw(
        view, lines, view.some_settings(len(shown)) if view.is_sweep else "Validation error", view.score_name(curve)
    )


def _draw(view: Overview, lines: dict[str, tuple[int, str]], subject: str, quantity: str) -> Figure:
    figure, axes = new_figure("", "epoch", quantity)
    handles, bands = [], []
    for index, (number, curve) in enumerate(lines.values()):
        epochs, band, running = _band(view, number, curve)
        bands.append(band)
        handles.append(_plot(axes, epochs, band, running, index))
    _frame(axes, np.concatenate(bands, 1))
    if all(lines):
        add_legend(figure, handles, lines)
    figure.set_label(_caption(view, subject, [number for number, _ in lines.values()]))
    return figure


def _band(view: Overview, number: int, curve: str) -> tuple[np.ndarray, Float[np.ndarray, "3 points"], np.ndarray]:
    """The epochs, the quantiles over all members, and the share that is still training.

    Taken over those still training alone, a late quantile would describe whichever members happen to last.
    """
    results = view.record.results
    marks, ran = results.recorded_epochs, view.by_setting(results.columns["epochs"])[number]
    last = np.minimum(np.searchsorted(marks, ran), len(marks) - 1)
    points = np.arange(last.max() + 1)
    if len(points) > _MOST_POINTS:
        points = np.unique(np.geomspace(1, len(points), _MOST_POINTS).round().astype(int)) - 1
    values = view.by_setting(results.curves[curve])[number]
    held = np.take_along_axis(values, np.minimum(points, last[:, None]), 1) * np.float64(view.scale(curve))
    has_diverged = view.diverged[number][:, None] & (points >= last[:, None])
    band = np.quantile(np.where(has_diverged | ~np.isfinite(held), _WORST, held), _QUANTILES, axis=0)
    band[band > np.finfo(np.float32).max] = np.inf
    epochs = np.minimum(marks[points], ran.max())
    return epochs, band, (ran[:, None] >= epochs).mean(0)


def _plot(axes: Axes, epochs: np.ndarray, band: np.ndarray, running: np.ndarray, index: int) -> Line2D:
    (low, median, high), colour = band, COLOURS[index]
    # A band that holds diverged members runs off the top.
    ceiling = 1e3 * band[np.isfinite(band)].max(initial=1)
    axes.fill_between(epochs, low, np.minimum(high, ceiling), color=colour, alpha=0.17, linewidth=0)
    axes.plot(epochs, median, color=colour, linestyle=":", linewidth=1.5)
    most = running >= 0.5
    marks: dict = {"marker": MARKERS[index], "markersize": 4, "markevery": max(1, int(most.sum()) // 5)}
    return axes.plot(epochs[most], median[most], color=colour, linewidth=1.6, **marks)[0]


def _frame(axes: Axes, bands: Float[np.ndarray, "3 points"]) -> None:
    known, medians = bands[np.isfinite(bands)], bands[1, np.isfinite(bands[1])]
    if not len(known):
        raise NothingToDrawError("the members diverged in their first epoch, so there is no curve; lower lr")
    low, high = known.min(), min(known.max(), 10 * medians.max(initial=0) or np.inf)
    if canvas.spans_decades(np.array([low, high])):
        axes.set_ylim(low / 1.2, high * 1.2)
        canvas.make_logarithmic(axes, "y")
        axes.set_ylabel(f"{axes.get_ylabel()}, log scale")
    else:
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 1
        axes.set_ylim(low - margin, high + margin)
    if axes.dataLim.x1 > 2000:
        canvas.make_logarithmic(axes, "x")
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)


def _caption(view: Overview, subject: str, numbers: list[int]) -> str:
    ran = view.by_setting(view.record.results.columns["epochs"])[numbers]
    if ran.shape[1] == 1:
        return f"{subject}, for the one seed."
    caption = f"{subject}. A line is the median of {counted(ran.shape[1], 'member')}, and a band their middle 80%."
    if np.ptp(ran, axis=1).any():
        caption += " One that has stopped keeps its last value, and the line is dotted once most have."
    if view.diverged[numbers].any():
        caption += " One that has diverged counts as the worst from then on."
    return caption
