"""Numbers and names as a reader wants them."""

import re
from collections.abc import Sequence
from typing import Any

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(value: Any) -> str:
    """Without the control characters and stray bytes that HTML and SVG cannot hold."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return _UNPRINTABLE.sub("\ufffd", text)


def listed(items: Sequence[Any], most: int = 12, separator: str = ", ") -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(map(printable, items[:most])) + rest
