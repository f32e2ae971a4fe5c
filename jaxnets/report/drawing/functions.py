"""The function that the best setting learnt, where it has one input or two."""

import dataclasses

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from jaxnets.core.results import Assessment
from jaxnets.core.sizes import counted
from jaxnets.data.sequences import Padded
from jaxnets.report.drawing.canvas import COLOURS, INK, MARKERS, add_legend, literal, new_figure
from jaxnets.report.overview import NothingToDrawError, Overview, overview
from jaxnets.run.results import Run

_SIDE, _CURVE_POINTS = 128, 256
_MOST_MEMBERS, _MOST_BOUNDARIES = 64, 10


def decision_regions(run: Run) -> Figure:
    """The class that the ensemble gives to each point of a plane of two inputs, with the training examples."""
    view = overview(run)
    sample = _sample(view, inputs=2, applies=not view.is_regression)
    classes = _classes(view, sample)
    (across, up), outputs, subject = _on_grid(run, sample, _SIDE)
    caption = (
        f"Decision regions of the ensemble of {subject}, with {counted(len(sample.sample_x), 'training example')}."
    )
    figure, axes = new_figure(caption, *view.input_names, height=3.9, grid=False)
    shares = _each_class(outputs.mean(0))
    colours = ListedColormap(COLOURS[: len(classes)])
    extent = (across[0], across[-1], up[0], up[-1])
    limits = Normalize(-0.5, len(classes) - 0.5)
    axes.imshow(shares.argmax(-1), colours, limits, alpha=0.2, aspect="auto", origin="lower", extent=extent)
    if len(classes) == 2 and len(outputs) > 1:
        shown = outputs[:_MOST_BOUNDARIES, ..., 0]
        for own in shown[(shown.min((1, 2)) < 0.5) & (shown.max((1, 2)) > 0.5)]:
            axes.contour(across, up, own, [0.5], colors=INK, linewidths=0.6, alpha=0.5)
        figure.set_label(f"{caption} Thin lines are the boundaries of the first {len(shown)} members.")
    elif len(classes) > 2:
        for one in np.unique(winners := shares.argmax(-1)):
            lead = shares[..., one] - np.delete(shares, one, -1).max(-1)
            if (winners != one).any():
                axes.contour(across, up, lead, [0], colors="white", linewidths=1.2)
    (x, y), labels = sample.sample_x.T, sample.sample_y[:, 0]
    handles = [_examples(axes, x[labels == one], y[labels == one], one, len(x)) for one in range(len(classes))]
    add_legend(figure, handles, classes)
    return figure


def fitted_curve(run: Run, output: int = 0) -> Figure:
    """The ensemble's output along its one input: target number `output`, or each class's."""
    view = overview(run)
    sample = _sample(view, inputs=1, applies=True)
    name = view.target_name(output) if view.is_regression else "output for the class"
    classes = () if view.is_regression else _classes(view, sample)
    (across,), outputs, subject = _on_grid(run, sample, _CURVE_POINTS)
    x, y = sample.sample_x[:, 0], sample.sample_y
    caption = f"The mean of {subject}, with {counted(len(x), 'training example')}."
    caption += " A band holds the middle 80% of members, not of new examples." * (len(outputs) > 1)
    figure, axes = new_figure(caption, view.input_names[0], name)
    curves, handles = _each_class(outputs) if classes else outputs[..., [output]], []
    for index, members in enumerate(np.moveaxis(curves, -1, 0)):
        colour = COLOURS[index if classes else 1]
        axes.fill_between(across, *np.quantile(members, (0.1, 0.9), axis=0), color=colour, alpha=0.25, linewidth=0)
        axes.plot(across, members.mean(0), color=colour, zorder=3)
        if classes:
            own = x[y[:, 0] == index]
            handles.append(_examples(axes, own, np.full(len(own), -0.05 * (index + 1)), index, len(x)))
    if classes:
        add_legend(figure, handles, classes)
    else:
        _examples(axes, x, y[:, output], 0, len(x))
    return figure


def fitted_surface(run: Run, output: int = 0) -> Figure:
    """The ensemble's prediction of target number `output` over a plane of two inputs."""
    view = overview(run)
    sample, name = _sample(view, inputs=2, applies=view.is_regression), view.target_name(output)
    (across, up), outputs, subject = _on_grid(run, sample, _SIDE)
    surface, truth = outputs.mean(0)[..., output], sample.sample_y[:, output]
    caption = f"The mean of {subject}. Dots are {counted(len(truth), 'training example')}, on the same scale."
    figure, axes = new_figure(caption, *view.input_names, height=3.9, grid=False)
    limits = Normalize(min(surface.min(), truth.min()), max(surface.max(), truth.max()))
    extent = (across[0], across[-1], up[0], up[-1])
    image = axes.imshow(surface, "viridis", limits, aspect="auto", origin="lower", extent=extent)
    x, y = sample.sample_x.T
    axes.scatter(x, y, 14, truth, cmap="viridis", norm=limits, edgecolors="white", linewidths=0.4, rasterized=True)
    figure.colorbar(image, label=literal(name), aspect=30)
    return figure


def _sample(view: Overview, *, inputs: int, applies: bool) -> Assessment:
    coding = view.record.coding
    if not applies or coding.sequences or coding.input_shape != (inputs,):
        raise NothingToDrawError(
            "this figure does not suit the run: fitted_curve needs one input, decision_regions two inputs and "
            "classes, and fitted_surface two inputs and a regression"
        )
    found = view.require_assessment()
    is_whole = np.isfinite(found.sample_x).all(1)
    if not is_whole.any():
        raise NothingToDrawError("no training example has all its inputs, so none can be drawn")
    return dataclasses.replace(found, sample_x=found.sample_x[is_whole], sample_y=found.sample_y[is_whole])


def _classes(view: Overview, sample: Assessment) -> tuple:
    classes = view.record.coding.targets.classes
    if sample.sample_y.shape[1] > 1 or len(classes) > len(COLOURS):
        raise NothingToDrawError(f"colours can show one label of up to {len(COLOURS)} classes; draw the confusion")
    return classes


def _on_grid(
    run: Run, sample: Assessment, side: int
) -> tuple[list[np.ndarray], Float[np.ndarray, "members *grid outputs"], str]:
    """The ticks of a grid around the examples, the members' outputs on it, and who those members are."""
    low, high = sample.sample_x.min(0), sample.sample_x.max(0)
    margin = np.where(high > low, 0.1 * (high - low), 1)
    ticks = list(np.linspace(low - margin, high + margin, side).T)
    grid = np.stack(np.meshgrid(*ticks), -1)
    ensemble = run.best()
    places = ensemble.healthy[:_MOST_MEMBERS]
    outputs = ensemble.at(places).outputs(Padded(grid.reshape(-1, len(ticks)), None))
    subject = counted(len(places), "member")
    subject = f"the first {subject}" if len(places) < len(ensemble.healthy) else subject
    return ticks, outputs.reshape(len(places), *grid.shape[:-1], -1), subject


def _each_class(outputs: np.ndarray) -> np.ndarray:
    return np.concatenate([1 - outputs, outputs], -1) if outputs.shape[-1] == 1 else outputs


def _examples(axes: Axes, x: np.ndarray, y: np.ndarray, index: int, total: int) -> object:
    style = {"markersize": 8 if total < 30 else 4, "markeredgecolor": "white", "markeredgewidth": 0.4}
    return axes.plot(x, y, MARKERS[index], color=COLOURS[index], **style)[0]  # type: ignore[arg-type]
