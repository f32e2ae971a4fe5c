"""Tied weights: any entries of any model's parameters can share one trained value."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxnets.core.errors import SetupError, suggest
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.keys import Purpose, stream
from jaxnets.core.model import Inputs, Lengths, Model, Net, Weights, Wiring, named_leaves
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each

Shapes = tuple[tuple[str, tuple[int, ...]], ...]

_INDEX = r"(?:-?\d+|(?:-?\d+)?(?::(?:-?\d+)?){1,2})"
_REFERENCE = re.compile(rf"([^\[\]]+?)(?:\[({_INDEX}(?:,{_INDEX})*)\])?(\.T)?")


class _Sharing(NamedTuple):
    """For the arrays that a tie touches. Of entries that are tied, the first in the tree owns the value."""

    owned: dict[str, Int[np.ndarray, " owned"]]
    #: For each entry, its place among all the owned entries, array after array.
    places: dict[str, Int[np.ndarray, "..."]]


class Tied(Model):
    """Parameters are the inner model's, by name ("layer0/weight"), without the entries that copy others.

    An array that owns only some of its entries is held flat. `untie` gives the inner model's tree.
    """

    inner: Model
    tie: str = static()
    _structure: Any = static(default=None)
    _shapes: Shapes = static(default=())

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def reads_sequences(self) -> bool:
        return self.inner.reads_sequences

    @property
    def hidden_activation(self) -> str | None:
        return self.inner.hidden_activation

    @property
    def truncates_gradients(self) -> bool:
        return self.inner.truncates_gradients

    @property
    def usual_loss(self) -> str | None:
        return self.inner.usual_loss

    @property
    def reads_all_examples(self) -> bool:
        return self.inner.reads_all_examples

    def options(self) -> dict[str, Any]:
        return self.inner.description() | {"tie": self.tie}

    def resolve(self, outline: Outline) -> Tied:
        inner = self.inner.resolve(outline)
        params = jax.eval_shape(inner.init, stream(0, Purpose.INIT), outline.train).params
        shapes = tuple((name, leaf.shape) for name, leaf in named_leaves(params).items())
        _share(self.tie, shapes)
        structure, activation = jax.tree.structure(params), inner.output_activation
        return self.replace(inner=inner, output_activation=activation, _structure=structure, _shapes=shapes)

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        params, state = self.inner.init(key, train)
        free = named_leaves(params)
        for name, owned in _share(self.tie, self._shapes).owned.items():
            if len(owned) < free[name].size:
                free[name] = free[name].reshape(-1)[owned]
        return Weights({name: leaf for name, leaf in free.items() if leaf.size}, state)

    def untie(self, weights: Weights) -> Weights:
        """One member's weights as the inner model takes them."""
        sharing, free = _share(self.tie, self._shapes), weights.params
        pool = jnp.concatenate([free[name].reshape(-1) for name in sharing.owned if name in free])
        leaves = [
            _take(pool, sharing.places[name]) if name in sharing.places else free[name] for name, _ in self._shapes
        ]
        return Weights(self._structure.unflatten(leaves), weights.state)

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return self.forward(weights, x, key, None)

    def forward(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None, lengths: Lengths) -> tuple[Net, PyTree]:
        return self.inner.forward(self.untie(weights), x, key, lengths)

    def decays(self, params: PyTree) -> PyTree:
        inner = named_leaves(self.inner.decays(jax.eval_shape(self.untie, Weights(params)).params))
        return {name: inner[name] for name in params}

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Array]:
        return self.inner.hidden_layers(self.untie(weights), x, lengths)

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        return self.inner.wiring(train)


def _take(pool: Array, places: np.ndarray) -> Array:
    """A whole array, plain or transposed, needs no gather, and so no scatter in its gradient."""
    run = np.arange(places.size) + places.min()
    if (places.reshape(-1) == run).all():
        return pool[run[0] : run[-1] + 1].reshape(places.shape)
    if (places.T.reshape(-1) == run).all():
        return _take(pool, places.T).T
    return pool[places]


