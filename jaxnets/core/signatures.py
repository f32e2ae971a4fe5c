"""Reads the signatures of users' functions."""

import annotationlib
import inspect
from collections.abc import Callable
from typing import Any


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
