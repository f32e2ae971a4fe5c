"""Users' `.npz` files."""

import functools
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxnets.core import limits
from jaxnets.core.errors import SetupError

_SPLITS = {"": "", "train": "", "val": "_val", "valid": "_val", "validation": "_val", "test": "_test"}
_OF_ROWS = ("groups", "times", "weights")
_ROLES = {
    name: role + suffix
    for stem, role in {"x": "x", "y": "y", "lengths": "lengths", "dydx": "dy_dx", "directions": "directions"}.items()
    for split, suffix in _SPLITS.items()
    for name in (stem + split, split + stem)
} | {name: name for name in _OF_ROWS}
# Slopes steer training and are never scored.
_UNUSED = {role + suffix for role in ("dy_dx", "directions") for suffix in ("_val", "_test")}
_EXPECTED = "x and y (or x_train and y_train), and optionally x_val, y_val, x_test, y_test, lengths and dy_dx"


def read_npz(path: Path, *, is_series: bool = False) -> dict[str, np.ndarray]:
    """The arrays of `path`, under the argument names of `from_arrays` or `from_series`."""
    return _read(path, functools.partial(_to_train, path, is_series=is_series))


def read_npz_inputs(path: Path) -> dict[str, np.ndarray]:
    """Only the inputs of each split and their lengths, named as by `read_npz`. Targets need not be there."""
    return _read(path, functools.partial(_to_predict, path))


def _read(path: Path, choose: Callable[[list[str]], dict[str, str]]) -> dict[str, np.ndarray]:
    limits.require_ordinary(path)
    try:
        if not zipfile.is_zipfile(path):
            raise SetupError(f"{path} is not a whole .npz archive; save it with numpy.savez(path, x=x, y=y)")
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            keys = choose(archive.files)
            used = (one for one in archive.zip.infolist() if one.filename.removesuffix(".npy") in keys.values())
            limits.require_room(path, sum(one.file_size for one in used))
            return {role: _sound(archive[key]) for role, key in keys.items()}
    except SetupError:
        raise
    except Exception as error:  # Damage surfaces from zipfile, zlib and NumPy under a dozen types.
        if "allow_pickle" in str(error):
            raise SetupError(
                f"{path} holds Python objects, which would need unpickling; "
                "save plain arrays instead, such as y.astype(str) or x.astype(float)"
            ) from None
        raise SetupError(f"{path} cannot be read ({error}); save or copy it again") from None


def _sound(array: np.ndarray) -> np.ndarray:
    """NumPy takes any four bytes for a character, and Python then fails on them."""
    if array.dtype.kind == "U":
        array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes().decode("utf-32-le", "surrogatepass")
    return array


def _roles(path: Path, keys: list[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for key in keys:
        words = re.split(r"[_\s-]+", key.strip().lower())
        role = _ROLES.get("".join(words))
        if role is None and {"x", "y", "dy", "dx", "length", "lens", "slope", "slopes", *_SPLITS} & set(
            filter(None, words)
        ):
            # Passing over a misspelt x_test would quietly score on some other rows.
            raise SetupError(f"{path} holds an array named {key!r}; remove it, or name the arrays {_EXPECTED}")
        if role is None or role in _UNUSED:
            continue
        if roles.setdefault(role, key) != key:
            raise SetupError(f"{path} holds both {roles[role]!r} and {key!r}; keep only one of them")
    return roles


def _to_train(path: Path, keys: list[str], is_series: bool) -> dict[str, str]:
    roles = {role: key for role, key in _roles(path, keys).items() if not (is_series and role in _OF_ROWS)}
    if is_series and roles.keys() not in ({"x"}, {"x", "y"}):
        raise SetupError(f"{path} holds the arrays {keys}; with window, it needs only the series x, and optionally y")
    if not is_series and not {"x", "y"} <= roles.keys():
        raise SetupError(f"{path} holds the arrays {keys}; it needs {_EXPECTED}; or set window if x is a time series")
    return roles


def _to_predict(path: Path, keys: list[str]) -> dict[str, str]:
    roles = {role: key for role, key in _roles(path, keys).items() if role.startswith(("x", "lengths"))}
    if not any(role.startswith("x") for role in roles):
        raise SetupError(f"{path} holds the arrays {keys}; name the inputs x, as in numpy.savez(path, x=x)")
    for role, key in roles.items():
        if role.replace("lengths", "x") not in roles:
            raise SetupError(f"{path} holds {key!r} but no {role.replace('lengths', 'x')}; name the two alike")
    return roles
