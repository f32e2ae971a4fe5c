"""Users' own code: its name in a run, its import by that name, and its failures."""

import contextlib
import dataclasses
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxnets.core.errors import SetupError

#: Starts the name of what only a Python program can pass in.
IN_PYTHON = "python:"


def label_of(thing: Any, *, importable: bool = True) -> str:
    """`module:name` if that finds `thing` again; else a name with whatever plain fields tell it from others."""
    module, name = getattr(thing, "__module__", ""), getattr(thing, "__name__", type(thing).__name__)
    if importable and module != "__main__" and getattr(sys.modules.get(module), name, None) is thing:
        return f"{module}:{name}"
    fields = dict(getattr(thing, "keywords", {}))
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}
    plain = [f"{key}={text}" for key, value in fields.items() if key != "parent" and (text := _spelt(value))]
    name = getattr(getattr(thing, "func", None), "__name__", name)
    return IN_PYTHON + name + (f"({' '.join(plain)})" if plain else "")


def import_named(name: str) -> Any:
    """What `module:attribute` names. The module may also lie in the working directory."""
    module, _, attribute = name.rpartition(":")
    if name.startswith(IN_PYTHON):
        raise SetupError(f"{name} was passed in from Python, and has no module; give it as module:name")
    path = Path(module)
    is_path = path.suffix == ".py" or len(path.parts) > 1
    folder, module = (path.parent, path.name.removesuffix(".py")) if is_path else (Path(), module)
    # Last on the path, so that a stray file cannot stand in for a library; and left there, for imports made later.
    if (place := str(folder.expanduser().absolute())) not in sys.path:
        sys.path.append(place)
    with blamed_on(f"importing {name}"):
        return pkgutil.resolve_name(f"{module}:{attribute}")


@contextlib.contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """Turn a failure of the user's code into one line that says where it was. Python callers get the cause too."""
    try:
        yield
    except SetupError, MemoryError:
        raise
    except Exception as error:
        libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), "<frozen")
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        reason = str(error).strip().partition("\n")[0]
        mixes_types = "float32" in str(error) and "float64" in str(error)
        remedy = "give its layers param_dtype=float, or set precision=float32" if mixes_types else "correct it"
        raise SetupError(f"{name} failed{where} ({type(error).__name__}: {reason}); {remedy}") from error


def _spelt(value: Any) -> str:
    """The same in every process, which a function's `repr` is not. Empty for what has no such spelling."""
    if isinstance(value, tuple | list):
        return f"[{' '.join(map(_spelt, value))}]"
    if callable(value):
        return label_of(value, importable=False).removeprefix(IN_PYTHON)
    return str(value) if isinstance(value, int | float | str) else ""
