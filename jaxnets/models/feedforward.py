"""Fully connected layers: the multilayer perceptron, and the linear model as its case with none hidden."""

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import activations, checks, keys
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples
from jaxnets.core.model import Model, Weights
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each
from jaxnets.kernels.draws import keep_mask
from jaxnets.models import initialisers


class FeedForward(Model):
    """Parameters are `{"layer0": {"weight": (units, inputs), "bias": (units,)}, "layer1": ...}`."""

    init_scale: float
    dropout: float | None
    input_dropout: float | None
    hidden: tuple[int, ...] = static()
    activation: str = static()
    initialiser: str = static()

    @property
    def name(self) -> str:
        return "mlp" if self.hidden else "linear"

    def options(self) -> dict[str, Any]:
        unused = () if self.hidden else ("hidden", "activation", "dropout")
        return {name: value for name, value in super().options().items() if name not in unused}

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        sizes = (math.prod(train.x.shape[1:]), *self.hidden, train.task.outputs)
        params = {}
        for depth, (inputs, units) in enumerate(itertools.pairwise(sizes)):
            weight = initialisers.draw(self.initialiser, keys.fold(key, depth), units, inputs)
            params[f"layer{depth}"] = {
                "weight": self.init_scale * weight.astype(train.dtype),
                "bias": jnp.zeros(units, train.dtype),
            }
        return Weights(params)

    def apply(
        self, weights: Weights, x: Float[Array, "batch *features"], key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, "batch outputs"], PyTree]:
        # Examples are columns, so that narrow layers still vectorise along the batch.
        signal = x.reshape(len(x), -1).T
        for depth in range(len(self.hidden) + 1):
            if depth:
                signal = activations.HIDDEN[self.activation](signal)
            rate = self.dropout if depth else self.input_dropout
            if key is not None and rate is not None:
                kept = keep_mask(keys.fold(key, depth), rate, signal.shape)
                signal = jnp.where(kept, signal * (1 / (1 - rate)), 0)
            layer = weights.params[f"layer{depth}"]
            signal = layer["weight"] @ signal + layer["bias"][:, None]
        return signal.T, weights.state


def mlp(
    hidden: Swept[int | Sequence[int]] = (100,),
    *,
    activation: Swept[str] = "relu",
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    dropout: Swept[float] = 0.0,
    input_dropout: Swept[float] = 0.0,
) -> FeedForward:
    """Multilayer perceptron: fully connected hidden layers of any widths.

    Each layer computes `activation(W h + b)`. Weights start as `init_scale` times a draw from
    `initialiser`, and biases at zero. While training, hidden units are dropped with probability
    `dropout` and inputs with `input_dropout`, and the rest are scaled up to keep their mean.
    """
    return linear(
        output_activation=output_activation,
        initialiser=initialiser,
        init_scale=init_scale,
        input_dropout=input_dropout,
    ).replace(
        hidden=each(_widths, hidden),
        activation=checks.choice("activation", activation, activations.HIDDEN),
        dropout=checks.number_or_off("dropout", dropout, below=1),
    )


def linear(
    *,
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    input_dropout: Swept[float] = 0.0,
) -> FeedForward:
    """One layer, W x + b: linear regression, or logistic regression under cross-entropy."""
    return FeedForward(
        hidden=(),
        activation="linear",
        output_activation=checks.choice("output_activation", output_activation, activations.OUTPUT),
        initialiser=checks.choice("initialiser", initialiser, initialisers.INITIALISERS),
        init_scale=checks.number("init_scale", init_scale),
        dropout=None,
        input_dropout=checks.number_or_off("input_dropout", input_dropout, below=1),
    )


def _widths(hidden: Any) -> tuple[int, ...]:
    widths = [hidden] if isinstance(hidden, numbers.Number | str | None) else list(hidden)
    if not widths:
        raise SetupError("hidden is empty; give at least one width, or use the linear model")
    return tuple(checks.count("hidden", width) for width in widths)
