"""What a convolutional network sees. Pictures are channels-last, and `mosaic` lays any of them out as one image."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, Shaped

from jaxnets.core import checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Task
from jaxnets.core.model import Inputs, Lengths, Weights
from jaxnets.data import Dataset
from jaxnets.models.convolutional import Convolutional
from jaxnets.models.feedforward import FeedForward
from jaxnets.models.stages import Convolution
from jaxnets.probes.signals import read_layers
from jaxnets.run.ensemble import Ensemble, require_ensemble

if TYPE_CHECKING:
    from PIL.Image import Image


class Patches(NamedTuple):
    """Strongest first, and each from another image. Beyond its image, a patch is NaN."""

    patches: Float[np.ndarray, "members count height width channels"]
    activations: Float[np.ndarray, "members count"]
    #: The row of `x` that each comes from.
    examples: Int[np.ndarray, "members count"]


class Mistakes(NamedTuple):
    """`table` has each one's `row` in the split, its `label`, the `prediction`, and the share of members `wrong`."""

    images: Shaped[np.ndarray, "mistakes *features"]
    table: pd.DataFrame


def filters(ensemble: Ensemble) -> Float[np.ndarray, "members filters height width channels"]:
    """The first layer's kernels; or, of an `mlp` or a linear model on images, each unit's weights as an image."""
    model, shape = require_ensemble(ensemble).model, ensemble.coding.input_shape
    if isinstance(model, FeedForward) and len(shape) in (2, 3):
        weight = ensemble.params["layer0"]["weight"]
        return weight.reshape(*weight.shape[:2], *shape[:2], -1)
    name, stage, (channels, *_) = _convolutional(ensemble).placed[0]
    if not isinstance(stage, Convolution):
        raise SetupError("the first stage of this network is no convolution, so it has no filters")
    return np.asarray(jax.vmap(lambda weight: stage.kernel(weight, channels))(ensemble.params[name]["weight"]))


def feature_maps(ensemble: Ensemble, x: Any, layer: str) -> Float[np.ndarray, "members examples maps height width"]:
    """One layer's activations, by its name in `summary`."""
    name = checks.choice("layer", layer, [name.lower() for name in _fields(_convolutional(ensemble))])
    (maps,) = read_layers(ensemble, x, _OfLayer(name)).values()
    return np.moveaxis(maps, -1, 2)


def top_patches(ensemble: Ensemble, x: Any, layer: str, unit: int, count: int = 9) -> Patches:
    """For each member, the parts of the images `x` that most excite map or unit number `unit` of a layer.

    They are NaN for a unit that answers every image alike.
    """
    model, inputs = _convolutional(ensemble), ensemble.inputs(x)
    fields = {name.lower(): field for name, field in _fields(model, dense=True).items()}
    name, count = checks.choice("layer", layer, fields), min(checks.count("count", count), len(inputs.x))
    field = fields[name]
    if checks.count("unit", unit, least=0) >= field.units:
        raise SetupError(f"{layer} has no unit {unit}; give one below {field.units}")
    peaks = read_layers(ensemble, inputs, _OfLayer(name, only_peaks=True), unit)
    examples = np.argsort(-peaks["height"], 1, kind="stable")[:, :count]
    image_size = np.array(inputs.x.shape[1:3])
    frame = np.array(model.frame((image_size[0], image_size[1])))
    # Padding and cropping about the centre both round the margin towards zero.
    corner = field.corner - np.trunc((frame - image_size) / 2).astype(int)
    patches = np.full((*examples.shape, *field.size, int(np.prod(inputs.x.shape[3:]))), np.nan)
    for member in ensemble.healthy:
        if len(inputs.x) > 1 and not np.ptp(peaks["height"][member]):
            continue  # A dead unit prefers no image, so its patches stay NaN.
        for rank, (example, image) in enumerate(zip(examples[member], inputs.x[examples[member]], strict=True)):
            first = corner + field.step * np.divmod(int(peaks["place"][member, example]), field.columns)
            low, high = np.clip(first, 0, image_size), np.clip(first + field.size, 0, image_size)
            inside, source = (tuple(map(slice, low - origin, high - origin, strict=True)) for origin in (first, 0))
            patches[member, rank][inside] = np.atleast_3d(image)[source]
    return Patches(patches, np.take_along_axis(peaks["height"], examples, 1), examples)


