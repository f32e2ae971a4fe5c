"""Where the best setting's ensemble goes wrong."""

import numpy as np
from matplotlib.figure import Figure

from jaxnets.analysis.text import SPLIT_NAMES
from jaxnets.core.sizes import counted
from jaxnets.report.drawing.canvas import COLOURS, INK, add_legend, literal, name_ticks, new_figure
from jaxnets.report.overview import NothingToDrawError, Overview, overview
from jaxnets.run.results import Run

_LARGEST_MATRIX, _MOST_BARS = 20, 12
_MOST_VECTOR_POINTS = 500


def confusion(run: Run) -> Figure:
    """The confusion matrix; of more than 20 classes, the commonest confusions; of several labels, each's mistakes."""
    view = overview(run)
    if view.is_regression:
        raise NothingToDrawError("a regression has no confusion matrix; draw its residuals")
    truth, predicted, subject = _answers(view)
    truth, predicted = truth.astype(np.int64), predicted.astype(np.int64)
    if truth.shape[1] > 1:
        return _label_mistakes(truth, predicted, view.target_names, subject)
    classes = run.record.coding.targets.classes
    pairs, counts = np.unique(truth[:, 0] * len(classes) + predicted[:, 0], return_counts=True)
    rows, columns = np.divmod(pairs, len(classes))
    caption = f"{subject}: {counts[rows != columns].sum():,} wrong."
    if len(classes) > _LARGEST_MATRIX:
        wrong = np.flatnonzero(rows != columns)
        if not len(wrong):
            raise NothingToDrawError("the ensemble makes no mistake, so there are no confusions to list")
        wrong = wrong[np.argsort(-counts[wrong], kind="stable")[:_MOST_BARS]]
        names = [f"{literal(classes[rows[one]], 14)} \u2192 {literal(classes[columns[one]], 14)}" for one in wrong]
        caption += f" Of {len(classes):,} classes, these are the commonest confusions."
        figure, axes = new_figure(caption, "count", "true \u2192 predicted", grid=False)
        axes.bar_label(axes.barh(range(len(wrong)), counts[wrong], color=COLOURS[0], tick_label=names), padding=2)
        axes.invert_yaxis()
        axes.locator_params("x", integer=True)
        return figure
    matrix = np.zeros((len(classes), len(classes)), int)
    matrix[rows, columns] = counts
    shares = 100 * matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    figure, axes = new_figure(f"{caption} Cells give counts.", "predicted class", "true class", height=4, grid=False)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    figure.colorbar(image, label="share of the true class (%)", aspect=30)
    size = min(10, 330 / len(classes) / max(2, len(str(counts.max()))))
    for row, column, count in zip(rows, columns, counts, strict=True):
        colour = "white" if shares[row, column] > 55 else INK
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=size, in_layout=False)
    name_ticks(axes.xaxis, classes)
    name_ticks(axes.yaxis, classes)
    return figure


def predictions(run: Run, output: int = 0) -> Figure:
    """A regression's predictions against the true values, for target number `output`."""
    truth, predicted, name, subject = _values(run, output)
    caption = f"{subject}. Perfect predictions would lie on the line."
    figure, axes = new_figure(caption, f"true {name}", f"predicted {name}")
    axes.plot(truth, predicted, **_dots(len(truth)))
    axes.axline((truth.mean(), truth.mean()), slope=1, color=INK, linewidth=1)
    return figure


def residuals(run: Run, output: int = 0) -> Figure:
    """A regression's residuals against its predictions, for target number `output`."""
    truth, predicted, name, subject = _values(run, output)
    caption = f"{subject}. A trend or a funnel in the residuals is something that the model has missed."
    figure, axes = new_figure(caption, f"predicted {name}", "true minus predicted")
    axes.plot(predicted, truth - predicted, **_dots(len(truth)))
    axes.axhline(0, color=INK, linewidth=1)
    return figure


def _answers(view: Overview) -> tuple[np.ndarray, np.ndarray, str]:
    """The truth and the predictions, where there is one; and what they are, in words."""
    found = view.require_assessment()
    answered = ~np.isnan(found.predictions.astype(float)).any(1)
    if not answered.any():
        raise NothingToDrawError("every member diverged, so there are no predictions; lower lr")
    noun = "step" if view.record.coding.targets.task.per_step else "example"
    subject = f"The ensemble on {counted(int(answered.sum()), f'{SPLIT_NAMES[found.split]} {noun}')}"
    return found.targets[answered], found.predictions[answered], subject


def _values(run: Run, output: int) -> tuple[np.ndarray, np.ndarray, str, str]:
    view = overview(run)
    if not view.is_regression:
        raise NothingToDrawError("classes have no residuals; draw their confusion")
    name = view.target_name(output)
    truth, predicted, subject = _answers(view)
    return truth[:, output], predicted[:, output], name, subject


def _dots(count: int) -> dict:
    """Many points become pixels, so that all are shown and the file stays small."""
    many = count > _MOST_VECTOR_POINTS
    style = {"markersize": 2.5 if many else 4.5, "alpha": 0.35 if many else 0.65, "rasterized": many}
    return {"linestyle": "", "marker": "o", "markeredgewidth": 0, "color": COLOURS[0], **style}


def _label_mistakes(truth: np.ndarray, predicted: np.ndarray, names: list[str], subject: str) -> Figure:
    missed, false = (truth > predicted).sum(0), (truth < predicted).sum(0)
    worst = np.argsort(-(missed + false), kind="stable")[:_MOST_BARS]
    which = "each label" if len(worst) == len(names) else f"the worst {len(worst)} of {len(names):,} labels"
    figure, axes = new_figure(f"{subject}: the mistakes in {which}.", "count", "label", grid=False)
    places = range(len(worst))
    bars = [
        axes.barh(places, missed[worst], color=COLOURS[0]),
        axes.barh(places, false[worst], left=missed[worst], color=COLOURS[4]),
    ]
    name_ticks(axes.yaxis, [names[label] for label in worst])
    axes.invert_yaxis()
    axes.locator_params("x", integer=True)
    add_legend(figure, bars, ["missed yes", "false yes"])
    return figure
