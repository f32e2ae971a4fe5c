"""Edge lists, as pairs, as text or in a file."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxnets.core import limits
from jaxnets.core.errors import SetupError

Edge = tuple[str, str]
Edges = str | os.PathLike[str] | Iterable[tuple[Any, Any]]

_ARROW = r"(?<!-)-*+>|\u2192"
_HEADERS = [("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("tail", "head")]
_EXAMPLE = 'write edges as "x1>h, x2>h, h>y", or give a file with a source and a target on each line'


def read_edges(edges: Edges) -> str:
    """The edges in one spelling, `a>b,b>c`, which a flag can hold and `split_edges` undoes."""
    if isinstance(edges, str) and re.search(_ARROW, edges):
        pairs = _chains(edges)
    elif isinstance(edges, str | os.PathLike):
        pairs = _read_file(Path(edges).expanduser())
    else:
        pairs = [_pair(edge) for edge in edges]
    if not pairs:
        raise SetupError(f"edges is empty; {_EXAMPLE}")
    seen = set()
    for pair in pairs:
        if not all(re.fullmatch(r"[^>,;\n]*[^>,;\n-]", name) for name in pair):
            raise SetupError(f"the edge {pair} has a name that is empty, ends in a dash or holds > , or ;; rename it")
        if re.search(r"\s-?\d*\.\d+$", pair[1]):
            raise SetupError(f"the edge {'>'.join(pair)} seems to carry a weight; give only its source and target")
        if pair in seen:
            raise SetupError(f"the edge {'>'.join(pair)} is given twice; remove one")
        seen.add(pair)
    return ",".join(map(">".join, pairs))


def split_edges(text: str) -> list[Edge]:
    return [_pair(edge.split(">")) for edge in text.split(",")]


def _pair(edge: Any) -> Edge:
    names = list(edge) if isinstance(edge, Iterable) and not isinstance(edge, str) else [edge]
    if len(names) != 2:
        raise SetupError(f"the edge {edge!r} is not a source and a target; {_EXAMPLE}")
    source, target = map(_bare, names)
    return source, target


def _chains(text: str) -> list[Edge]:
    """`a>b>c` is two edges."""
    chains = [re.split(_ARROW, chain) for chain in re.split(r"[,;\n]", text) if chain.strip()]
    return [_pair(names[at : at + 2]) for names in chains for at in range(max(1, len(names) - 1))]


def _read_file(path: Path) -> list[Edge]:
    try:
        limits.require_ordinary(path)
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read the edges in {path} ({error.strerror}); {_EXAMPLE}") from None
    texts = [line.partition("#")[0].strip() for line in lines]
    # A header says which columns are which, and anything above it is a title.
    first, columns = next(((at + 1, found) for at, text in enumerate(texts) if (found := _header(text))), (0, None))
    pairs: list[Edge] = []
    for number, text in enumerate(texts[first:], first + 1):
        if not any(cells := _cells(text)):
            continue
        try:
            if re.search(_ARROW, text):
                pairs += _chains(text)
            else:
                pairs.append(_pair(list(filter(None, [cells[at] for at in columns] if columns else cells))))
        except SetupError, IndexError:
            raise SetupError(
                f"line {number} of {path}, {text!r}, is not a source and a target; correct it, or start it with #"
            ) from None
    return pairs


def _cells(text: str) -> list[str]:
    return [_bare(cell) for cell in (re.split(r"[,;|\t]", text) if re.search(r"[,;|\t]", text) else text.split())]


def _header(text: str) -> tuple[int, int] | None:
    cells = [cell.lower() for cell in _cells(text)]
    return next(((cells.index(a), cells.index(b)) for a, b in _HEADERS if a in cells and b in cells), None)


def _bare(name: Any) -> str:
    return str(name).strip().strip("\"'").strip()
