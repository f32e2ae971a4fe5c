"""Where images lie before they are decoded."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jaxtyping import UInt8

from jaxnets.core import limits
from jaxnets.core.errors import SetupError


class Source(Protocol):
    """Numbered image files, which several threads may read at once."""

    def read(self, number: int) -> tuple[str, bytes]:
        """What a message should call the image, and its bytes."""


class Files:
    def __init__(self, folder: Path, names: Iterable[str | os.PathLike[str]]) -> None:
        # One array of bytes takes a fraction of the memory of a list of paths.
        self._folder, self._names = folder.absolute(), np.array([os.fsencode(name) for name in names])

    def read(self, number: int) -> tuple[str, bytes]:
        path = self._folder / os.fsdecode(self._names[number])
        try:
            limits.require_ordinary(path)
            return str(path), path.read_bytes()
        except OSError as error:
            raise SetupError(f"the image {path} cannot be read ({error.strerror}); check the path") from None


class Arrays:
    """Images in memory, offered as PGM or PPM files so that they are resized as files are."""

    def __init__(self, images: UInt8[np.ndarray, "examples height width *channels"]) -> None:
        height, width, *channels = images.shape[1:]
        self._images, self._header = images, f"{'P6' if channels == [3] else 'P5'} {width} {height} 255\n".encode()

    @staticmethod
    def can_hold(x: Any) -> bool:
        return getattr(x, "dtype", None) == np.uint8 and x.ndim > 2 and x.shape[3:] in ((), (1,), (3,))

    def read(self, number: int) -> tuple[str, bytes]:
        return f"in row {number}", self._header + self._images[number].tobytes()
