"""Counts and amounts of memory, as people write them."""

import numbers
import re
from typing import SupportsFloat

from jaxnets.core.errors import SetupError

_PREFIXES = "KMGT"


def in_bytes(name: str, amount: int | str) -> int:
    """From bytes, or from text such as 2GB or 512MiB. A lone letter is binary, as in Slurm and Docker."""
    if isinstance(amount, numbers.Integral) and not isinstance(amount, bool) and amount > 0:
        return int(amount)
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) ?([KMGT])(I?B|I)?", str(amount).strip().upper())
    if not match or not float(match[1]):
        raise SetupError(f"{name}={amount} is not understood; give an amount with its unit, such as 2GB or 1500MB")
    return int(float(match[1]) * (1000 if match[3] == "B" else 1024) ** (1 + _PREFIXES.index(match[2])))


def in_words(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e8 else f"{size / 1e6:.3g} MB"


def counted(count: SupportsFloat, noun: str) -> str:
    return f"{float(count):,.0f} {noun}{'' if count == 1 else 's'}"
