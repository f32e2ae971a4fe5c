"""Checks of options. Each takes a value or a sweep, and returns it in one standard form."""

import math
import numbers
from collections.abc import Collection
from typing import Any

from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.sweeps import each

LARGEST_COUNT = 2**31 - 2


def number(name: str, value: Any, *, zero: bool = True, below: float = math.inf) -> Any:
    """A finite float in [0, below), or in (0, below) without `zero`."""

    def check(one: Any) -> float:
        is_real = isinstance(one, numbers.Real) and not isinstance(one, bool)
        if not (is_real and 0 <= one < below and (zero or one != 0)):
            lower = "of 0 or more" if zero else "above 0"
            upper = f" and below {below:g}" if below < math.inf else ""
            raise SetupError(f"{name}={one!r} is not allowed; give a finite number {lower}{upper}")
        return float(one)

    return each(check, value)


def number_or_off(name: str, value: Any, *, below: float = math.inf) -> Any:
    """As `number`, but a plain 0 becomes None, so that the program leaves the feature out."""
    return number(name, value, below=below) or None


def count(name: str, value: Any, *, least: int = 1) -> Any:
    """A whole number that fits the 32-bit counters of compiled programs."""

    def check(one: Any) -> int:
        is_whole = isinstance(one, numbers.Integral) and not isinstance(one, bool)
        if not (is_whole and least <= one <= LARGEST_COUNT):
            raise SetupError(f"{name}={one!r} is not allowed; give a whole number from {least} to {LARGEST_COUNT:,}")
        return int(one)

    return each(check, value)


def counts(name: str, value: Any, *, least: int = 1) -> Any:
    """A `count`, or a list of them, as a tuple."""

    def check(one: Any) -> tuple[int, ...]:
        several = [one] if isinstance(one, numbers.Number | str | None) else list(one)
        if not several:
            raise SetupError(f"{name} is empty; give at least one number")
        return tuple(count(name, size, least=least) for size in several)

    return each(check, value)


def count_or_off(name: str, value: Any) -> Any:
    """As `count`, but a plain 0 becomes None, so that the program leaves the feature out."""
    return count(name, value, least=0) or None


def choice(name: str, value: Any, known: Collection[str]) -> Any:
    """One of the `known` names, in any letter case."""

    def check(one: Any) -> str:
        spellings = {spelling.lower(): spelling for spelling in known}
        if not isinstance(one, str) or one.lower() not in spellings:
            raise SetupError(f"{name}={one!r} is unknown; {suggest(str(one), known)}")
        return one if one in known else spellings[one.lower()]

    return each(check, value)
