"""What the hidden units do."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from jaxnets.core.examples import Task
from jaxnets.core.model import Inputs, Lengths, Weights
from jaxnets.engine.reading import Reading
from jaxnets.run.ensemble import Ensemble, require_ensemble


def hidden_activations(ensemble: Ensemble, x: Any) -> dict[str, Float[np.ndarray, "members examples ..."]]:
    """Each hidden layer's (members, examples, units), with an axis of steps before the units for sequences.

    They are NaN for a member that diverged, and past the end of a sequence. Of a Flax Linen module, they are
    what each of its submodules returns.
    """
    found = read_layers(require_ensemble(ensemble), x, _hidden)
    order = ensemble.model.wiring(ensemble.coding.outline(1, ensemble.precision).train)
    return {name: found[name] for name in (*order, *found) if name in found}


def read_layers(
    ensemble: Ensemble, x: Any, reading: Reading, unit: int | None = None
) -> dict[str, Float[np.ndarray, "members examples ..."]]:
    """Each array that `reading` gives, or one `unit` of its last axis. The host picks that, so all share a program."""
    inputs, found = ensemble.inputs(x), {}
    for members, rows, block in ensemble.read(reading, inputs):
        for name, of_all_units in block.items():
            values = of_all_units if unit is None else of_all_units[..., unit]
            if name not in found:
                found[name] = np.full(
                    (len(ensemble.members), len(inputs.x), *values.shape[2:]), np.nan, ensemble.precision
                )
            found[name][members, rows] = values
    return found


def _hidden(parts: Any, task: Task, weights: Weights, x: Inputs, lengths: Lengths) -> dict[str, Array]:
    return parts[0].hidden_layers(weights, x, lengths)
