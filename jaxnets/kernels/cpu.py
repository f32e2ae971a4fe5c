"""Operations restated in the forms that XLA runs fast on a CPU."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.extend import core

from jaxnets.kernels import backend, cost, rewrite

_TRANSCENDENTAL = frozenset({"exp", "expm1", "log", "log1p", "logistic", "tanh"})
_UNROLLED_UP_TO, _FEW_TERMS, _THIN_BATCH, _FENCED_FROM = 32, 8, 4, 128
# `_backward` and `_forward` below, for stacks of matrices.
_STACKED_BACKWARD, _STACKED_FORWARD = (((1,), (1,)), ((0,), (0,))), (((2,), (1,)), ((0,), (0,)))
# A larger matrix is slow to transpose.
_CACHED_WEIGHTS = 2**20
# As in a convolution's gradient, which sums over pixels too.
_LONG_SUM = 8192
_SMALL_PRODUCT, _MOST_UNROLLED_EQUATIONS = 2**21, 640
# Without it, XLA would fold each form below back into the one that it replaces.
_fence = lax.optimization_barrier


def stored(array: Any, read_by: Any = None) -> Any:
    """`array`, really computed here rather than folded into what reads it.

    XLA compiles a loop that touches under a kilobyte as one kernel, and fails on a fence inside that. So a
    small array is left alone, unless what it is `read_by` is large. On other devices all are, as fusing pays there.
    """
    is_large = (array if read_by is None else read_by).size >= _FENCED_FROM
    return _fence(array) if is_large and backend.platform() == "cpu" else array


def moved(array: Any, *axes: int) -> Any:
    """`array.transpose(axes)`, on a CPU as a copy of its own. Fused with a reshape, it divides for every element."""
    if backend.platform() != "cpu" or array.size < _FENCED_FROM:
        return array.transpose(axes)
    return _fence(with_layout_constraint(_fence(array).transpose(axes), Layout(tuple(range(array.ndim)))))


def tuned(equation: core.JaxprEqn, inputs: list[Any], *, in_loop: bool = False) -> list[Any]:
    """Evaluate an equation, in a faster form where there is one."""
    name = equation.primitive.name
    if name == "dot_general" and all(value.ndim == 2 for value in inputs):
        form = _PRODUCTS.get(equation.params["dimension_numbers"])
        if form and all(value.dtype == equation.params["preferred_element_type"] for value in inputs):
            return [form(equation, *inputs)]
    elif name == "dot_general" and equation.params["dimension_numbers"] == _STACKED_BACKWARD:
        deltas, weights = inputs
        turned = equation.replace(params=equation.params | {"dimension_numbers": _STACKED_FORWARD})
        if deltas.ndim == weights.ndim == 3:
            return [rewrite.bind(turned, [stored(weights.swapaxes(1, 2)), deltas])[0].swapaxes(1, 2)]
    elif name in _TRANSCENDENTAL:
        shape = rewrite.shape_of(equation.outvars[0])
        if len(shape) > 1 and 1 < shape[-1] <= _UNROLLED_UP_TO:
            return [_flat(equation, *inputs)]
    elif name == "reduce_sum" and _suits_ones(inputs[0], equation.params["axes"]):
        rows = inputs[0].reshape(len(inputs[0]), -1)
        return [rows @ _fence(jnp.ones(rows.shape[1], rows.dtype))]
    elif name in rewrite.LOOPS:
        equation = rewrite.with_bodies_replayed(equation, functools.partial(tuned, in_loop=True))
        if name == "scan" and not in_loop and _is_worth_unrolling(equation):
            equation = equation.replace(params=equation.params | {"unroll": equation.params["length"]})
    return rewrite.bind(equation, inputs)


def _is_worth_unrolling(scan: core.JaxprEqn) -> bool:
    """A recurrence of small products spends a third of its time on the loop and on stacking what it saves.

    Only unrolling it whole removes that, so the length of the result bounds the time spent compiling.
    """
    body = scan.params["jaxpr"]
    step, length = cost.survey(body), scan.params["length"]
    is_small = 0 < step.largest_product <= _SMALL_PRODUCT and not step.loops
    return is_small and 0 < length * len(body.eqns) <= _MOST_UNROLLED_EQUATIONS


def _suits_ones(rows: Any, axes: tuple[int, ...]) -> bool:
    """A product with ones sums rows, as for a bias's gradient, several times as fast as a reduction does."""
    sums_rows = rows.ndim > 1 and axes == tuple(range(1, rows.ndim)) and rows.dtype.kind == "f"
    return sums_rows and rows.size >= _FENCED_FROM and rows.size > _THIN_BATCH * len(rows)


