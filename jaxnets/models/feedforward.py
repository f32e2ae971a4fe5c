"""Fully connected layers: the multilayer perceptron, and the linear model as its case with none hidden."""

import itertools
from typing import Any

from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import activations, checks, keys
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept
from jaxnets.models import layers, layerwise
from jaxnets.models.layers import Hidden, Layered


class FeedForward(Layered):
    """Parameters are `{"layer0": {"weight": (units, inputs), "bias": (units,)}, "layer1": ...}`."""

    dropout: float | None
    input_dropout: float | None
    pretrain_epochs: int | None
    pretrain_lr: float | None
    hidden: tuple[int, ...] = static()
    activation: str = static()

    @property
    def name(self) -> str:
        return "mlp" if self.hidden else "linear"

    @property
    def hidden_activation(self) -> str | None:
        return self.activation if self.hidden else None

    @property
    def output_layer(self) -> str:
        return f"layer{len(self.hidden)}"

    @property
    def reads_all_examples(self) -> bool:
        return self.pretrain_epochs is not None

    def options(self) -> dict[str, Any]:
        unused = [] if self.hidden else ["hidden", "activation", "dropout"]
        unused += ["pretrain_epochs", "pretrain_lr"] if self.pretrain_epochs is None else []
        return {name: value for name, value in super().options().items() if name not in unused}

    def resolve(self, outline: Outline) -> FeedForward:
        train = outline.train
        return self.replace(hidden=layers.resolve_widths(self.hidden, train.size, layers.input_size(train)))

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        stack = [
            self.new_layer(keys.fold(key, depth), units, inputs, train.dtype)
            for depth, (inputs, units) in enumerate(self._shapes(train))
        ]
        if self.pretrain_epochs is not None and self.pretrain_lr is not None:
            lesson = layerwise.Lesson(activations.HIDDEN[self.activation], self.pretrain_epochs, self.pretrain_lr)
            stack[:-1] = layerwise.pretrain(stack[:-1], lesson, train, keys.fold(key, len(stack)))
        return Weights({f"layer{depth}": layer for depth, layer in enumerate(stack)})

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return layers.affine(weights.params[self.output_layer], self._signals(weights, x, key)[-1]).T, weights.state

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch units"]]:
        return {f"layer{depth}": signal.T for depth, signal in enumerate(self._signals(weights, x, None)[1:])}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        shapes = enumerate(self._shapes(train))
        return {f"layer{depth}": Wiring((units,), units * (inputs + 1)) for depth, (inputs, units) in shapes}

    def _shapes(self, train: Examples) -> list[tuple[int, int]]:
        return list(itertools.pairwise((layers.input_size(train), *self.hidden, train.task.outputs)))

    def _signals(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None) -> list[Float[Array, "units batch"]]:
        """The input of each layer."""
        signals = [layers.drop(layers.columns(x), self.input_dropout, key, 0)]
        for depth in range(len(self.hidden)):
            net = layers.affine(weights.params[f"layer{depth}"], signals[-1])
            signals.append(layers.drop(activations.HIDDEN[self.activation](net), self.dropout, key, depth + 1))
        return signals


def mlp(
    hidden: Hidden = (100,),
    *,
    activation: Swept[str] = "relu",
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    dropout: Swept[float] = 0.0,
    input_dropout: Swept[float] = 0.0,
    pretrain_epochs: Swept[int] = 0,
    pretrain_lr: Swept[float] | None = None,
) -> FeedForward:
    """Multilayer perceptron: fully connected hidden layers of any widths.

    Each layer computes `activation(W h + b)`. `hidden="auto"` is one layer of examples / inputs units.
    Weights start as `init_scale` times a draw from `initialiser`, and biases at zero. With
    `pretrain_epochs`, each hidden layer in turn is then trained as an autoencoder, by Adam at
    `pretrain_lr` (0.01). While training, hidden units are dropped with probability `dropout` and inputs
    with `input_dropout`, and the rest are scaled up to keep their mean.
    """
    epochs, lr = checks.count_or_off("pretrain_epochs", pretrain_epochs), None
    if epochs is not None:
        lr = checks.number("pretrain_lr", layerwise.DEFAULT_LR if pretrain_lr is None else pretrain_lr)
    elif pretrain_lr is not None:
        raise SetupError("pretrain_lr would be ignored, because pretrain_epochs is 0; set pretrain_epochs")
    return linear(
        output_activation=output_activation,
        initialiser=initialiser,
        init_scale=init_scale,
        input_dropout=input_dropout,
    ).replace(
        hidden=layers.widths(hidden),
        activation=checks.choice("activation", activation, activations.HIDDEN),
        dropout=checks.number_or_off("dropout", dropout, below=1),
        pretrain_epochs=epochs,
        pretrain_lr=lr,
    )


def linear(
    *,
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    input_dropout: Swept[float] = 0.0,
) -> FeedForward:
    """One layer, W x + b: linear or sigmoid units, or logistic regression under cross-entropy."""
    return FeedForward(
        hidden=(),
        activation="linear",
        dropout=None,
        input_dropout=checks.number_or_off("input_dropout", input_dropout, below=1),
        pretrain_epochs=None,
        pretrain_lr=None,
        **layers.shared_options(output_activation, initialiser, init_scale),
    )
