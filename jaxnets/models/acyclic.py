"""Networks on any directed acyclic graph, evaluated a topological level at a time."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxnets.core import activations, checks, keys
from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Outline
from jaxnets.core.model import Inputs, Lengths, Net, Weights, Wiring
from jaxnets.core.parts import static
from jaxnets.core.sweeps import Swept, each
from jaxnets.models import graph, layers
from jaxnets.models.edges import Edges, read_edges
from jaxnets.models.graph import Level
from jaxnets.models.layers import Layered

# With fewer than this share of its possible edges, a level is cheaper as a sum over edges than as a matrix.
_SPARSE = 0.02


class DAG(Layered):
    """Parameters are `{"layer0": {"weight": (edges,), "bias": (units,)}, ...}`, a layer for each level.

    The outputs form the last. `layout()` names the entries.
    """

    edges: str = static()
    activation: str = static()
    _columns: tuple[int, ...] = static(default=())

    @property
    def hidden_activation(self) -> str | None:
        return self.activation if len(graph.generations(self.edges)) > 2 else None

    def layout(self) -> dict[str, dict[str, list[Any]]]:
        """Shaped like the parameters: the (source, target) of each weight, and the unit of each bias."""
        inputs, *later = graph.generations(self.edges)
        names: list[Any] = [dict(zip(self._input_columns, inputs, strict=True)), *later]
        found: dict[str, dict[str, list[Any]]] = {}
        for name, level in self._levels.items():
            sources = [names[depth][row] for depth, rows in level.reads.items() for row in rows]
            pairs = zip(level.edge_sources, level.edge_units, strict=True)
            found[name] = {"weight": [(sources[a], level.units[b]) for a, b in pairs], "bias": list(level.units)}
        return found

    def resolve(self, outline: Outline) -> DAG:
        train = outline.train
        graph.require_ends(graph.generations(self.edges)[-1], train.task.outputs, "output", "out of")
        return self.replace(_columns=graph.input_columns(self.edges, layers.input_size(train), outline.input_names))

    def init(self, key: PRNGKeyArray, train: Examples) -> Weights:
        params = {}
        for depth, (name, level) in enumerate(self._levels.items()):
            # Drawn as a full layer with the level's largest fan-in, of which each unit takes what it needs.
            slots = np.arange(len(level.edge_units)) - np.searchsorted(level.edge_units, level.edge_units)
            layer = self.new_layer(keys.fold(key, depth), len(level.units), int(slots.max()) + 1, train.dtype)
            params[name] = layer | {"weight": layer["weight"][level.edge_units, slots]}
        return Weights(params)

    def apply(self, weights: Weights, x: Inputs, key: PRNGKeyArray | None = None) -> tuple[Net, PyTree]:
        return self._signals(weights.params, x)[-1].T, weights.state

    def decays(self, params: PyTree) -> PyTree:
        return {name: {"weight": True, "bias": False} for name in params}

    def hidden_layers(self, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Float[Array, "batch units"]]:
        return {f"layer{depth}": signal.T for depth, signal in enumerate(self._signals(weights.params, x)[1:-1])}

    def wiring(self, train: Examples) -> dict[str, Wiring]:
        return {
            name: Wiring((len(one.units),), len(one.edge_units) + len(one.units)) for name, one in self._levels.items()
        }

    @property
    def _input_columns(self) -> tuple[int, ...]:
        return self._columns or tuple(range(len(graph.generations(self.edges)[0])))

    @property
    def _levels(self) -> dict[str, Level]:
        return {f"layer{depth}": level for depth, level in enumerate(graph.levels(self.edges, self._input_columns))}

    def _signals(self, params: PyTree, x: Inputs) -> list[Float[Array, "units batch"]]:
        """The inputs, each hidden level's activations, and the outputs' net inputs."""
        signals, levels = [layers.columns(x)], self._levels
        for name, level in levels.items():
            sources = jnp.concatenate([_rows(signals[depth], rows) for depth, rows in level.reads.items()])
            net = _weighted_sums(level, params[name]["weight"], sources) + params[name]["bias"][:, None]
            signals.append(net if len(signals) == len(levels) else activations.HIDDEN[self.activation](net))
        return signals


def _rows(signal: Array, rows: np.ndarray) -> Array:
    is_a_run = rows[-1] - rows[0] + 1 == len(rows)
    return signal[rows[0] : rows[-1] + 1] if is_a_run else signal[rows]


def _weighted_sums(
    level: Level, weight: Float[Array, " edges"], sources: Float[Array, "sources batch"]
) -> Float[Array, "units batch"]:
    units = len(level.units)
    density = len(weight) / (units * level.sources)
    if density < _SPARSE:
        terms = weight[:, None] * sources[level.edge_sources]
        return jax.ops.segment_sum(terms, level.edge_units, units, indices_are_sorted=True)
    if density < 1:
        places = level.edge_units * level.sources + level.edge_sources
        empty = jnp.zeros(units * level.sources, weight.dtype)
        weight = empty.at[places].set(weight, indices_are_sorted=True, unique_indices=True)
    return weight.reshape(units, level.sources) @ sources


def dag(
    edges: Swept[Edges] | None = None,
    *,
    activation: Swept[str] = "tanh",
    output_activation: Swept[str] = "linear",
    initialiser: Swept[str] = "glorot_uniform",
    init_scale: Swept[float] = 1.0,
) -> DAG:
    """A network on any directed acyclic graph of units, skip connections included.

    `edges` is (source, target) pairs, text such as "x1>h, x2>h, h>y, x1>y", or a file with an edge on each
    line. Units with no edge into them are the inputs, and those with none out of them the outputs, each
    in the order of their numbers. Inputs may instead bear the names of a DataFrame's columns.
    """
    if edges is None:
        raise SetupError('model=dag needs its edges; give a file, or text such as --edges="x1>h, x2>h, h>y"')
    return DAG(
        edges=each(_acyclic, edges),
        activation=checks.choice("activation", activation, activations.HIDDEN),
        **layers.shared_options(output_activation, initialiser, init_scale),
    )


def _acyclic(edges: Edges) -> str:
    text = read_edges(edges)
    graph.generations(text)
    return text