def _forward(equation: core.JaxprEqn, weight: Any, columns: Any) -> Any:
    """`weight @ columns`."""
    if _has_few_terms(len(weight), len(columns), columns.shape[1]):
        return stored(_outer_products(weight, columns))
    if _is_thin(columns.shape[1], weight.size):
        results = [_fence(_product(equation, weight, column, 1, 0)) for column in _fence(columns.T)]
        return _fence(jnp.stack(results, 1))
    return _product(equation, weight, columns, 1, 0)


def _backward(equation: core.JaxprEqn, deltas: Any, weight: Any) -> Any:
    """`deltas.T @ weight`, which reverse mode goes on to transpose."""
    if _has_few_terms(weight.shape[1], len(weight), deltas.shape[1]):
        return stored(_outer_products(weight.T, deltas)).T
    if deltas.shape[1] == 1:
        return _product(equation, deltas, weight, 0, 0)
    if _is_thin(deltas.shape[1], weight.size):
        return _fence(jnp.stack([_fence(_product(equation, delta, weight, 0, 0)) for delta in _fence(deltas.T)]))
    # Summing over the left's first axis misses YNNPACK's kernel; a real copy of the transpose does not.
    if weight.size > max(_CACHED_WEIGHTS, deltas.size):
        return stored(_product(equation, stored(deltas.T), weight, 1, 0))
    return _product(equation, stored(weight.T), deltas, 1, 0).T


def _gradient(equation: core.JaxprEqn, deltas: Any, columns: Any) -> Any:
    """`deltas @ columns.T`."""
    batch, weights = deltas.shape[1], len(deltas) * len(columns)
    if _is_thin(batch, weights) or (1 < batch <= _FEW_TERMS and len(columns) > _UNROLLED_UP_TO):
        # This fuses into the update, so the gradient is never stored.
        return _outer_products(deltas, columns.T)
    if batch >= _LONG_SUM and len(columns) > len(deltas):
        # The kernel transposes its right operand, so that should be the smaller.
        return stored(_product(equation, columns, deltas, 1, 1)).T
    return _product(equation, deltas, columns, 1, 1)


def _outer_products(left: Any, right: Any) -> Any:
    """`left @ right` as one plain loop, which beats a matrix kernel when there are few terms to sum."""
    left, right = stored(left, right), stored(right)
    return functools.reduce(jnp.add, (left[:, term, None] * row[None] for term, row in enumerate(right)))


def _has_few_terms(rows: int, terms: int, batch: int) -> bool:
    """A small result would not repay the longer compilation."""
    return 0 < terms <= _FEW_TERMS and batch > _THIN_BATCH and rows * batch >= _FENCED_FROM


def _is_thin(batch: int, weights: int) -> bool:
    """A batch this short leaves a matrix kernel's registers mostly empty; taking it an example at a time is faster."""
    return 1 < batch <= _THIN_BATCH and weights >= 256


def _summing(left_axis: int, right_axis: int) -> Any:
    return ((left_axis,), (right_axis,)), ((), ())


def _product(equation: core.JaxprEqn, left: Any, right: Any, left_axis: int, right_axis: int) -> Any:
    params = equation.params | {"dimension_numbers": _summing(left_axis, right_axis)}
    return rewrite.bind(equation.replace(params=params), [left, right])[0]


def _flat(equation: core.JaxprEqn, value: Any) -> Any:
    """LLVM unrolls a short inner loop and then leaves it scalar, at four times the cost of one long loop."""
    (result,) = rewrite.bind(equation, [stored(value.reshape(-1))])
    return stored(result).reshape(value.shape)


# Named for their place in a layer whose examples are columns, though each is right for any two matrices.
_PRODUCTS = {_summing(1, 0): _forward, _summing(0, 0): _backward, _summing(1, 1): _gradient}