def misclassified(ensemble: Ensemble, data: Dataset, split: str = "test") -> Mistakes:
    """The examples of a split that the ensemble gets wrong, starting with those that fool the most members."""
    targets = require_ensemble(ensemble).coding.targets
    if ensemble.codings:
        raise SetupError("these members split the data differently; give ensemble.fold(k) and data.fold(k)")
    x, y = data.split(split)
    if targets.task.kind == "regression" or np.ndim(y) > 1 or targets.task.per_step:
        raise SetupError("only data with one class for each example has misclassified examples; look at residuals")
    outputs = ensemble.outputs(x)[ensemble.healthy]
    predictions, wrong = targets.decode(outputs.mean(0)), (targets.decode(outputs) != y).mean(0)
    table = pd.DataFrame({"row": np.arange(len(y)), "label": y, "prediction": predictions, "wrong": wrong})
    table = table[predictions != y].sort_values("wrong", ascending=False, kind="stable", ignore_index=True)
    rows = table["row"].to_numpy()
    return Mistakes([x[row] for row in rows] if isinstance(x, list) else x[rows], table)  # type: ignore[arg-type]


def mosaic(pictures: Any, *, columns: int | None = None, zoom: int = 4) -> "Image":
    """(count, height, width), with 1 or 3 channels or none, as a grid to `save` or show. Each has its own contrast."""
    from PIL import Image

    tiles = np.asarray(pictures, float)
    tiles = tiles[..., None] if tiles.ndim == 3 else tiles
    if tiles.ndim != 4 or tiles.shape[3] not in (1, 3) or not len(tiles):
        raise SetupError(f"pictures have shape {np.shape(pictures)}; give one member's, such as filters(ensemble)[0]")
    known = np.ma.masked_invalid(tiles)
    low, high = known.min((1, 2, 3), keepdims=True), known.max((1, 2, 3), keepdims=True)
    tiles = ((known - low) / (high - low)).filled(0.5).repeat(checks.count("zoom", zoom), 1).repeat(zoom, 2)
    across = checks.count("columns", columns or int(np.ceil(len(tiles) ** 0.5)))
    tiles = np.pad(tiles, ((0, -len(tiles) % across), (1, 1), (1, 1), (0, 0)), constant_values=1)
    grid = np.vstack([np.hstack(row) for row in tiles.reshape(-1, across, *tiles.shape[1:])])
    return Image.fromarray(np.rint(255 * np.broadcast_to(grid, (*grid.shape[:2], 3))).astype(np.uint8))


class _Field(NamedTuple):
    """What the units of a layer see of the framed image: the first one's corner, the size, and the step to the next."""

    corner: Int[np.ndarray, "2"]
    size: Int[np.ndarray, "2"]
    step: Int[np.ndarray, "2"]
    units: int
    columns: int


def _fields(model: Convolutional, *, dense: bool = False) -> dict[str, _Field]:
    corner, size, step, found = np.zeros(2, int), np.ones(2, int), np.ones(2, int), {}
    for name, stage, shape in model.placed[:-1]:
        units, *extent = stage.output_shape(shape)
        if extent:
            window, geometry = stage.view(shape)
            corner, size = corner - step * np.array(geometry.padding)[:, 0], size + step * (np.array(window) - 1)
            step = step * geometry.stride
            found[name] = _Field(corner, size, step, units, extent[1])
        elif dense:
            found[name] = _Field(0 * corner, np.array(model.placed[0].shape[1:]), step, units, 1)
    return found


@dataclasses.dataclass(frozen=True)
class _OfLayer:
    """The reading of one layer; or of where in each image each of its maps peaks, and how high."""

    name: str
    only_peaks: bool = False

    def __call__(self, parts: Any, task: Task, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Array]:
        (signal,) = (
            one for name, one in parts[0].hidden_layers(weights, x, lengths).items() if name.lower() == self.name
        )
        if not self.only_peaks:
            return {self.name: signal}
        by_place = signal.reshape(len(x), -1, signal.shape[-1])
        return {"height": by_place.max(1), "place": by_place.argmax(1)}


def _convolutional(ensemble: Ensemble) -> Convolutional:
    model = require_ensemble(ensemble).model
    if not isinstance(model, Convolutional):
        raise SetupError(f"this probe needs a convolutional network, not model={model.name}; train a cnn")
    return model
