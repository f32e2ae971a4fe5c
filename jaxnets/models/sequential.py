"""What the time-delay and recurrent networks share: time on an axis of its own, and the reading out of it."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import activations, checks
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline, real_steps
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept
from jaxnets.models import layers
from jaxnets.models.layers import Hidden, Layered

Signal = Float[Array, "units steps batch"]


class Sequential(Layered):
    """Hidden layers in which no step depends on a later one, so that padding reaches no real step."""

    dropout: float | None
    input_dropout: float | None
    _: KW_ONLY
    hidden: tuple[int, ...] = static()
    activation: str = static()
    readout: str | None = static()

    def signals(self, params: PyTree, x: Signal, lengths: Lengths, key: PRNGKeyArray | None) -> list[Signal]:
        """The activations of each hidden layer."""
        raise NotImplementedError

    def fan_ins(self, train: Examples) -> list[int]:
        """The weights into one unit of each hidden layer."""
        raise NotImplementedError

    @property
    def reads_sequences(self) -> bool:
        return True

    @property
    def hidden_activation(self) -> str:
        return self.activation

    @property
    def output_layer(self) -> str | None:
        return self._last

    def resolve(self, outline: Outline) -> Sequential:
        train = outline.train
        usual = "steps" if train.task.per_step else "last" if outline.forecasts else "mean"
        readout = self.readout or usual
        if (readout == "steps") != train.task.per_step:
            has = "each step" if train.task.per_step else "each sequence"
            raise SetupError(f"readout={readout} does not suit data with a target for {has}; leave readout out")
        hidden = layers.resolve_widths(self.hidden, train.size, frame_size(train))
        return self.replace(hidden=hidden, readout=readout)

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return self.forward(weights, x, key, None)

    def forward(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None, lengths: Lengths) -> tuple[Net, PyTree]:
        inputs = self.drop(_frames(x), self.input_dropout, key, 0)
        top = self.signals(weights.params, inputs, lengths, key)[-1]
        top, output = self.drop(top, self.dropout, key, len(self.hidden)), weights.params[self._last]
        if self.readout == "steps":
            return layers.affine(output, top.reshape(len(top), -1)).reshape(-1, *top.shape[1:]).T, weights.state
        return layers.affine(output, self._pool(top, lengths)).T, weights.state

    def hidden_layers(
        self, weights: Weights, x: Inputs, lengths: Lengths
    ) -> dict[str, Float[Array, "batch steps units"]]:
        real = real_steps(lengths, *x.shape[:2])[..., None]
        signals = self.signals(weights.params, _frames(x), lengths, None)
        return {f"layer{depth}": jnp.where(real, signal.T, jnp.nan) for depth, signal in enumerate(signals)}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        steps, outputs = train.x.shape[1], train.task.outputs
        shapes = [(steps, units) for units in self.hidden] + [(steps, outputs) if train.task.per_step else (outputs,)]
        pairs = enumerate(zip(shapes, [*self.fan_ins(train), self.hidden[-1]], strict=True))
        return {f"layer{depth}": Wiring(shape, math.prod(shape) * (fan_in + 1)) for depth, (shape, fan_in) in pairs}

    @staticmethod
    def drop(signal: Signal, rate: float | None, key: PRNGKeyArray | None, depth: int) -> Signal:
        """One mask for all steps, so that no draw depends on how far the sequences were padded."""
        if key is None or rate is None:
            return signal
        return signal * layers.drop(jnp.ones_like(signal[:, :1]), rate, key, depth)

    @property
    def _last(self) -> str:
        return f"layer{len(self.hidden)}"

    def _pool(self, signal: Signal, lengths: Lengths) -> Float[Array, "units batch"]:
        _, steps, batch = signal.shape
        if self.readout == "last" and lengths is None:
            return signal[:, -1]
        counted = real_steps(lengths, batch, steps).T[None]
        if self.readout == "max":
            return jnp.where(counted, signal, -jnp.inf).max(1)
        if self.readout == "last" and lengths is not None:
            counted &= ~real_steps(lengths - 1, batch, steps).T[None]
        return jnp.where(counted, signal, 0).sum(1) / counted.sum(1).astype(signal.dtype)


def frame_size(train: Examples) -> int:
    """The inputs at one step. Of an image, a step is a row."""
    return math.prod(train.x.shape[2:])


def checked_options(
    hidden: Hidden, activation: Swept[str], readout: Swept[str] | None, dropouts: tuple[Swept[float], Swept[float]]
) -> dict[str, Any]:
    """The checked options of `Sequential`."""
    return {
        "hidden": layers.widths(hidden),
        "activation": checks.choice("activation", activation, activations.HIDDEN),
        "readout": None if readout is None else checks.choice("readout", readout, ("last", "mean", "max", "steps")),
        "dropout": checks.number_or_off("dropout", dropouts[0], below=1),
        "input_dropout": checks.number_or_off("input_dropout", dropouts[1], below=1),
    }


def _frames(x: Inputs) -> Signal:
    return x.reshape(*x.shape[:2], -1).T
