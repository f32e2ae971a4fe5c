"""Data to predict from: whatever `load` takes, but with no need of targets, and with every row in its own order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxnets.core import checks
from jaxnets.core.errors import SetupError, suggest
from jaxnets.data import new_images, pixels, sequences, tfds
from jaxnets.data.arrays import as_inputs
from jaxnets.data.catalogue import DATA_SETS, data_folder
from jaxnets.data.coding import Coding
from jaxnets.data.image_files import list_images
from jaxnets.data.images import LabelledImages
from jaxnets.data.npz import read_npz_inputs
from jaxnets.data.pixels import ImageShape
from jaxnets.data.sources import Arrays, Source
from jaxnets.data.splits import SPLIT_NAMES, SUFFIXES
from jaxnets.data.stored_folder import holds, read_named
from jaxnets.data.streaming import Stream
from jaxnets.data.tabular.files import is_table
from jaxnets.data.tabular.new_rows import Keys, NewTable
from jaxnets.data.tabular.table import Reading


class NewRows(NamedTuple):
    #: As `Coding.new_inputs` takes them.
    x: Any
    #: Columns that tell which example each is.
    keys: Keys


def read_new(
    data: Any,
    coding: Coding,
    trained: Mapping[str, str],
    *,
    split: str | None = None,
    copy: str | Sequence[str] = (),
    data_dir: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> list[NewRows]:
    """The rows of each split that the data itself has. `trained` holds the text of the run's flags."""
    for name in reading:
        checks.choice("option", name, vars(Reading()))
    window, options = int(trained["window"]) if "window" in trained else None, Reading.check(**reading)
    if (is_table(data) and not tfds.is_tfds(data)) or hasattr(data, "columns"):
        table = NewTable(data, trained, options, copy)
        splits = {"": _windows(*table.series(), window) if window else NewRows(*table.examples(coding))}
    elif unused := [*["copy"] * bool(copy), *options.as_flags()]:
        raise SetupError(f"{unused[0]} would be ignored, as the data is no table; drop it")
    else:
        if not data_dir and isinstance(data, str) and holds(trained.get("data_dir", ""), data):
            data_dir = trained["data_dir"]
        splits = _read(data, coding, data_dir, "image_size" in trained)
        if window:
            splits = {name: _windows(*one, window) if _is_series(one.x) else one for name, one in splits.items()}
    if split is not None:
        return [_only(splits, split)]
    if len(splits) == 1:
        return list(splits.values())
    return [NewRows(x, {"split": np.full(len(x), name)} | keys) for name, (x, keys) in splits.items()]


def _only(splits: dict[str, NewRows], split: str) -> NewRows:
    name = SPLIT_NAMES[checks.choice("split", split, SPLIT_NAMES)]
    # A lone x holds the rows that training held out too, so it must not pass for the training split.
    if name not in splits or list(splits) == ["train"]:
        own = f"only {' and '.join(splits)}" if splits.keys() - {"", "train"} else "no splits"
        raise SetupError(f"split={split} is not there, as the data comes with {own} of its own; drop split")
    return splits[name]


def _read(data: Any, coding: Coding, data_dir: Any, resizes: bool) -> dict[str, NewRows]:
    if not isinstance(data, str | os.PathLike):
        if coding.columns is None and new_images.are_paths(data):
            x = new_images.read_images(data, _image_shape(coding), coding.input_scaler)
            return {"": NewRows(x, {"file": _texts(data)})}
        return {"": NewRows(data, {})}
    folder = data_folder(data_dir)
    path, arrays = Path(data).expanduser(), None
    if isinstance(data, str) and data.lower() in DATA_SETS:
        arrays = read_named(DATA_SETS[data.lower()], folder)
    elif tfds.is_tfds(data):
        found = tfds.read_tfds(str(data), folder)
        if isinstance(found, LabelledImages):
            ends = np.cumsum([len(y) for y in found.targets.values()])
            numbers = zip(found.targets, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
            return {name: NewRows(_decoded(found.source, rows, coding), {}) for name, rows in numbers}
        arrays = found
    elif not path.exists():
        remedy = "check the path" if path.suffix or len(path.parts) > 1 else suggest(str(data), DATA_SETS)
        raise SetupError(f"data={str(data)!r} is neither a file nor a built-in name; {remedy}")
    elif path.suffix.lower() == ".npz" and not path.is_dir():
        arrays = read_npz_inputs(path)
    else:
        return {"": _image_files(path, coding)}
    present = {name: end for name, end in SUFFIXES.items() if f"x{end}" in arrays}
    return {name: NewRows(_of_split(arrays, end, coding, resizes), {}) for name, end in present.items()}


def _of_split(arrays: Mapping[str, Any], suffix: str, coding: Coding, resizes: bool) -> Any:
    x, lengths = arrays[f"x{suffix}"], arrays.get(f"lengths{suffix}")
    if lengths is not None:
        if not coding.sequences:
            raise SetupError("the data has lengths, but the run was not trained on sequences; give data like its own")
        return sequences.unpad(*sequences.pad(f"x{suffix}", x, lengths))
    if any(name.startswith("lengths") for name in arrays):
        raise SetupError(f"x{suffix} has no lengths{suffix} as the others do; add it, or padding would count as data")
    if resizes and Arrays.can_hold(x):
        return _decoded(Arrays(x), np.arange(len(x)), coding)
    return x


def _image_shape(coding: Coding) -> ImageShape:
    shape = (*coding.input_shape, 1) if len(coding.input_shape) == 2 else coding.input_shape
    if coding.sequences or not new_images.takes_images(shape):
        raise SetupError("the data is images, but the run was not trained on any; give data like its own")
    return ImageShape(*shape)


def _decoded(source: Source, numbers: np.ndarray, coding: Coding) -> np.ndarray | Stream:
    return Stream(source, numbers, _image_shape(coding)).decoded_if_small()


def _image_files(path: Path, coding: Coding) -> NewRows:
    """Files are named from the folder that was given."""
    if not path.is_dir() and not pixels.is_image(str(path)):
        raise SetupError(
            f"{path} is not an image, an .npz file or a table (.csv, .tsv, .parquet, .xlsx); convert or rename it"
        )
    files, root = (list_images(path), path) if path.is_dir() else ([path], path.parent)
    if not files:
        raise SetupError(f"{path} holds no images; give a folder of them, or a file")
    x = new_images.read_images(files, _image_shape(coding), coding.input_scaler)
    return NewRows(x, {"file": _texts([file.relative_to(root).as_posix() for file in files])})


def _texts(paths: Sequence[Any]) -> np.ndarray:
    """A file's name need not be UTF-8, but the table's text must."""
    return np.array([os.fsencode(path).decode("utf-8", "backslashreplace") for path in paths])


def _is_series(x: Any) -> bool:
    """Rather than windows that are cut already."""
    return not sequences.is_ragged(x) and np.ndim(x) < 3


def _windows(x: Any, keys: Keys, window: int) -> NewRows:
    """Every window of a series, with the keys of its last step. The last window forecasts beyond the end."""
    series = as_inputs("the series", x)
    if len(series) < window:
        raise SetupError(f"the series has {len(series):,} steps, but a forecast needs the last {window}; give more")
    keys = keys or {"last_row": np.arange(len(series))}
    return NewRows(
        sliding_window_view(series, window, 0).swapaxes(1, 2), {name: key[window - 1 :] for name, key in keys.items()}
    )
