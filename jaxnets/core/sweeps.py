"""Sweep axes, and their expansion into settings."""

import dataclasses
import itertools
import math
import numbers
import random
from collections.abc import Callable
from typing import Any

from jaxnets.core.errors import SetupError

_MOST_SPACED = 10_000


@dataclasses.dataclass(frozen=True)
class Sweep[T]:
    """Alternatives for one setting."""

    values: tuple[T, ...]


type Swept[T] = T | Sweep[T]


def sweep[T](*values: T) -> Sweep[T]:
    """Try each of `values`. It can stand for any option, or for a whole model, rule or loss."""
    if not values:
        raise SetupError("sweep() is empty; give it at least one value")
    return Sweep(values)


def log_spaced(low: float, high: float, count: int, *, whole: bool = False) -> Sweep[Any]:
    """Try `count` numbers from `low` to `high` in equal ratios, to four digits or as `whole` numbers."""
    _check_range(low, high, count, is_log=True)
    return _rounded([low * (high / low) ** (at / (count - 1)) for at in range(count)], whole)


def evenly_spaced(low: float, high: float, count: int, *, whole: bool = False) -> Sweep[Any]:
    """Try `count` numbers from `low` to `high` in equal steps, to four digits or as `whole` numbers."""
    _check_range(low, high, count, is_log=False)
    return _rounded([low + (high - low) * at / (count - 1) for at in range(count)], whole)


def _check_range(low: Any, high: Any, count: Any, *, is_log: bool) -> None:
    are_ends = all(isinstance(end, numbers.Real) and math.isfinite(end) for end in (low, high)) and low < high
    if not (
        are_ends and (low > 0 or not is_log) and isinstance(count, numbers.Integral) and 2 <= int(count) <= _MOST_SPACED
    ):
        raise SetupError(
            f"cannot space {count!r} values from {low!r} to {high!r}; give 2 to {_MOST_SPACED:,} of them, from a "
            f"lower number{' above 0' * is_log} to a higher one"
        )
    if math.isinf(high / low if is_log else (high - low) * count):
        raise SetupError(f"the range from {low!r} to {high!r} is too wide for floating point; narrow it")


def _rounded(values: list[float], whole: bool) -> Sweep[Any]:
    if whole:
        return Sweep(tuple(dict.fromkeys(map(round, values))))
    # More digits where the values lie so close that four would move them.
    closest = min((high - low) / (max(abs(low), abs(high)) or 1) for low, high in itertools.pairwise(values))
    digits = max(4, 2 + math.ceil(-math.log10(max(closest, 1e-15))))
    return Sweep(tuple(dict.fromkeys(float(f"{value:.{digits}g}") for value in values)))


def each(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert a plain value, or every value of a sweep."""
    if isinstance(value, Sweep):
        return Sweep(tuple(each(convert, one) for one in value.values))
    return convert(value)


def expand(node: Any) -> list[Any]:
    """Every sweep-free copy of a tree of dataclasses and dicts. Later fields vary fastest; private ones stay whole."""
    if isinstance(node, Sweep):
        return [plain for value in node.values for plain in expand(value)]
    if isinstance(node, dict):
        grid = itertools.product(*map(expand, node.values()))
        return [dict(zip(node, values, strict=True)) for values in grid]
    if (fields := _fields(node)) is not None:
        return [dataclasses.replace(node, **values) for values in expand(fields)]
    return [node]


def size(node: Any) -> int:
    """The length of `expand(node)`."""
    if isinstance(node, Sweep):
        return sum(map(size, node.values))
    return math.prod(map(size, (_fields(node) or {}).values()))


def pick(node: Any, choose: Callable[[int], int], path: list[tuple[int, int]]) -> Any:
    """One sweep-free copy. `choose` goes from a sweep's length to a place in it, and `path` collects the pairs."""
    if isinstance(node, Sweep):
        path.append((len(node.values), choose(len(node.values))))
        return pick(node.values[path[-1][1]], choose, path)
    if (fields := _fields(node)) is None:
        return node
    picked = {name: pick(value, choose, path) for name, value in fields.items()}
    return picked if isinstance(node, dict) else dataclasses.replace(node, **picked)


def in_step(node: Any) -> list[Any]:
    """The first value of every sweep, then the second, and so on."""
    path: list[tuple[int, int]] = []
    found = [pick(node, lambda _: 0, path)]
    found += [pick(node, place.__mod__, path) for place in range(1, max(path, default=(1,))[0])]
    if len(lengths := sorted({length for length, _ in path} - {1})) > 1:
        raise SetupError(f"search=zip needs lists of one length, not {lengths}; even them out")
    return found


def at_random(node: Any, count: int, seed: int) -> list[Any]:
    """`count` different points of the grid, each axis drawn evenly. Asking for more keeps the first ones."""
    if count > (points := size(node)):
        raise SetupError(f"trials={count} is more than the {points:,} settings of the sweep; lower it, or widen that")
    # Python guarantees the stream of `random()` alone from one version to the next.
    draw, found = random.Random(seed).random, dict[Any, Any]()
    while len(found) < count:
        path: list[tuple[int, int]] = []
        point = pick(node, lambda length: int(draw() * length), path)
        found.setdefault(tuple(path), point)
    return list(found.values())


def _fields(node: Any) -> dict[str, Any] | None:
    if isinstance(node, dict):
        return node
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node) if field.name[0] != "_"}
    return None
