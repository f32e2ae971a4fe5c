"""Image files to predict from."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from jaxnets.core.errors import SetupError
from jaxnets.data.image_files import list_images
from jaxnets.data.pixels import ImageShape
from jaxnets.data.scaling import Scaler
from jaxnets.data.sources import Files
from jaxnets.data.streaming import Stream

# No set of bytes that is fit to look at is darker than this, four deviations above its mean.
_DARKEST_BYTES = 32


def are_paths(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return len(items) > 0 and all(isinstance(item, str | os.PathLike) for item in items)


def takes_images(input_shape: tuple[int, ...]) -> bool:
    return len(input_shape) == 3 and input_shape[2] in (1, 3)


def read_images(value: Any, input_shape: tuple[int, ...], scaler: Scaler) -> np.ndarray | Stream:
    """A path, a list of paths or a folder, decoded as for training."""
    if isinstance(value, list | tuple):
        paths = [Path(one).expanduser() for one in value]
    else:
        path = Path(value).expanduser()
        paths = list_images(path) if path.is_dir() else [path]
    if not paths:
        raise SetupError(f"{value} holds no images; check the path")
    if scaler.mean.any() and (scaler.mean + 4 * scaler.spread).max() < _DARKEST_BYTES:
        warnings.warn(
            f"image files give pixels of 0 to 255, but the training pixels averaged {scaler.mean.mean():.3g}; "
            "if they were on another scale, give arrays on that scale",
            stacklevel=2,
        )
    return Stream(Files(Path(), paths), np.arange(len(paths)), ImageShape(*input_shape)).decoded_if_small()
