"""Networks of Gaussian radial basis functions."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import checks, keys
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Batch, Examples, Outline
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each
from jaxnets.kernels.draws import Shuffle
from jaxnets.models import layers
from jaxnets.models.kmeans import kmeans, squared_distances
from jaxnets.models.layers import Hidden, Layered

_DEFAULT_CENTRES, _MOST_CENTRES = 100, 20_000
# k-means sees a random sample of at least this many examples, and of this many for each centre.
_SAMPLE, _SAMPLE_A_CENTRE = 4096, 10


class RBF(Layered):
    """Parameters are `{"layer0": {"centre": (units, inputs), "log_gamma": (units,)}, "layer1": {"weight", "bias"}}`.

    Training the logarithm keeps each gamma positive.
    """

    #: Zero for a choice from the data.
    gamma: float
    hidden: tuple[int, ...] | None = static()
    centres: str = static()

    @property
    def output_layer(self) -> str:
        return "layer1"

    @property
    def reads_all_examples(self) -> bool:
        return True

    def resolve(self, outline: Outline) -> RBF:
        train = outline.train
        default = train.size if self.centres == "examples" else min(_DEFAULT_CENTRES, train.size)
        (units,) = layers.resolve_widths(self.hidden or (default,), train.size, layers.input_size(train))
        if units > (most := min(train.size, _MOST_CENTRES)):
            raise SetupError(
                f"an rbf of {units:,} centres has more than the {most:,} that are possible here; set hidden lower"
            )
        return self.replace(hidden=(units,))

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        output = self.new_layer(keys.fold(key, 1), train.task.outputs, self._units, train.dtype)
        sample = _sample(keys.fold(key, 0), train, max(_SAMPLE, _SAMPLE_A_CENTRE * self._units))
        if self.centres == "kmeans":
            centres = kmeans(keys.fold(key, 2), layers.columns(sample.x), self._units)
        else:
            chosen = _sample(keys.fold(key, 0), train, self._units)
            centres, output["weight"] = layers.columns(chosen.x).T, self.init_scale * _votes(chosen, train)
        gamma = jnp.where(self.gamma > 0, self.gamma, _usual_gamma(centres, layers.columns(sample.x)))
        gaussians = {"centre": centres, "log_gamma": jnp.full(self._units, jnp.log(gamma), train.dtype)}
        return Weights({"layer0": gaussians, "layer1": output})

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return layers.affine(weights.params["layer1"], _gaussians(weights.params["layer0"], x)).T, weights.state

    def decays(self, params: PyTree) -> PyTree:
        """Only the output weights: pulling centres to the origin would not make the function simpler."""
        return {"layer0": {"centre": False, "log_gamma": False}, "layer1": {"weight": True, "bias": False}}

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch units"]]:
        return {"layer0": _gaussians(weights.params["layer0"], x).T}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        units, outputs = self._units, train.task.outputs
        return {
            "layer0": Wiring((units,), units * layers.input_size(train)),
            "layer1": Wiring((outputs,), outputs * (units + 1)),
        }

    @property
    def _units(self) -> int:
        assert self.hidden is not None
        return self.hidden[0]


def _gaussians(layer: layers.Layer, x: Inputs) -> Float[Array, "units batch"]:
    return jnp.exp(-jnp.exp(layer["log_gamma"])[:, None] * squared_distances(layer["centre"], layers.columns(x)))


def _sample(key: PRNGKeyArray, train: Examples, most: int) -> Batch:
    """Distinct examples at random; or all of them, in order."""
    if most >= train.size:
        return train.spaced(train.size)
    return train.take(Shuffle.draw(key, train.size).at(jnp.arange(most, dtype=jnp.int32), train.size))


def _votes(batch: Batch, train: Examples) -> Float[Array, "outputs units"]:
    """Each example's target: one-hot for several classes, and -1 or 1 for no or yes."""
    if train.task.kind == "multiclass":
        return jax.nn.one_hot(batch.y, train.task.outputs, dtype=train.dtype, axis=0)
    return 2 * batch.y.T - 1 if train.task.kind == "binary" else batch.y.T


def _usual_gamma(centres: Float[Array, "units inputs"], points: Float[Array, "inputs points"]) -> Float[Array, ""]:
    """A Gaussian whose deviation is the typical distance from an example to its second nearest centre.

    The nearest would not do, as it may be the example itself.
    """
    distances = squared_distances(centres, points[:, :: -(-points.shape[1] // 512)])
    typical = -jax.lax.top_k(-distances.T, min(2, len(centres)))[0][:, -1].mean()
    # Repeated examples can leave nothing but rounding.
    return 1 / (2 * jnp.where(typical > 1e-6 * distances.mean(), typical, distances.mean() + (distances.mean() <= 0)))


def rbf(
    hidden: Hidden | None = None,
    *,
    centres: Swept[str] = "kmeans",
    gamma: Swept[float] = 0.0,
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
) -> RBF:
    """Gaussian units exp(-gamma |x - c|^2) and a linear layer; centres, widths and weights are all trained.

    `centres="kmeans"` starts `hidden` (100) centres from k-means. `"examples"` puts them on that many
    random examples (all of them), with their targets as output weights: a Gaussian kernel classifier.
    Every unit starts with the same `gamma`; 0 picks it from the spacing of the centres.
    """
    return RBF(
        hidden=None if hidden is None else each(_one_layer, layers.widths(hidden)),
        centres=checks.choice("centres", centres, ("kmeans", "examples")),
        gamma=checks.number("gamma", gamma),
        **layers.shared_options(output_activation, initialiser, init_scale),
    )


def _one_layer(widths: Any) -> Any:
    if len(widths) > 1:
        raise SetupError(f"an rbf has one hidden layer, but hidden gives {len(widths)}; give one width")
    return widths
