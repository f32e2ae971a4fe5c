"""Supervised sets of TensorFlow Datasets. TensorFlow prepares one; reading it afterwards needs none."""

import contextlib
import importlib.util
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxnets.core.errors import SetupError, suggest
from jaxnets.data.images import LabelledImages
from jaxnets.data.splits import SPLIT_NAMES, SUFFIXES

_PREFIX = "tfds:"
# TFDS knows the builders of these packages, such as iris, only once they have been imported.
_BUILDER_GROUPS = ("image", "image_classification", "structured", "time_series")
_UNLABELLED = -1
_OWN_ARRAYS = "save the arrays that you want in an .npz file"


class _Records:
    """The encoded images of several splits, end to end."""

    def __init__(self, name: str, key: str, splits: Sequence[tuple[Any, np.ndarray]]) -> None:
        self._name, self._key, self._splits = name, key, splits

    def read(self, number: int) -> tuple[str, bytes]:
        for records, kept in self._splits:
            if number < len(kept):
                place = int(kept[number])
                return f"at index {place} of {self._name}'s {records.split} split", records[place][self._key]
            number -= len(kept)
        raise IndexError(number)


def is_tfds(data: object) -> bool:
    return isinstance(data, str) and data.lower().startswith(_PREFIX)


def read_tfds(label: str, data_dir: Path) -> LabelledImages | dict[str, Any]:
    """Images still encoded, or else the arguments of `from_arrays`. `label` is "tfds:NAME[/CONFIG][:VERSION]"."""
    with _quietly(), _importing_nothing(label):
        builder = _builder(label, data_dir)
        with _blamed_on_damage(label, builder):
            is_ready, keys = builder.is_prepared(), _supervised_keys(label, builder.info)
    if not is_ready:
        _prepare(label, builder)
    with _blamed_on_damage(label, builder):
        return _read(label, builder, *keys)


def _read(label: str, builder: Any, input_key: str, target_key: str) -> LabelledImages | dict[str, Any]:
    import tensorflow_datasets as tfds

    inputs, target = builder.info.features[input_key], builder.info.features[target_key]
    is_image = isinstance(inputs, tfds.features.Image) and inputs.np_dtype in (np.uint8, np.uint16)
    has_classes = isinstance(target, tfds.features.ClassLabel)
    used = {target_key} if is_image else {input_key, target_key}
    decoders = {
        key: tfds.decode.SkipDecoding()
        for key, feature in builder.info.features.items()
        if key not in used and not isinstance(feature, tfds.features.FeaturesDict | tfds.features.Sequence)
    }
    splits: dict[str, tuple[Any, np.ndarray]] = {}
    targets = {}
    for split, own_name in _split_names(label, list(builder.info.splits)).items():
        records = _records(label, builder, own_name, decoders)
        y = _column(records, target_key)
        kept = np.flatnonzero(y != _UNLABELLED) if has_classes else np.arange(len(y))
        if len(kept) < len(y):
            count = f"{len(y) - len(kept):,} of the {len(y):,} examples"
            warnings.warn(f"{count} in {label}'s {own_name} split have no label, and are left out", stacklevel=2)
        if len(kept):
            splits[split] = records, kept
            targets[split] = _class_names(target)[y[kept]] if has_classes else y
    if "train" not in splits:
        raise SetupError(f"{label} has no labelled training examples; choose another set or config")
    task = "classification" if has_classes else None
    if is_image:
        return LabelledImages(_Records(label, input_key, list(splits.values())), targets, task)
    arrays: dict[str, Any] = {"task": task}
    for split, (records, kept) in splits.items():
        arrays[f"x{SUFFIXES[split]}"] = _column(records, input_key)[kept]
        arrays[f"y{SUFFIXES[split]}"] = targets[split]
    return arrays


def is_prepared(label: str, data_dir: Path) -> bool:
    with _quietly(), _importing_nothing(label):
        return bool(_builder(label, data_dir).is_prepared())


@contextlib.contextmanager
def _importing_nothing(label: str) -> Iterator[None]:
    """TFDS would import whatever module a prepared set's files name as the class of a feature."""
    from unittest import mock

    import tensorflow_datasets as tfds

    find = tfds.features.FeatureConnector.cls_from_name

    def find_loaded(name: str) -> Any:
        if name.rpartition(".")[0] not in sys.modules:
            raise SetupError(f"{label} names the code {name}, which data may not; if you trust it, import it first")
        return find(name)

    with mock.patch.object(tfds.features.FeatureConnector, "cls_from_name", staticmethod(find_loaded)):
        yield


