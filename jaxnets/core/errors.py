"""The one error that bad set-up raises. Numerical failure is a member's status instead."""

import difflib
from collections.abc import Iterable


class SetupError(ValueError):
    """A setting, file or array cannot be used. The message is one line: the cause, then the remedy."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one if it looks misspelt, else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.7)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"
