"""Estimates of what a program costs, from its shapes alone. No clock is read, so plans repeat exactly."""

import collections
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jax.extend import core

from jaxnets.kernels.rewrite import LOOPS, shape_of


class _Rates(NamedTuple):
    """Seconds a call, and work a second. Only the order of magnitude matters."""

    overhead: float
    flops: float
    elements: float


_CORE, _ACCELERATOR = _Rates(3e-6, 6e10, 1.5e10), _Rates(5e-5, 1e13, 5e11)
_FACTORISATIONS = frozenset({"cholesky", "eigh", "lu", "qr", "svd"})
_FREE = frozenset({"broadcast_in_dim", "reshape", "squeeze", "transpose", "convert_element_type"})


class Cost(NamedTuple):
    """One member's work in one call."""

    #: Multiply-adds in all matrix products, and in the largest.
    products: float
    largest_product: float
    #: Elements written by all other operations, and the size of the largest array written.
    elements: float
    largest_array: float
    #: How many products there are, and the most terms that one sums.
    product_count: int = 0
    longest_sum: int = 0
    #: The length of a row in each operand of the largest.
    strides: tuple[int, ...] = ()
    #: Whether it holds a loop, and whether it calls a factorisation.
    loops: bool = False
    factors: bool = False

    def seconds(self, members: int, platform: str) -> float:
        """For a group of `members`."""
        rates = _CORE if platform == "cpu" else _ACCELERATOR
        return rates.overhead + members * (2 * self.products / rates.flops + self.elements / rates.elements)


def survey(program: core.ClosedJaxpr) -> Cost:
    """Add up a traced program. A scan counts at its length; any other loop or branch counts once."""
    products, arrays = [(0, 1)], [(0, 1)]
    names, sums, strides = set(), [], {}
    for equation, repeats in _equations(program.jaxpr, 1):
        names.add(equation.primitive.name)
        if list(core.jaxprs_in_params(equation.params)):
            continue
        size = sum(math.prod(getattr(result.aval, "shape", ())) for result in equation.outvars)
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            sums.append(math.prod(shape_of(equation.invars[0])[axis] for axis in summed))
            products.append((size * sums[-1], repeats))
            strides[size * sums[-1]] = tuple(row for atom in equation.invars for row in shape_of(atom)[-1:])
        if equation.primitive.name not in _FREE:
            arrays.append((size, repeats))
    return Cost(
        sum(size * repeats for size, repeats in products),
        max(products)[0],
        sum(size * repeats for size, repeats in arrays),
        max(arrays)[0],
        len(sums),
        max(sums, default=0),
        strides.get(max(products)[0], ()),
        loops=bool(names & LOOPS.keys()),
        factors=bool(names & _FACTORISATIONS),
    )


def peak_bytes(program: core.Jaxpr) -> int:
    """The most that a program's results take at once, if each is kept until its last use and none is fused away."""
    last_use = {id(atom): at for at, equation in enumerate(program.eqns) for atom in equation.invars}
    last_use |= {id(atom): len(program.eqns) for atom in program.outvars}
    freed, live, peak = collections.Counter[int](), 0, 0
    for at, equation in enumerate(program.eqns):
        inner = max(map(peak_bytes, core.jaxprs_in_params(equation.params)), default=0)
        written = 0
        for result in equation.outvars:
            size = math.prod(getattr(result.aval, "shape", ())) * getattr(result.aval, "dtype", np.dtype(bool)).itemsize
            freed[last_use.get(id(result), at)] += size
            written += size
        peak = max(peak, live + max(written, inner))
        live += written - freed.pop(at, 0)
    return peak


def _equations(program: core.Jaxpr, repeats: int) -> Iterator[tuple[core.JaxprEqn, int]]:
    for equation in program.eqns:
        yield equation, repeats
        for body in core.jaxprs_in_params(equation.params):
            yield from _equations(body, repeats * equation.params.get("length", 1))
