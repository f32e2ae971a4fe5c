"""Convolutional networks: any sequence of stages, and the usual stack of them by flags."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import activations, checks, keys
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.naming import IN_PYTHON
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept
from jaxnets.kernels import convolution
from jaxnets.kernels.convolution import Geometry, Pair, Planes
from jaxnets.kernels.pooling import POOLS
from jaxnets.models import layers
from jaxnets.models.layers import Layered
from jaxnets.models.stages import Activation, Convolution, Dense, Dropout, Euclidean, Pool, Shape, Stage, Subsample

Sizes = Swept[int | Sequence[int]]


class Placed(NamedTuple):
    """A stage, the name of the layer that it belongs to, and the shape of its input."""

    layer: str
    stage: Stage
    shape: Shape


class Convolutional(Layered):
    """Parameters are `{"layer0": {"weight", "bias"}, ...}`, for those layers that have any."""

    dropout: float | None
    _: KW_ONLY
    _placed: tuple[Placed, ...] = static(default=())

    def stages(self, image: Shape, outputs: int) -> Sequence[Stage]:
        """For images of (channels, height, width)."""
        raise NotImplementedError

    def frame(self, size: Pair) -> Pair:
        """The size to which `planes` pads or crops an image, about its centre."""
        return size

    def layer_names(self, count: int) -> Sequence[str]:
        return [f"layer{depth}" for depth in range(count)]

    def planes(self, state: PyTree, x: Inputs) -> Planes:
        return convolution.as_planes(x)

    @property
    def placed(self) -> tuple[Placed, ...]:
        return self._placed

    @property
    def hidden_activation(self) -> str | None:
        names = [one.stage.function for one in self._placed if isinstance(one.stage, Activation)]
        return max(names, key=activations.THRESHOLDS.__contains__, default=None)

    @property
    def examples_at_once(self) -> int | None:
        if self.dropout is not None:
            return None
        sizes = [math.prod(one.shape) for one in self._placed]
        dense = sum(one.stage.connections(one.shape) for one in self._placed if isinstance(one.stage, Dense))
        return convolution.examples_at_once(max(sizes), dense)

    @property
    def usual_loss(self) -> str | None:
        return "map" if isinstance(self._placed[-1].stage, Euclidean) else None

    @property
    def output_layer(self) -> str | None:
        return self._placed[-1].layer if isinstance(self._placed[-1].stage, Dense) else None

    def resolve(self, outline: Outline) -> Convolutional:
        train = outline.train
        image = train.x.shape[1:]
        if len(image) not in (2, 3) or train.lengths is not None:
            raise SetupError(
                f"model={self.name} needs images of one size, but examples have shape {image}; "
                "give x as (examples, height, width, channels)"
            )
        shape: Shape = (image[2] if len(image) == 3 else 1, *self.frame((image[0], image[1])))
        stages = [
            dataclasses.replace(stage, units=stage.units or train.task.outputs) if isinstance(stage, Dense) else stage
            for stage in self.stages(shape, train.task.outputs)
        ]
        names, placed = (
            iter(self.layer_names(sum(stage.is_layer for stage in stages))),
            [Placed("input", Dropout(), shape)],
        )
        for stage in stages:
            placed.append(Placed(next(names) if stage.is_layer else placed[-1].layer, stage, shape))
            shape = stage.output_shape(shape)
        if shape != (train.task.outputs,):
            raise SetupError(
                f"the last stage gives {shape}, but the data has {train.task.outputs} outputs; end with Dense()"
            )
        return self.replace(_placed=tuple(placed[1:]))

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        found = (
            (name, stage.init(self, keys.fold(key, depth), shape, train.dtype))
            for depth, (name, stage, shape) in enumerate(one for one in self._placed if one.stage.is_layer)
        )
        return Weights({name: layer for name, layer in found if layer})

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return self._signals(weights, x, key, only_last=True)[-1].T, weights.state

    def decays(self, params: PyTree) -> PyTree:
        return {name: {"weight": True, "bias": False} for name in params}

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch ..."]]:
        """Maps are channels-last, as images are."""
        outputs = zip(self._placed, self._signals(weights, x, None)[1:], strict=True)
        return {one.layer: signal.swapaxes(0, -1) for one, signal in outputs if one.layer != self._placed[-1].layer}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        shapes = (
            (name, stage.output_shape(shape), stage.connections(shape))
            for name, stage, shape in self._placed
            if stage.is_layer
        )
        return {name: Wiring((*units[1:], units[0]), connections) for name, units, connections in shapes}

    def diagonal_curvature(self, weights: Weights, x: Inputs, above: Float[Array, "outputs batch"]) -> PyTree:
        found: dict[str, layers.Layer] = {}
        for one, signal in zip(self._placed[::-1], self._signals(weights, x, None)[-2::-1], strict=True):
            own, above = one.stage.curvature(self._layer(weights, one), signal, above)
            found |= {one.layer: own} if own else {}
        return found

    def _feeds_pairs(self, depth: int) -> bool:
        """Whether this stage is a convolution that nothing but an activation parts from 2x2 pooling."""
        after = next(
            (one for one in self._placed[depth + 1 :] if not isinstance(one.stage, Activation)), self._placed[depth]
        )
        is_pooling = isinstance(after.stage, Pool | Subsample) and after.stage.view(after.shape) == (
            (2, 2),
            Geometry((2, 2)),
        )
        return is_pooling and isinstance(self._placed[depth].stage, Convolution)

    def _layer(self, weights: Weights, one: Placed) -> layers.Layer:
        return weights.params.get(one.layer, {}) if one.stage.is_layer else {}

    def _signals(
        self, weights: Weights, x: Inputs, key: PRNGKeyArray | None, *, only_last: bool = False
    ) -> list[Array]:
        """The input of each stage, and the output of the last. With `only_last`, the others may be in any layout."""
        signals = [self.planes(weights.state, x)]
        for depth, one in enumerate(self._placed):
            options = {"before_pairs": True} if only_last and self._feeds_pairs(depth) else {}
            signal = one.stage.apply(self._layer(weights, one), signals[-1], **options)
            signals.append(layers.drop(signal, self.dropout, key, depth) if isinstance(one.stage, Dropout) else signal)
        return signals


class Staged(Convolutional):
    _stages: tuple[Stage, ...] = static()

    @property
    def name(self) -> str:
        return f"{IN_PYTHON}convnet"

    def options(self) -> dict[str, Any]:
        return super().options() | {"stages": repr(list(self._stages))}

    def stages(self, image: Shape, outputs: int) -> Sequence[Stage]:
        return self._stages


class CNN(Convolutional):
    maps: tuple[int, ...] = static()
    kernel: tuple[int, ...] = static()
    stride: tuple[int, ...] = static()
    padding: str = static()
    groups: tuple[int, ...] = static()
    pool: str = static()
    pool_size: tuple[int, ...] = static()
    pool_stride: tuple[int, ...] | None = static()
    hidden: tuple[int, ...] = static()
    activation: str = static()

    def options(self) -> dict[str, Any]:
        return super().options() | {"pool_stride": self.pool_stride or self.pool_size}

    def stages(self, image: Shape, outputs: int) -> Sequence[Stage]:
        def at(name: str, depth: int) -> int:
            sizes = getattr(self, name) or self.pool_size
            if len(sizes) not in (1, len(self.maps)):
                raise SetupError(
                    f"{name} has {len(sizes)} numbers for {len(self.maps)} layers; give one, or one for each"
                )
            return sizes[depth % len(sizes)]

        found: list[Stage] = []
        for depth, maps in enumerate(self.maps):
            found.append(Convolution(maps, at("kernel", depth), at("stride", depth), self.padding, at("groups", depth)))
            found += [] if self.pool == "none" else [Pool(self.pool, at("pool_size", depth), at("pool_stride", depth))]
            found.append(Activation(self.activation))
        for units in filter(None, self.hidden):
            found += [Dropout(), Dense(units), Activation(self.activation)]
        return [*found, Dropout(), Dense()]


def cnn(
    maps: Sizes = (32, 64),
    *,
    kernel: Sizes = 3,
    stride: Sizes = 1,
    padding: Swept[str] = "same",
    groups: Sizes = 1,
    pool: Swept[str] = "max",
    pool_size: Sizes = 2,
    pool_stride: Sizes | None = None,
    hidden: Sizes = 0,
    activation: Swept[str] = "relu",
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    dropout: Swept[float] = 0.0,
) -> CNN:
    """Convolutional network: units of convolution, pooling and non-linearity, then dense layers.

    There is a unit for each of `maps`. `kernel`, `stride`, `groups`, `pool_size` and `pool_stride` are one
    number, or one for each unit. `pool` is "max", "sum", "average" or "none". `hidden` gives dense layers
    before the output, and `dropout` acts on the input of each dense layer.
    """
    sizes = {"maps": maps, "kernel": kernel, "stride": stride, "groups": groups, "pool_size": pool_size}
    return CNN(
        padding=checks.choice("padding", padding, ("same", "valid")),
        pool=checks.choice("pool", pool, (*POOLS, "none")),
        pool_stride=None if pool_stride is None else checks.counts("pool_stride", pool_stride),
        hidden=checks.counts("hidden", hidden, least=0),
        activation=checks.choice("activation", activation, activations.HIDDEN),
        dropout=checks.number_or_off("dropout", dropout, below=1),
        **{name: checks.counts(name, value) for name, value in sizes.items()},
        **layers.shared_options(output_activation, initialiser, init_scale),
    )


def convnet(
    stages: Sequence[Stage],
    *,
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
    dropout: Swept[float] = 0.0,
) -> Staged:
    """Any sequence of `jaxnets.models.stages`, from images to outputs. `dropout` acts at each `Dropout()`."""
    if not (isinstance(stages, Sequence) and stages and all(isinstance(stage, Stage) for stage in stages)):
        raise SetupError("convnet needs a list of stages, such as [Convolution(8), Activation(), Dense()]; correct it")
    if dropout and Dropout() not in stages:
        raise SetupError("dropout would be ignored, as no stage is Dropout(); add one")
    return Staged(
        _stages=tuple(stages),
        dropout=checks.number_or_off("dropout", dropout, below=1),
        **layers.shared_options(output_activation, initialiser, init_scale),
    )
