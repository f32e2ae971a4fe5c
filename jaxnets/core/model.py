"""What every model provides."""

from typing import Any, ClassVar, NamedTuple

import jax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.parts import Part

Inputs = Float[Array, "batch *features"]
Lengths = Int[Array, " batch"] | None
#: The output layer's net inputs; with an axis of steps where each step has a target.
Net = Float[Array, "batch *steps outputs"]


def named_leaves(tree: PyTree) -> dict[str, Any]:
    """The arrays in the order of the tree, under names such as "layer0/weight"."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def by_layer(params: PyTree) -> dict[str, dict[str, Any]]:
    """The arrays by their own names, under the names of what holds them. One that nothing holds is its own layer."""
    layers: dict[str, dict[str, Any]] = {}
    for name, leaf in named_leaves(params).items():
        layer, _, own_name = name.rpartition("/")
        layers.setdefault(layer or name, {})[own_name] = leaf
    return layers


class Weights(NamedTuple):
    """One member's trained parameters, and any untrained state, such as running statistics."""

    params: PyTree
    state: PyTree = ()

    def named(self) -> dict[str, Any]:
        """The arrays under names such as "params/layer0/weight"."""
        return named_leaves(self)


class Wiring(NamedTuple):
    """A layer's units, and its connections for one example. As in LeCun's counts, a bias is a connection."""

    units: tuple[int, ...]
    connections: int


class Model(Part):
    """A pair of pure functions, `init` and `apply`, written for one member and a batch of examples.

    The other members have defaults, and tell rules and probes what they cannot see in those two.
    """

    flag: ClassVar[str] = "model"

    #: Applied by the loss rather than by `apply`, so that cross-entropy can work from logits.
    output_activation: str = struct.field(pytree_node=False, default="linear", kw_only=True)

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        """Starting weights. `train` gives the shapes, and the data for models that start from it."""
        raise NotImplementedError

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        """The output layer's net inputs, and the next state. `key` is given only while training."""
        raise NotImplementedError

    def forward(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None, lengths: Lengths) -> tuple[Net, PyTree]:
        """`apply`, for callers that may hold sequences. Only a model that reads them needs their lengths."""
        return self.apply(weights, x, key)

    def resolve(self, outline: Outline) -> Model:
        """This model with every choice made that depends on the data. It refuses data that cannot suit it."""
        return self

    def decays(self, params: PyTree) -> PyTree:
        """Which parameters weight decay applies to: matrices, not biases."""
        return jax.tree.map(lambda leaf: leaf.ndim > 1, params)

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch ..."]]:
        """The activations of each hidden layer, by name, from the input on."""
        raise SetupError(f"model={self.name} does not show its hidden layers; define hidden_layers on a subclass")

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        """Each layer under the name that holds its parameters, from the input on; nothing if unknown."""
        return {}

    def diagonal_curvature(self, weights: Weights, x: Inputs, above: Float[Array, "outputs batch"]) -> PyTree | None:
        """Each parameter's second derivative, back-propagated from those by the net inputs; None if it cannot be."""
        return None

    @property
    def usual_loss(self) -> str | None:
        """The name of the loss that its outputs are made for, if that is not the task's."""
        return None

    @property
    def examples_at_once(self) -> int | None:
        """If a gradient is faster in chunks, their size. Only for a model that draws nothing and changes no state."""
        return None

    @property
    def reads_all_examples(self) -> bool:
        """Whether `init` needs more of the data than the few hundred examples that a stream would give it."""
        return False

    @property
    def reads_sequences(self) -> bool:
        """Whether the first axis of an example is time, and may have any length."""
        return False

    @property
    def hidden_activation(self) -> str | None:
        """That of the trained hidden units, if it is known."""
        return None

    @property
    def truncates_gradients(self) -> bool:
        """Whether `apply` gives on purpose a gradient other than the true one."""
        return False

    @property
    def output_layer(self) -> str | None:
        """The key of a last layer `{"weight", "bias"}` in which the net inputs are linear, if there is one."""
        return None
