"""Matrix products in the forms that XLA's fast CPU kernels accept."""

from typing import Any

from jax import lax
from jax.extend import core

from jaxnets.kernels import rewrite

_FIRST_AXES = (((0,), (0,)), ((), ()))
_PLAIN = (((1,), (0,)), ((), ()))


def tuned_for_cpu(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
    """Evaluate an equation, restating the product that reverse mode writes as `(a.T @ b).T`.

    Summing over the left operand's first axis misses the fast kernel; `b.T @ a` on a real copy does not.
    """
    is_product = equation.primitive.name == "dot_general" and all(value.ndim == 2 for value in inputs)
    if not is_product or equation.params["dimension_numbers"] != _FIRST_AXES:
        return rewrite.bind(equation, inputs)
    plain = equation.replace(params=equation.params | {"dimension_numbers": _PLAIN})
    (product,) = rewrite.bind(plain, [lax.optimization_barrier(inputs[1].T), inputs[0]])
    return [product.T]
