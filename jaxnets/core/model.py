"""What every model provides."""

from typing import Any, ClassVar, NamedTuple

import jax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core.examples import Examples
from jaxnets.core.parts import Part


class Weights(NamedTuple):
    """One member's trained parameters, and any untrained state, such as running statistics."""

    params: PyTree
    state: PyTree = ()

    def named(self) -> dict[str, Any]:
        """The arrays in the order of the tree, under names such as "params/layer0/weight"."""
        leaves = jax.tree.leaves_with_path(self)
        return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


class Model(Part):
    """A pair of pure functions, written for one member and a batch of examples."""

    flag: ClassVar[str] = "model"

    #: Applied by the loss rather than by `apply`, so that cross-entropy can work from logits.
    output_activation: str = struct.field(pytree_node=False, default="linear", kw_only=True)

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        """Starting weights. `train` gives the shapes, and the data for models that start from it."""
        raise NotImplementedError

    def apply(
        self, weights: Weights, x: Float[Array, "batch *features"], key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, "batch outputs"], PyTree]:
        """The output layer's net inputs, and the next state. `key` is given only while training."""
        raise NotImplementedError

    def decays(self, params: PyTree) -> PyTree:
        """Which parameters weight decay applies to: matrices, not biases."""
        return jax.tree.map(lambda leaf: leaf.ndim > 1, params)
