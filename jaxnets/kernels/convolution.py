"""Convolution, in the formulation that suits the backend and the shape.

Maps are held as planes, (channels, height, width, batch), so that a row of pixels for the whole batch is
one run of memory. The CPU forms are matrix products and copies in plain `jax.numpy`: they keep their speed
inside loops and under `vmap`, where XLA's own convolution loses it, and they have every derivative.
"""

import functools
import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxnets.kernels import backend
from jaxnets.kernels.cpu import moved, stored

Planes = Float[Array, "channels height width batch"]
#: Planes with the four pixels of each 2x2 window on an axis of their own, which is how tiles come out.
Quartered = Float[Array, "4 channels height/2 width/2 batch"]
Kernel = Float[Array, "maps height width channels"]
Pair = tuple[int, int]
Form = Literal["xla", "columns", "tiles", "winograd"]

# Winograd's F(2x2, 3x3), as Lavin and Gray give it: 16 multiplications for a tile, where 36 are plain.
_INTO = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_KERNEL = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
_OUT_OF = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
# Its transforms pay from this many channels and maps, and for this many tiles.
_WINOGRAD_CHANNELS, _WINOGRAD_TILES = 16, 64
# Tiles pay up to this many maps, or below this many channels.
_TILED_MAPS, _TILED_CHANNELS = 32, 16
# Rearranging tiles moves runs of one batch, which must not be too short.
_TILED_BATCH = 4
_CACHED_ELEMENTS, _FEWEST_AT_ONCE = 2**20, 32


