"""From labelled image files to a data set, in memory or streamed."""

import contextlib
import dataclasses
import hashlib
import math
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxnets.core import checks, limits
from jaxnets.core.errors import SetupError
from jaxnets.data import pixels, streaming
from jaxnets.data.building import from_arrays, refuse_sweeps
from jaxnets.data.dataset import Dataset, fit_scalers
from jaxnets.data.pixels import ImageShape
from jaxnets.data.sequences import Padded
from jaxnets.data.sources import Arrays, Source
from jaxnets.data.splits import SUFFIXES
from jaxnets.data.streaming import Stream

_LONGEST_CHOSEN_SIDE, _LONGEST_USUAL_SIDE = 128, 512


class LabelledImages(NamedTuple):
    source: Source
    #: Of each split. The source holds the splits end to end, in this order.
    targets: dict[str, np.ndarray]
    task: str | None = None


class ImageOptions(NamedTuple):
    size: tuple[int, ...] | None
    channels: int | None
    stream: str

    @classmethod
    def check(cls, image_size: Any, channels: Any, stream: Any) -> ImageOptions:
        refuse_sweeps(image_size, channels, stream)
        if channels is not None and checks.count("channels", channels) not in (1, 3):
            raise SetupError(f"channels={channels!r} is not allowed; give 1 for grey or 3 for colour")
        size = None if image_size is None else _height_and_width(image_size)
        stream = checks.choice("stream", "auto" if stream is None else stream, ("auto", "always", "never"))
        return cls(size, channels and int(channels), stream)

    @property
    def changes_arrays(self) -> bool:
        return bool(self.size or self.channels or self.stream == "always")


def from_images(images: LabelledImages, wanted: ImageOptions, **options: Any) -> Dataset:
    """The options are those of `from_arrays`."""
    if "labels" in options:
        raise SetupError("labels would be ignored, as images are no sequences; drop it")
    data = _split_numbers(images, {"task": images.task} | options)
    numbers, train = data.x[:, 0], data.rows["train"]
    shapes, digest = _survey(images.source, numbers)
    channels = wanted.channels or int(shapes[train, 2].max())
    shape = ImageShape._make((*(wanted.size or _usual_size(shapes[train, :2])), channels))
    stream = Stream(images.source, numbers, shape)
    streams = stream.is_large if wanted.stream == "auto" else wanted.stream == "always"
    if not streams:
        limits.require_room("these images", math.prod(stream.shape), "set stream=always, or lower image_size")
    x: Any = stream if streams else stream[:]
    scaler, _ = fit_scalers(
        Padded(x, None), data.y, train, data.coding.targets, data.options["scale"], is_from_files=True
    )
    resolved = {
        "image_size": str(shape.height) if shape.height == shape.width else f"{shape.height}x{shape.width}",
        "channels": channels,
        "stream": "always" if streams else "never",
    }
    coding = dataclasses.replace(data.coding, input_shape=tuple(shape), input_scaler=scaler)
    return dataclasses.replace(data, x=x, coding=coding, options=data.options | resolved, files_digest=digest)


def as_images(arrays: dict[str, Any]) -> LabelledImages:
    """The arguments of `from_arrays`, for resizing or streaming."""
    suffixes = {split: end for split, end in SUFFIXES.items() if f"x{end}" in arrays and f"y{end}" in arrays}
    parts = [arrays[f"x{end}"] for end in suffixes.values()]
    if not all(map(Arrays.can_hold, parts)) or len(arrays.keys() - {"task"}) != 2 * len(parts):
        raise SetupError(
            "image_size, channels and stream need uint8 images of 1 or 3 channels and their targets alone; drop them"
        )
    targets = {split: arrays[f"y{end}"] for split, end in suffixes.items()}
    for x, (split, y) in zip(parts, targets.items(), strict=True):
        if x.shape != (*np.shape(y)[:1], *parts[0].shape[1:]):
            raise SetupError(
                f"x{suffixes[split]} has shape {x.shape} and y{suffixes[split]} {np.shape(y)}; "
                "give each image a target, and every split images of one shape"
            )
    return LabelledImages(Arrays(np.concatenate(parts)), targets, arrays.get("task"))


def _split_numbers(images: LabelledImages, options: dict[str, Any]) -> Dataset:
    """A data set whose one input is each image's number, so that images are split exactly as arrays are."""
    arrays: dict[str, Any] = {}
    start = 0
    for split, y in images.targets.items():
        arrays |= {f"x{SUFFIXES[split]}": np.arange(start, start + len(y), dtype=np.int32), f"y{SUFFIXES[split]}": y}
        start += len(y)
    return from_arrays(**arrays, **options)


def _survey(source: Source, numbers: Int[np.ndarray, " all"]) -> tuple[Int[np.ndarray, "all 3"], str]:
    """Each image's own shape, and a SHA-256 of all their bytes."""
    shapes, digest = np.empty((len(numbers), 3), np.int32), hashlib.sha256()

    def look(rows: range) -> bytes:
        hashes = b""
        for row in rows:
            name, content = source.read(numbers[row])
            shapes[row] = pixels.measure(name, content)
            hashes += hashlib.sha256(content).digest()
        return hashes

    with contextlib.closing(streaming.in_threads(look, len(numbers))) as results:
        for hashes in results:
            digest.update(hashes)
    return shapes, digest.hexdigest()


def _usual_size(sizes: Int[np.ndarray, "train 2"]) -> tuple[int, ...]:
    """The size that all share; else the median one, shrunk to the cap."""
    if (sizes == sizes[0]).all():
        height, width = sizes[0].tolist()
        if max(height, width) > _LONGEST_USUAL_SIDE:
            warnings.warn(f"the images stay at {height}x{width}, which trains slowly; set image_size", stacklevel=2)
        return height, width
    median = np.median(sizes, axis=0)
    return tuple(max(1, round(side)) for side in (median * min(1, _LONGEST_CHOSEN_SIDE / median.max())).tolist())


def _height_and_width(image_size: Any) -> tuple[int, ...]:
    sides = image_size
    if isinstance(sides, str):
        sides = [int(side) if re.fullmatch(r"\s*\d{1,20}\s*", side) else side for side in sides.lower().split("x")]
    sides = list(sides) if isinstance(sides, list | tuple) else [sides]
    if len(sides) not in (1, 2):
        raise SetupError(f"image_size={image_size!r} is not allowed; give one side, or height and width as in 64x48")
    size = checks.count("image_size", sides[0]), checks.count("image_size", sides[-1])
    limits.require(max(size), limits.LONGEST_SIDE, "pixels a side", "lower image_size")
    return size
