"""Threshold units, alone or behind Rosenblatt's fixed association units."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxnets.core import checks, keys
from jaxnets.core.activations import THRESHOLDS
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each
from jaxnets.models import layers
from jaxnets.models.layers import Layered

Association = Callable[[Inputs], Bool[Array, "batch units"]]

_DEFAULT_FAN_IN, _MOST_FAN_IN, _CUT_EXAMPLES = 3, 12, 4096


class Perceptron(Layered):
    """Parameters are `{"layer0": {"weight": (units, inputs), "bias": (units,)}}`; the threshold is `-bias`.

    Random association units are state: unit k reads the inputs `wires[k]`, takes each as 1 if it is above
    its entry in `cuts`, and looks the bits up in `tables[k]`, the first wire being the lowest bit.
    """

    association: int | Association = static()
    fan_in: int | None = static()

    @property
    def output_layer(self) -> str:
        return "layer0"

    def options(self) -> dict[str, Any]:
        found = super().options()
        if callable(self.association):
            found["association"] = f"python:{getattr(self.association, '__name__', 'function')}"
        return {name: value for name, value in found.items() if name != "fan_in" or self._is_random}

    def resolve(self, outline: Outline) -> Perceptron:
        if not self._is_random:
            return self
        most = min(layers.input_size(outline.train), _MOST_FAN_IN)
        if self.fan_in is not None and self.fan_in > most:
            raise SetupError(f"fan_in={self.fan_in} is more than a unit can read here; give at most {most}")
        return self.replace(fan_in=self.fan_in or min(_DEFAULT_FAN_IN, most))

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        state = self._draw_association(keys.fold(key, 1), train) if self._is_random else ()
        layer = self.new_layer(keys.fold(key, 0), train.task.outputs, self._features(train), train.dtype)
        return Weights({"layer0": layer}, state)

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return layers.affine(weights.params["layer0"], self._associate(weights.state, x)).T, weights.state

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch units"]]:
        return {"association": self._associate(weights.state, x).T} if self.association else {}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        features, outputs = self._features(train), train.task.outputs
        fixed = {"association": Wiring((features,), features * (self.fan_in or layers.input_size(train)))}
        return (fixed if self.association else {}) | {"layer0": Wiring((outputs,), outputs * (features + 1))}

    @property
    def _is_random(self) -> bool:
        return not callable(self.association) and self.association > 0

    def _features(self, train: Examples) -> int:
        if callable(self.association):
            x = jax.ShapeDtypeStruct((1, *train.x.shape[1:]), train.dtype)
            return jax.eval_shape(self.association, x).size
        return self.association or layers.input_size(train)

    def _draw_association(self, key: PRNGKeyArray, train: Examples) -> dict[str, Array]:
        assert self.fan_in is not None
        units, fan_in = self._features(train), self.fan_in
        ranks = jax.random.bits(keys.fold(key, 0), (units, layers.input_size(train)), jnp.uint32)
        coins = jax.random.bits(keys.fold(key, 1), (units, 2**fan_in), jnp.uint32)
        sample = layers.columns(train.spaced(_CUT_EXAMPLES).x)
        # The mean lies between the two values of a Boolean input, however it is coded or scaled.
        return {"wires": jax.lax.top_k(ranks, fan_in)[1], "tables": coins % 2 == 1, "cuts": sample.mean(1)}

    def _associate(self, state: PyTree, x: Inputs) -> Float[Array, "features batch"]:
        if callable(self.association):
            return layers.columns(self.association(x)).astype(x.dtype)
        if not self.association:
            return layers.columns(x)
        bits = (layers.columns(x) > state["cuts"][:, None]).astype(jnp.int32)
        pattern = sum(bits[wire] << place for place, wire in enumerate(state["wires"].T))
        return jnp.take_along_axis(state["tables"], pattern, 1).astype(x.dtype)


def perceptron(
    *,
    output_activation: Swept[str] = "step",
    association: Swept[int | Association] = 0,
    fan_in: Swept[int] | None = None,
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
) -> Perceptron:
    """Threshold units, one for each class; with association units, Rosenblatt's perceptron.

    A unit fires when `w . x` exceeds its threshold, which is learnt as one more weight. It gives 0 or 1
    ("step"), or -1 or 1 ("sign"). Of several classes, the one with the largest net input is predicted.

    `association` puts that many fixed units first, each a random Boolean function of `fan_in` (3) random
    inputs. It may instead be your own function from a batch of scaled inputs to Booleans.
    """
    if fan_in is not None and (callable(association) or association == 0):
        raise SetupError("fan_in would be ignored without random association units; set association to a number")
    return Perceptron(
        association=each(lambda one: one if callable(one) else checks.count("association", one, least=0), association),
        fan_in=None if fan_in is None else checks.count("fan_in", fan_in),
        **layers.shared_options(
            checks.choice("output_activation", output_activation, THRESHOLDS), initialiser, init_scale
        ),
    )
