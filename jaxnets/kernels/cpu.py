"""Operations restated in the forms that XLA runs fast on a CPU."""

from typing import Any

import jax
from jax import lax
from jax.extend import core

from jaxnets.kernels import rewrite

BEFORE_JAX_0_11 = jax.__version_info__ < (0, 11)

_TRANSCENDENTAL = frozenset({"exp", "expm1", "log", "log1p", "logistic", "tanh"})
_UNROLLED_UP_TO = 32


def tuned(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
    """Evaluate an equation, in a faster form where there is one."""
    name = equation.primitive.name
    if name == "dot_general" and all(value.ndim == 2 for value in inputs):
        axes, (left, right) = equation.params["dimension_numbers"], inputs
        if axes == _summing(0, 0):
            # Reverse mode writes (a.T @ b).T, which misses YNNPACK's kernel; b.T @ a on a real copy does not.
            return [_product(equation, lax.optimization_barrier(right.T), left, _summing(1, 0)).T]
        if axes == _summing(1, 1) and _suits_eigen(*right.shape):
            # The same miss on purpose: summing over the left's first axis goes to Eigen.
            return [_product(equation, lax.optimization_barrier(left.T), right.T, _summing(0, 0))]
    elif name in _TRANSCENDENTAL:
        shape = rewrite.shape_of(equation.outvars[0])
        if len(shape) > 1 and 1 < shape[-1] <= _UNROLLED_UP_TO:
            return [_flat(equation, *inputs)]
    return rewrite.bind(equation, inputs)


def _summing(left_axis: int, right_axis: int) -> Any:
    return ((left_axis,), (right_axis,)), ((), ())


def _product(equation: core.JaxprEqn, left: Any, right: Any, axes: Any) -> Any:
    return rewrite.bind(equation.replace(params=equation.params | {"dimension_numbers": axes}), [left, right])[0]


def _suits_eigen(columns: int, terms: int) -> bool:
    """YNNPACK loses 10-20% on results of over 512 columns; Eigen does not, unless its strides collide in cache."""
    return BEFORE_JAX_0_11 and columns > 512 and columns % 256 != 0 and terms >= 32


def _flat(equation: core.JaxprEqn, value: Any) -> Any:
    """LLVM unrolls a short inner loop and then leaves it scalar, at four times the cost of one long loop."""
    (result,) = rewrite.bind(equation, [lax.optimization_barrier(value.reshape(-1))])
    return lax.optimization_barrier(result).reshape(value.shape)