@contextlib.contextmanager
def _blamed_on_damage(label: str, builder: Any) -> Iterator[None]:
    try:
        yield
    except SetupError, MemoryError, Warning:
        raise
    except Exception as error:  # Damage surfaces from TFDS, protobuf and ArrayRecord under a dozen types.
        raise SetupError(
            f"{label} cannot be read ({_one_line(error)}); delete {builder.data_dir} to prepare it afresh"
        ) from None


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """TFDS logs a warning for each place where a set is not."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _builder(label: str, data_dir: Path) -> Any:
    import tensorflow_datasets as tfds

    name = label[len(_PREFIX) :]

    for group in _BUILDER_GROUPS:
        importlib.import_module(f"tensorflow_datasets.{group}")
    try:
        parsed, options = tfds.core.naming.parse_builder_name_kwargs(name)
        # A namespace makes TFDS fetch and run a stranger's builder.
        if parsed.namespace or options.keys() - {"config", "version"}:
            raise SetupError(f"{label} is a community set or has options; write tfds:NAME/CONFIG:VERSION")
        return tfds.builder(name, data_dir=data_dir)
    except SetupError:
        raise
    except tfds.core.registered.DatasetNotFoundError:
        guess = suggest(name, tfds.list_builders(with_community_datasets=False))
        remedy = guess if guess.endswith("?") else "see tensorflow.org/datasets/catalog for the names"
        raise SetupError(f"{label} is neither in TFDS's catalogue nor prepared in {data_dir}; {remedy}") from None
    except Exception as error:  # A builder is anyone's code, and raises what it likes.
        if isinstance(error, ImportError):
            _require_tensorflow(label)
        raise SetupError(f"TFDS cannot open {name} ({_one_line(error)}); check its name, config and version") from None


def _supervised_keys(label: str, info: Any) -> tuple[str, str]:
    import tensorflow_datasets as tfds

    keys = tuple(info.supervised_keys or ())[:2]
    if len(keys) < 2 or not all(isinstance(key, str) and key in info.features for key in keys):
        raise SetupError(f"{label} does not name one input and one target (supervised_keys); {_OWN_ARRAYS}")
    for role, key, kinds in (("input", keys[0], (tfds.features.Image,)), ("target", keys[1], ())):
        feature = info.features[key]
        is_array = isinstance(feature, tfds.features.Tensor) and np.dtype(feature.np_dtype).kind in "biuf"
        if not isinstance(feature, kinds) and not (is_array and None not in feature.shape):
            raise SetupError(
                f"the {role} {key!r} of {label} is a {type(feature).__name__}, not numbers of one shape; {_OWN_ARRAYS}"
            )
    return keys


def _require_tensorflow(label: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise SetupError(
            f"{label} is not prepared, and preparing it needs TensorFlow, though training on it does not; "
            "install jaxnets's optional extra [tfds], or set data_dir to where the set is prepared"
        )


def _prepare(label: str, builder: Any) -> None:
    _require_tensorflow(label)
    try:
        builder.download_and_prepare(file_format="array_record")
    except Exception as error:
        raise SetupError(
            f"TFDS could not prepare {label} ({_one_line(error)}); put that right, or set data_dir to a prepared copy"
        ) from None


def _split_names(label: str, names: list[str]) -> dict[str, str]:
    """TFDS's name for each of our splits. An only split is for training, whatever it is called."""
    found = {SPLIT_NAMES[name]: name for name in names if name in SPLIT_NAMES} if names[1:] else {"train": names[0]}
    if "train" not in found:
        raise SetupError(f"{label} has the splits {', '.join(names)} but none called train; {_OWN_ARRAYS}")
    return found


def _records(label: str, builder: Any, split: str, decoders: dict[str, Any]) -> Any:
    if "array_record" not in {one.value for one in builder.info.available_file_formats()}:
        raise SetupError(
            f"{label} is prepared in {builder.data_dir}, but not as array_record, which can be read by index; "
            "set another data_dir to prepare it afresh"
        )
    return builder.as_data_source(split, decoders=decoders, file_format="array_record")


def _column(records: Any, key: str) -> np.ndarray:
    return np.array([record[key] for record in records])


def _class_names(feature: Any) -> np.ndarray:
    """The classes' numbers, where TFDS has no distinct names for them."""
    numbers = np.arange(feature.num_classes)
    is_named = len(set(feature.names)) == len(numbers) and feature.names != list(map(str, numbers))
    return np.array(feature.names) if is_named else numbers


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
