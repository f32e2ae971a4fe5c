"""One image file's bytes, as pixels of a set size. Pillow does the decoding."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import UInt8

from jaxnets.core import limits
from jaxnets.core.errors import SetupError

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more, but hands some of them, such as EPS, to other programs.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_ORIENTATION_TAG, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
_END_OF_JPEG = b"\xff\xd9"


class ImageShape(NamedTuple):
    height: int
    width: int
    channels: int


def decode(name: str, content: bytes, shape: ImageShape) -> UInt8[np.ndarray, "height width channels"]:
    """Upright, resized to cover `shape`, and cropped about the centre."""
    from PIL import ImageOps

    with _opened(name, content) as image:
        # JPEG can shrink as it decodes, which is far faster. Twice the size leaves the filter enough to work with.
        image.draft(None, (2 * max(shape.height, shape.width),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        plain = _opaque_bytes(image).convert("L" if shape.channels == 1 else "RGB")
        size = (shape.width, shape.height)
        return np.asarray(plain if plain.size == size else ImageOps.fit(plain, size)).reshape(shape)


def measure(name: str, content: bytes) -> ImageShape:
    """The upright shape, from the header. Also refuses such damage as shows without decompressing."""
    from PIL import Image

    with _opened(name, content) as image:
        width, height = image.size
        # PNG's own `getexif` decodes the pixels, and a TIFF's size is upright already.
        if image.format != "TIFF" and Image.Image.getexif(image).get(_ORIENTATION_TAG) in _QUARTER_TURNS:
            width, height = height, width
        if image.mode in ("P", "PA"):
            is_grey = not np.ptp(np.asarray(image.convert("RGBA"))[..., :3], axis=-1).any()
        else:
            is_grey = Image.getmodebase(image.mode) == "L"
            if image.format in ("PPM", "BMP") or (
                image.format in ("JPEG", "MPO") and not content.endswith(_END_OF_JPEG)
            ):
                image.load()
            else:
                image.verify()
        return ImageShape(height, width, 1 if is_grey else 3)


def is_image(path: str) -> bool:
    """Whether a file holds an image, whatever its name."""
    from PIL import Image

    limits.require_ordinary(Path(path))
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError:
        return False


def _opaque_bytes(image: "Image") -> "Image":
    """Pillow's own conversions clip 16 bits to 8, and show whatever colour lies under a transparent pixel."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() >= 2**16:
            raise ValueError("its pixels are not 8 or 16 bits")
        return Image.fromarray((values >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


@contextlib.contextmanager
def _opened(name: str, content: bytes) -> Iterator["Image"]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > limits.MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise SetupError(
            f"the image {name} is over the limit of {limits.MOST_PIXELS:,} pixels; shrink or remove it"
        ) from None
    except Image.UnidentifiedImageError:
        raise SetupError(
            f"the image {name} is corrupt, or is not a JPEG, PNG, PGM, PPM, BMP, GIF, TIFF or WebP file; "
            "convert, replace or remove it"
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Damage surfaces from Pillow's decoders under a dozen types.
        raise SetupError(f"the image {name} cannot be read ({error}); replace or remove it") from None
