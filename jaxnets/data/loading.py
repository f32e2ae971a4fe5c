"""Data by name or by path."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from jaxnets.core import checks
from jaxnets.core.errors import SetupError, suggest
from jaxnets.data import tfds
from jaxnets.data.building import from_arrays
from jaxnets.data.catalogue import DATA_SETS, data_folder
from jaxnets.data.dataset import Dataset
from jaxnets.data.folders import read_folder
from jaxnets.data.images import ImageOptions, LabelledImages, as_images, from_images
from jaxnets.data.npz import read_npz
from jaxnets.data.series import from_series
from jaxnets.data.stored_folder import read_named
from jaxnets.data.tabular.building import TABLE_OPTIONS, from_table
from jaxnets.data.tabular.files import is_table


def load(
    data: str | os.PathLike[str] = "digits",
    *,
    data_dir: str | os.PathLike[str] | None = None,
    validation: float | None = None,
    test: float | None = None,
    split_seed: int = 0,
    task: str | None = None,
    scale: str | None = None,
    labels: str | None = None,
    window: int | None = None,
    horizon: int | None = None,
    image_size: int | tuple[int, int] | str | None = None,
    channels: int | None = None,
    stream: str = "auto",
    folds: int | None = None,
    class_weight: Any = None,
    **of_table: Any,
) -> Dataset:
    """A built-in data set by name, a table, an `.npz` file, a folder of images or "tfds:NAME".

    The options are those of `from_arrays`, and for a table those of `from_table`, such as `target`.

    Images are resized to cover `image_size`, one side or (height, width), and cropped about the centre. It and
    `channels`, 1 or 3, follow the training images by default. With `stream` "always", or "auto" and more than
    2 GB of pixels, they stay on disk and are decoded as they are needed; "never" holds them in memory.

    With `window`, the file holds a time series, and they are those of `from_series`.

    Named sets are looked for in `data_dir`, and downloaded there. It defaults to `$JAXNETS_DATA`, else
    to the user's cache.
    """
    options: dict[str, Any] = {}
    arrays: dict[str, Any] | LabelledImages | Path
    for name, value in of_table.items():
        checks.choice("option", name, TABLE_OPTIONS)
        if value is not None and not is_table(data):
            raise SetupError(f"{name} would be ignored, as {data} is no table; drop it")
    of_images = ImageOptions.check(image_size, channels, stream)
    folder = data_folder(data_dir)
    origin = {} if data_dir is None else {"data_dir": str(Path(data_dir).expanduser().absolute())}
    if isinstance(data, str) and (entry := DATA_SETS.get(data.lower())):
        origin["data"] = data.lower()
        arrays = read_named(entry, folder)
        # These steer the split, whether or not the arrays are then resized as images.
        options = {name: arrays.pop(name) for name in ("groups", "times") if name in arrays}
        if entry.is_toy:
            options |= {"validation": 0, "test": 0, "scale": "none"}
        if entry.window is None:
            _refuse_window(data, window)
        window = entry.window if window is None else window
    elif tfds.is_tfds(data):
        _refuse_window(data, window)
        origin["data"], arrays = str(data), tfds.read_tfds(str(data), folder)
    elif (path := _existing_path(data)).is_dir():
        _refuse_window(data, window)
        origin["data"], arrays = str(path.absolute()), read_folder(path.absolute())
    elif is_table(path):
        if of_images.changes_arrays or labels is not None:
            raise SetupError("labels, image_size, channels and stream would be ignored for a table; drop them")
        arrays = path
    else:
        origin["data"], arrays = str(path.absolute()), read_npz(path, is_series=window is not None)
    of_examples, of_series = (
        {"split_seed": split_seed or None, "labels": labels},
        {"window": window, "horizon": horizon},
    )
    for name, value in (of_series if window is None else of_examples).items():
        if value is not None:
            reason = "without window" if window is None else "for a time series, which is split by time"
            raise SetupError(f"{name} would be ignored {reason}; drop it")
    asked = {"validation": validation, "test": test, "task": task, "scale": scale, **of_examples, **of_series}
    asked |= {"folds": folds, "class_weight": class_weight}
    options |= {name: value for name, value in asked.items() if value is not None}
    if isinstance(arrays, Path):
        dataset = from_table(arrays, **of_table, **options)
    elif isinstance(arrays, LabelledImages):
        dataset = from_images(arrays, of_images, **options)
    elif of_images.changes_arrays:
        _refuse_window("a set of images", window)
        dataset = from_images(as_images(arrays), of_images, **options)
    else:
        dataset = from_arrays(**arrays | options) if window is None else from_series(**arrays | options)
    return dataclasses.replace(dataset, options=origin | dataset.options)


def _refuse_window(data: object, window: int | None) -> None:
    if window is not None:
        raise SetupError(f"window would be ignored, as {data} is no time series; drop it")


def _existing_path(data: str | os.PathLike[str]) -> Path:
    path = Path(data).expanduser()
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise SetupError(f"the data file {path} does not exist; check the path")
        raise SetupError(f"data={str(data)!r} is neither a file nor a built-in name; {suggest(str(data), DATA_SETS)}")
    if not path.is_dir() and path.suffix.lower() != ".npz" and not is_table(path):
        raise SetupError(
            f"{path} is not an .npz file or a folder, nor a table (.csv, .tsv, .parquet, .xlsx); "
            "unpack or rename it, or save arrays with numpy.savez(path, x=x, y=y)"
        )
    return path