class Geometry(NamedTuple):
    stride: Pair = (1, 1)
    #: Zeros before and after, along each axis.
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    groups: int = 1

    def output_size(self, size: tuple[int, ...], window: tuple[int, ...]) -> Pair:
        height, width = ((size[at] + sum(self.padding[at]) - window[at]) // self.stride[at] + 1 for at in (0, 1))
        return height, width


def convolve(
    x: Planes,
    kernel: Kernel,
    geometry: Geometry,
    form: Form | None = None,
    *,
    bias: Float[Array, " maps"] | None = None,
    before_pairs: bool = False,
) -> Planes | Quartered:
    """As `lax.conv_general_dilated`, which does not flip the kernel. "winograd" needs 3x3 and a stride of 1.

    `before_pairs` promises that 2x2 pooling comes next, so the result may stay quartered.
    """
    form = form or _fastest(x.shape, kernel.shape, geometry)
    # As the weight of a row of ones, a bias and its gradient take no passes of their own over the maps.
    if bias is not None and (form in ("xla", "winograd") or geometry.groups > 1):
        found = convolve(x, kernel, geometry, form, before_pairs=before_pairs)
        return found + jnp.broadcast_to(bias[:, None, None, None], found.shape)
    if form == "xla":
        layout = ("CHWN", "OHWI", "CHWN")
        return jax.lax.conv_general_dilated(x, kernel, *geometry[:2], None, None, layout, geometry.groups)
    if geometry.groups > 1:
        of_group = functools.partial(convolve, geometry=geometry._replace(groups=1), form=form)
        pairs = [array.reshape(geometry.groups, -1, *array.shape[1:]) for array in (x, kernel)]
        # Plain products have the faster kernels, but a copy of the program for each group must stay short.
        parts = (
            [of_group(*pair) for pair in zip(*pairs, strict=True)]
            if geometry.groups == 2
            else jax.vmap(of_group)(*pairs)
        )
        return jnp.concatenate(parts)
    (height, width), tile = geometry.output_size(x.shape[1:], kernel.shape[1:]), 1 if form == "columns" else 2
    step = tile * geometry.stride[0], tile * geometry.stride[1]
    tiles = -(-height // tile), -(-width // tile)
    reach = [-(-((tile - 1) * geometry.stride[at] + kernel.shape[1 + at]) // step[at]) for at in (0, 1)]
    batch = x.shape[-1]
    windows = _windows(x, geometry.padding, step, tiles, (reach[0], reach[1]), ones=bias is not None)
    if form == "winograd":
        found = _winograd(kernel, windows)
    else:
        weights = _unrolled(kernel, tile, geometry.stride, step, (reach[0], reach[1]))
        found = (weights if bias is None else jnp.column_stack([weights, jnp.tile(bias, tile * tile)])) @ windows
    if before_pairs and tile == 2:
        return found.reshape(4, len(kernel), *tiles, batch)[:, :, : height // 2, : width // 2]
    found = found.reshape(tile, tile, len(kernel), *tiles, batch).transpose(2, 3, 0, 4, 1, 5)
    return found.reshape(len(kernel), tiles[0] * tile, tiles[1] * tile, batch)[:, :height, :width]


def as_planes(images: Float[Array, "batch height width *channels"]) -> Planes:
    """Through a plain matrix transpose, for which XLA has a blocked kernel."""
    columns = moved(images.reshape(len(images), -1), 1, 0)
    return columns.reshape(*images.shape[1:3], -1, len(images)).transpose(2, 0, 1, 3)


def examples_at_once(largest_maps: int, dense_weights: int) -> int | None:
    """How many examples keep their maps in a CPU's cache; None if each chunk would cost more in dense weights."""
    examples = max(_FEWEST_AT_ONCE, 1 << (_CACHED_ELEMENTS // largest_maps).bit_length() >> 1)
    return examples if backend.platform() == "cpu" and dense_weights < examples * largest_maps else None


def _fastest(planes: tuple[int, ...], kernel: tuple[int, ...], geometry: Geometry) -> Form:
    if backend.platform() != "cpu":
        return "xla"
    maps, size = kernel[0] // geometry.groups, geometry.output_size(planes[1:], kernel[1:])
    if planes[3] < _TILED_BATCH or geometry.stride != (1, 1) or min(*kernel[1:3], *size) < 2:
        return "columns"
    is_deep = min(maps, kernel[3]) >= _WINOGRAD_CHANNELS and math.prod(size) * planes[3] >= 4 * _WINOGRAD_TILES
    if kernel[1:3] == (3, 3) and is_deep:
        return "winograd"
    # A 2x2 tile of outputs shares one window, which copies far less, but multiplies by some zeros.
    return "tiles" if maps <= _TILED_MAPS or kernel[3] < _TILED_CHANNELS else "columns"


def _windows(
    x: Planes, padding: tuple[Pair, Pair], step: Pair, tiles: Pair, reach: Pair, *, ones: bool
) -> Float[Array, "window tiles"]:
    """A column for each tile and example. Its rows go by (block down, block across, row, column, channel).

    The image is first cut into blocks of one `step`, so that each window is a few whole blocks, and all
    the windows together are a few slices with no stride.
    """
    blocks, batch = [tiles[at] + reach[at] - 1 for at in (0, 1)], x.shape[-1]
    edges = [(padding[at][0], blocks[at] * step[at] - x.shape[1 + at] - padding[at][0], 0) for at in (0, 1)]
    x = jax.lax.pad(stored(x), jnp.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    x = moved(stored(x).reshape(len(x), blocks[0], step[0], blocks[1], step[1], batch), 2, 4, 0, 1, 3, 5)
    x = stored(x.reshape(-1, blocks[0], blocks[1] * batch))
    shifted = [
        x[:, down : down + tiles[0], across * batch : (across + tiles[1]) * batch]
        for down in range(reach[0])
        for across in range(reach[1])
    ]
    windows = jnp.concatenate([*shifted, *[jnp.ones_like(shifted[0][:1])] * ones])
    return windows.reshape(len(windows), -1)


def _unrolled(kernel: Kernel, tile: int, stride: Pair, step: Pair, reach: Pair) -> Float[Array, "outputs window"]:
    """A copy of the kernel for each place in a tile, moved there, with its columns in the order of the windows."""

    def margins(place: int, at: int) -> Pair:
        return place * stride[at], reach[at] * step[at] - place * stride[at] - kernel.shape[1 + at]

    places = [(down, across) for down in range(tile) for across in range(tile)]
    moved = jnp.concatenate([jnp.pad(kernel, ((0, 0), margins(a, 0), margins(b, 1), (0, 0))) for a, b in places])
    return moved.reshape(len(moved), reach[0], step[0], reach[1], step[1], -1).swapaxes(2, 3).reshape(len(moved), -1)


def _winograd(kernel: Kernel, windows: Float[Array, "window tiles"]) -> Float[Array, "places outputs"]:
    maps, _, _, channels = kernel.shape
    in_blocks = np.kron(_INTO, _INTO).reshape(16, 2, 2, 2, 2).swapaxes(2, 3).reshape(16, 16)
    into, of_kernel, out_of = (
        jnp.asarray(matrix, kernel.dtype)
        for matrix in (in_blocks, np.kron(_KERNEL, _KERNEL), np.kron(_OUT_OF, _OUT_OF))
    )
    weights = (of_kernel @ kernel.transpose(1, 2, 0, 3).reshape(9, -1)).reshape(16, maps, channels)
    products = weights @ (into @ windows.reshape(16, -1)).reshape(16, channels, -1)
    return out_of @ products.reshape(16, -1)
