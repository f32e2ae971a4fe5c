"""Members on the SIMD lanes: a `vmap` that keeps the member axis last in every intermediate.

XLA's CPU backend runs a batched product as one tiny GEMM for each member. With members last, the same
product is a few elementwise multiply-adds, which it fuses and vectorises. `jax.vmap(in_axes=-1)` is not
enough, because most batching rules move the axis back to the front.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core
from jaxtyping import Array

from jaxnets.kernels import rewrite
from jaxnets.kernels.cpu import stored

_ELEMENTWISE = frozenset(
    "abs add add_any and clamp convert_element_type copy cos div eq erf exp expm1 ge gt integer_pow "  # noqa: SIM905
    "is_finite le log log1p logistic lt max min mul ne neg not or pow rem rsqrt select_n shift_left "
    "shift_right_logical sign sin sqrt square stop_gradient sub tanh xor".split()
)
_REDUCTIONS = frozenset({"reduce_max", "reduce_min", "reduce_and", "reduce_or"})
_TERMS = 16
#: Longer sums stay whole and slow, as their parts would be slow to compile.
LONGEST_FAST_SUM = 256


class _Laned(NamedTuple):
    """A value that differs between members. Values that they share stay plain arrays."""

    array: Array


def over_lanes(program: core.ClosedJaxpr, members: Sequence[Array], shared: Sequence[Any]) -> list[Array]:
    """Run one member's `program` for all `members`, whose last axis, like the results', is the member."""
    width = members[0].shape[-1]
    results = rewrite.replay(program, [*map(_Laned, members), *shared], functools.partial(_handle, width))
    return [_spread(result, width) for result in results]


def _spread(value: Any, width: int, shape: tuple[int, ...] | None = None) -> Array:
    """`value` with a member axis, broadcast to one member's `shape` if that is given."""
    is_laned = isinstance(value, _Laned)
    array = value.array if is_laned else value
    own = jnp.shape(array)[:-1] if is_laned else jnp.shape(array)
    shape = own if shape is None else shape
    axes = (*range(len(own)), len(shape)) if is_laned else tuple(range(len(own)))
    return lax.broadcast_in_dim(array, (*shape, width), axes)


def _handle(width: int, equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
    if not any(isinstance(value, _Laned) for value in inputs):
        return rewrite.bind(equation, inputs)
    name, params = equation.primitive.name, equation.params
    shape = rewrite.shape_of(equation.outvars[0]) if equation.outvars else ()
    if name in _ELEMENTWISE:
        results = rewrite.bind(equation, [_spread(value, width, shape) for value in inputs])
    elif name == "dot_general":
        # Left to fuse, whatever computes an operand would run again for each term that reads it.
        operands = (_Laned(stored(value.array)) if isinstance(value, _Laned) else value for value in inputs)
        left, right = (_spread(value, width) for value in operands)
        results = [_product(left, right, params["dimension_numbers"])]
    elif name == "reduce_sum":
        results = [_sum(inputs[0].array, params["axes"])]
    elif name in _REDUCTIONS:
        results = rewrite.bind(equation, [inputs[0].array])
    elif name == "broadcast_in_dim":
        axes = (*params["broadcast_dimensions"], len(shape))
        results = [lax.broadcast_in_dim(inputs[0].array, (*shape, width), axes)]
    elif name == "transpose":
        results = [lax.transpose(inputs[0].array, (*params["permutation"], len(shape)))]
    elif name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        results = [inputs[0].array.reshape(*shape, width)]
    elif name == "gather":
        results = [_onto_lanes(rows) for rows in _by_vmap(equation, inputs, 0)]
    else:
        results = _by_vmap(equation, inputs, -1)
    return [_Laned(result) for result in results]


def _by_vmap(equation: core.JaxprEqn, inputs: list[Any], member_axis: int) -> list[Array]:
    axes = [-1 if isinstance(value, _Laned) else None for value in inputs]
    arrays = [value.array if isinstance(value, _Laned) else value for value in inputs]
    return jax.vmap(lambda *args: rewrite.bind(equation, args), axes, member_axis)(*arrays)


def _onto_lanes(rows: Array) -> Array:
    """A real transpose of a members-first array. Folded into a product, it would make every load a strided one."""
    flat = stored(stored(rows).reshape(len(rows), -1).T.reshape(-1))
    return flat.reshape(*rows.shape[1:], len(rows))


def _product(left: Array, right: Array, dimension_numbers: Any) -> Array:
    """`lax.dot_general` of each member's operands, as broadcasts, multiplies and adds."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left_free = [axis for axis in range(left.ndim - 1) if axis not in (*left_summed, *left_batch)]
    right_free = [axis for axis in range(right.ndim - 1) if axis not in (*right_summed, *right_batch)]
    left = left.transpose(*left_summed, *left_batch, *left_free, -1)
    right = right.transpose(*right_summed, *right_batch, *right_free, -1)
    summed, common = tuple(range(len(left_summed))), len(left_summed) + len(left_batch)
    left = lax.expand_dims(left, range(left.ndim - 1, left.ndim - 1 + len(right_free)))
    right = lax.expand_dims(right, range(common, common + len(left_free)))
    return _sum(left * right, summed)


def _sum(terms: Array, axes: tuple[int, ...]) -> Array:
    """In parts that LLVM unrolls, as only then does it vectorise along the lanes.

    Unrolling by hand is three times slower: XLA then recomputes the sum inside each consumer.
    """
    if not axes:
        return terms
    *others, axis = sorted(axes, key=terms.shape.__getitem__)
    length = terms.shape[axis]
    parts = jnp.array_split(terms, math.ceil(length / _TERMS), axis) if _TERMS < length <= LONGEST_FAST_SUM else [terms]
    total = functools.reduce(jnp.add, (lax.reduce_sum(part, (axis,)) for part in parts))
    return _sum(total, tuple(other - (other > axis) for other in others))
