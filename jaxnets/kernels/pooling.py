"""Pooling and response normalisation of planes, as sums and selections of slices, which have every derivative."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxnets.kernels.convolution import Pair, Planes, Quartered
from jaxnets.kernels.cpu import stored


def _larger(first: Array, second: Array) -> Array:
    """Of equals, the first takes the whole gradient."""
    return jnp.where(first >= second, first, second)


@jax.custom_jvp
def _sum_of_quarters(x: Float[Array, "4 pixels"]) -> Float[Array, " pixels"]:
    """XLA's own sum along a first axis is fifty times slower, but it is the form that transposes to a broadcast."""
    return x[0] + x[1] + x[2] + x[3]


_sum_of_quarters.defjvps(lambda tangent, *_: tangent.sum(0))

_COMBINE: dict[str, Callable[[Array, Array], Array]] = {"max": _larger, "sum": jnp.add, "average": jnp.add}
POOLS = tuple(_COMBINE)


def pool(x: Planes | Quartered, kind: str, window: Pair, stride: Pair) -> Planes:
    """Over each window that lies wholly inside."""
    if x.ndim == 5:
        # The gradient of each slice would be padded to the whole, where these need a broadcast or a concatenation.
        # Flat, as a loop along a short batch is three times slower.
        shape, x = x.shape[1:], x.reshape(4, -1)
        x = stored(functools.reduce(_larger, jnp.unstack(x)) if kind == "max" else _sum_of_quarters(x)).reshape(shape)
    else:
        for axis in (1, 2):
            x = functools.reduce(_COMBINE[kind], _shifts(x, axis, window[axis - 1], stride[axis - 1]))
    return x / (window[0] * window[1]) if kind == "average" else x


def _shifts(x: Planes, axis: int, window: int, stride: int) -> list[Array]:
    """The first element of each window along an axis, then the second, and so on, by slices with no stride."""
    count = (x.shape[axis] - window) // stride + 1
    blocks = count + (window - 1) // stride
    edges = [(0, blocks * stride - size if at == axis else 0, 0) for at, size in enumerate(x.shape)]
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), edges)
    x = x.reshape(*x.shape[:axis], blocks, stride, *x.shape[axis + 1 :])
    phases = [jax.lax.index_in_dim(x, at, axis + 1, keepdims=False) for at in range(stride)]
    return [
        jax.lax.slice_in_dim(phases[at % stride], at // stride, at // stride + count, 1, axis) for at in range(window)
    ]


def normalise_responses(x: Planes, span: int, offset: float, alpha: float, beta: float) -> Planes:
    """x / (offset + alpha * the sum of squares over `span` neighbouring maps) ** beta."""
    total = _neighbour_sums(jnp.square(x), span // 2, (span - 1) // 2)
    # XLA vectorises these two, but not a power.
    return x * jnp.exp(-beta * jnp.log(offset + alpha * total))


def _sum_of_shifts(x: Planes, before: int, after: int) -> Planes:
    padded = jnp.pad(x, ((before, after), (0, 0), (0, 0), (0, 0)))
    return functools.reduce(jnp.add, (padded[at : at + len(x)] for at in range(before + after + 1)))


_neighbour_sums = jax.custom_jvp(_sum_of_shifts, nondiff_argnums=(1, 2))


@_neighbour_sums.defjvp
def _mirrored(before: int, after: int, primals: tuple[Planes], tangents: tuple[Planes]) -> tuple[Planes, Planes]:
    """The same map, written as a transpose, so that the backward pass is again a sum of slices, not of paddings."""
    mirror = jax.linear_transpose(lambda x: _sum_of_shifts(x, after, before), primals[0])
    return _neighbour_sums(primals[0], before, after), mirror(tangents[0])[0]
