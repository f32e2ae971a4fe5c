"""A model's layers, with their shapes, parameters and connections."""

import dataclasses
from typing import Any

import pandas as pd

from jaxnets.analysis.text import aligned
from jaxnets.config.recipes import resolve_models
from jaxnets.config.settings import describe
from jaxnets.core.examples import Outline
from jaxnets.core.model import Model, by_layer
from jaxnets.data import Dataset
from jaxnets.engine.reading import starting_shapes

_LONGEST_OPTION = 60


@dataclasses.dataclass(frozen=True, repr=False)
class Architecture:
    """Prints as a table. `connections` are those used for one example, biases included; None if unknown."""

    title: str
    #: A row for each layer: `layer`, `units`, `arrays`, `parameters` and `connections`.
    layers: pd.DataFrame
    parameters: int
    connections: int | None

    def __repr__(self) -> str:
        def count(value: Any) -> str:
            return "-" if pd.isna(value) else f"{value:,}"

        layers = self.layers
        columns = {
            "layer": [*layers["layer"], "total"],
            "units": [*(_shape(units) or "-" for units in layers["units"]), ""],
            "arrays": [
                *(", ".join(f"{name} {_shape(shape) or 1}" for name, shape in one.items()) for one in layers["arrays"]),
                "",
            ],
            "parameters": list(map(count, [*layers["parameters"], self.parameters])),
            "connections": list(map(count, [*layers["connections"], self.connections])),
        }
        return "\n".join([self.title, *aligned(columns, left=("layer", "arrays"))])


def summary(model: Any, data: Dataset) -> Any:
    """The layers that `model` has on `data`: an `Architecture` to print, or for a sweep a list of them."""
    models, data = resolve_models(model, data)
    found = [_architecture(one, data.outline("float32")) for one in models]
    return found[0] if len(found) == 1 else found


def _architecture(model: Model, outline: Outline) -> Architecture:
    wiring = model.wiring(outline.train)
    arrays: dict[str, dict[str, Any]] = {name: {} for name in wiring}
    arrays |= by_layer(starting_shapes(model, outline).params)
    sizes = [sum(leaf.size for leaf in leaves.values()) for leaves in arrays.values()]
    layers = pd.DataFrame(
        {
            "layer": list(arrays),
            "units": [wiring[name].units if name in wiring else () for name in arrays],
            "arrays": [{name: leaf.shape for name, leaf in reversed(leaves.items())} for leaves in arrays.values()],
            "parameters": sizes,
            "connections": pd.array([wiring[name].connections if name in wiring else None for name in arrays], "Int64"),
        }
    )
    options = describe(model)
    chosen = [f"{name}={value}" for name, value in options.items() if value and name != "model"]
    shown = " ".join(text for text in chosen if len(text) <= _LONGEST_OPTION and not text.startswith("init"))
    title = f"{options['model']} on {_shape(outline.train.x.shape[1:])} inputs: {shown}"
    return Architecture(title, layers, sum(sizes), sum(one.connections for one in wiring.values()) or None)


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