@functools.lru_cache(maxsize=32)
def _share(tie: str, shapes: Shapes) -> _Sharing:
    from scipy.sparse import coo_array, csgraph

    groups = [[_parse(reference, dict(shapes)) for reference in group.split("=")] for group in tie.split(";")]
    touched, total, numbers = {name for group in groups for name, _ in group}, 0, {}
    for name, shape in shapes:
        if name in touched:
            numbers[name] = total + np.arange(math.prod(shape)).reshape(shape)
            total += math.prod(shape)
    links = []
    for group, text in zip(groups, tie.split(";"), strict=True):
        chosen = [numbers[name].reshape(-1)[entries] for name, entries in group]
        if len({entries.shape for entries in chosen}) > 1:
            found = " and ".join(str(entries.shape) for entries in chosen)
            raise SetupError(f"the tie {text} joins the shapes {found}; make them equal, with an index or .T")
        links += [np.stack([chosen[0].reshape(-1), entries.reshape(-1)]) for entries in chosen[1:]]
    ends = np.hstack(links)
    _, labels = csgraph.connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), (total, total)), False)
    owner = np.unique(labels, return_index=True)[1][labels]
    owns = owner == np.arange(total)
    place = (np.cumsum(owns) - 1)[owner].astype(np.int32)
    # JAX remembers how it converted an array, so a cached one of 64 bits would fail once the precision changed.
    return _Sharing(
        {name: np.flatnonzero(owns[entries]).astype(np.int32) for name, entries in numbers.items()},
        {name: np.asarray(place[entries]) for name, entries in numbers.items()},
    )


def _parse(reference: str, shapes: dict[str, tuple[int, ...]]) -> tuple[str, np.ndarray]:
    """An array's name, and the numbers of the entries that are meant."""
    match = _REFERENCE.fullmatch(reference)
    if not match:
        raise SetupError(
            f"cannot read {reference!r} in tie; write a name such as layer0/weight[0,1:3] or layer1/weight.T"
        )
    name, index, transposed = match.groups()
    if name not in shapes:
        raise SetupError(f"tie names {name!r}, which the model lacks; {suggest(name, shapes)}")
    entries = np.arange(math.prod(shapes[name])).reshape(shapes[name])
    try:
        entries = np.asarray(entries[tuple(map(_axis, index.split(",")))]) if index else entries
    except IndexError, ValueError:
        entries = np.zeros(0, int)
    if not entries.size:
        raise SetupError(f"{reference} in tie picks nothing from an array of shape {shapes[name]}; correct its index")
    return name, entries.T if transposed else entries


def _axis(text: str) -> int | slice:
    return slice(*(int(end) if end else None for end in text.split(":"))) if ":" in text else int(text)


def tied(model: Swept[Model], tie: Swept[str | Sequence[str]]) -> Tied:
    """`model`, with some of its parameters made one. A tied value's gradient is the sum over its uses.

    A tie is two or more references of one shape, joined by "=". A reference is a parameter's name, with an
    optional NumPy index and `.T`: "layer1/weight = layer0/weight.T", or "layer0/weight[0, :3] =
    layer0/weight[1, 1:4]". Give a list of ties, or join them with ";".
    """
    return Tied(each(_checked, model), each(_spelling, tie))


def _checked(model: Any) -> Model:
    if not isinstance(model, Model):
        raise SetupError(f"cannot tie a {type(model).__name__}; give a Model, such as jaxnets.models.custom(yours)")
    return model


def _spelling(tie: Any) -> str:
    groups = list(filter(None, re.sub(r"\s", "", tie if isinstance(tie, str) else ";".join(tie)).split(";")))
    if not groups or not all("=" in group for group in groups):
        raise SetupError(f"tie={tie!r} joins nothing; write each tie as in layer1/weight=layer0/weight.T")
    return ";".join(groups)
