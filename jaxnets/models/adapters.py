"""Pairs of pure functions and Flax modules, behind one interface."""

import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxnets.core import keys, signatures
from jaxnets.core.errors import SetupError
from jaxnets.core.model import Inputs, Weights

# The usual names of a module's training switch, and the value that each has while training.
_SWITCHES = {"train": True, "training": True, "is_training": True, "deterministic": False, "use_running_average": False}


class Adapter(Protocol):
    """Adapters are equal when they wrap the same thing, so that its compiled programs are found again."""

    @property
    def call(self) -> Callable[..., Any]:
        """The user's function of a batch, whose signature says what else it takes."""

    def init(self, key: PRNGKeyArray, x: Inputs, extras: dict[str, Any], outputs: int) -> Weights: ...

    def apply(
        self, weights: Weights, x: Inputs, extras: dict[str, Any], key: PRNGKeyArray | None
    ) -> tuple[Array, PyTree]: ...


def argument_names(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(_signature(function).parameters)


def takes_a_list(function: Callable[..., Any], name: str) -> bool:
    """By the argument's default or its annotation."""
    argument = _signature(function).parameters[name]
    return isinstance(argument.default, tuple | list) or bool(
        re.search("(?i)tuple|list|sequence", str(argument.annotation))
    )


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    # NNX's metaclass hides the signature of a class.
    return signatures.signature(function.__init__ if inspect.isclass(function) else function)


def taken_by(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the `offered` arguments that `function` names."""
    names = argument_names(function)
    return {name: value for name, value in offered.items() if name in names}


def switches(training: bool) -> dict[str, bool]:
    return {name: value == training for name, value in _SWITCHES.items()}


@dataclasses.dataclass(frozen=True)
class Functions:
    start: Callable[..., PyTree]
    call: Callable[..., Array]

    def init(self, key: PRNGKeyArray, x: Inputs, extras: dict[str, Any], outputs: int) -> Weights:
        sizes = {"input_shape": x.shape[1:], "inputs": x[0].size, "outputs": outputs, "x": x}
        return Weights(self.start(key, **taken_by(self.start, sizes)))

    def apply(
        self, weights: Weights, x: Inputs, extras: dict[str, Any], key: PRNGKeyArray | None
    ) -> tuple[Array, PyTree]:
        return self.call(weights.params, x, **extras, **taken_by(self.call, {"key": key})), ()


@dataclasses.dataclass(frozen=True, eq=False)
class Linen:
    module: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Linen) and self.module == other.module

    def __hash__(self) -> int:
        # A module with a list among its fields has no hash of its own.
        return hash(type(self.module))

    @property
    def call(self) -> Callable[..., Any]:
        return self.module.__call__

    def init(self, key: PRNGKeyArray, x: Inputs, extras: dict[str, Any], outputs: int) -> Weights:
        with self._switched(False):
            variables = dict(self.module.init({"params": key}, x, **extras))
        variables.pop("intermediates", None)
        return Weights(variables.pop("params", {}), variables)

    def apply(
        self, weights: Weights, x: Inputs, extras: dict[str, Any], key: PRNGKeyArray | None
    ) -> tuple[Array, PyTree]:
        variables = {"params": weights.params, **weights.state}
        with self._switched(key is not None):
            if key is None:
                return self.module.apply(variables, x, **extras), weights.state
            # Flax draws any stream that it is not given, such as "dropout", from "params".
            output, state = self.module.apply(variables, x, **extras, rngs={"params": key}, mutable=list(weights.state))
        return output, dict(state)

    def _switched(self, training: bool) -> contextlib.AbstractContextManager[None]:
        """A module with no training switch, such as `Sequential`, cannot pass one on; so this sets those inside."""
        from flax import linen

        def switch(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            if context.method_name == "__call__":
                signature = signatures.signature(type(context.module).__call__)
                unset = signature.parameters.keys() - signature.bind_partial(None, *args, **kwargs).arguments.keys()
                own = {
                    name: on for name, on in switches(training).items() if getattr(context.module, name, None) is None
                }
                kwargs = kwargs | {name: on for name, on in own.items() if name in unset}
            return method(*args, **kwargs)

        return (
            contextlib.nullcontext()
            if argument_names(self.call) & _SWITCHES.keys()
            else linen.intercept_methods(switch)
        )

    def inner_outputs(self, weights: Weights, x: Inputs, extras: dict[str, Any]) -> PyTree:
        """What each submodule returned."""
        variables = {"params": weights.params, **weights.state}
        with self._switched(False):
            found = self.module.apply(variables, x, **extras, capture_intermediates=True, mutable="intermediates")[1]
        return {name: values for name, values in found["intermediates"].items() if name != "__call__"}


@dataclasses.dataclass(frozen=True)
class NNX:
    """Random streams are not kept as state: each step's are drawn from its key."""

    factory: Callable[..., Any]
    arguments: tuple[tuple[str, Any], ...]

    @property
    def call(self) -> Callable[..., Any]:
        return self._abstract.__call__

    def init(self, key: PRNGKeyArray, x: Inputs, extras: dict[str, Any], outputs: int) -> Weights:
        _, params, _, state = _split(self._make(key))
        return Weights(params, state)

    def apply(
        self, weights: Weights, x: Inputs, extras: dict[str, Any], key: PRNGKeyArray | None
    ) -> tuple[Array, PyTree]:
        from flax import nnx

        graph, _, streams, _ = _split(self._abstract)
        leaves, structure = jax.tree.flatten(streams)
        fresh = [_restart(leaf, jax.random.key(0) if key is None else key, at) for at, leaf in enumerate(leaves)]
        module = nnx.merge(graph, weights.params, jax.tree.unflatten(structure, fresh), weights.state)
        module.eval() if key is None else module.train()
        output = module(x, **extras)
        return output, weights.state if key is None else _split(module)[3]

    def _make(self, key: PRNGKeyArray) -> Any:
        from flax import nnx

        return self.factory(rngs=nnx.Rngs(key), **dict(self.arguments))

    @functools.cached_property
    def _abstract(self) -> Any:
        from flax import nnx

        def make() -> Any:
            module = self._make(jax.random.key(0))
            if not isinstance(module, nnx.Module):
                raise SetupError(f"a factory that takes rngs must return an NNX module, not a {type(module).__name__}")
            return module

        return nnx.eval_shape(make)


def _split(module: Any) -> tuple[Any, ...]:
    """The graph; and the parameters, random streams and other state, as plain dicts."""
    from flax import nnx

    graph, *states = nnx.split(module, nnx.Param, nnx.RngState, ...)
    return graph, *map(nnx.to_pure_dict, states)


def _restart(leaf: Any, key: PRNGKeyArray, number: int) -> Array:
    """A stream's key, or its count."""
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.split(keys.fold(key, number), leaf.shape)
    return jnp.zeros(leaf.shape, leaf.dtype)
