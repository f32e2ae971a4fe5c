"""Outputs of trained members for new inputs."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, Float, Shaped

from jaxnets.core.errors import SetupError
from jaxnets.core.examples import Examples, Task
from jaxnets.core.keys import Purpose, stream
from jaxnets.core.model import Model, Weights
from jaxnets.data.coding import Coding
from jaxnets.engine import packing
from jaxnets.kernels.backend import precision_scope
from jaxnets.objectives import Loss

_MOST_ROWS = 1024
_MOST_MEMBERS, _GROUP_PARAMETERS = 256, 2**17


def restore_weights(
    model: Model, arrays: dict[str, np.ndarray], coding: Coding, train_size: int, precision: str
) -> Weights:
    """Stored arrays, members first, as the pytree that `model` makes."""
    task, shaped = coding.targets.task, jax.ShapeDtypeStruct
    y = shaped((train_size,), np.int32) if task.kind == "multiclass" else shaped((train_size, task.outputs), precision)
    x, rows = shaped((train_size, *coding.input_shape), precision), shaped((train_size,), np.int32)
    train = Examples(x, y, rows, None, shaped((task.outputs,), precision), task)  # type: ignore[arg-type]
    with precision_scope(precision):
        template = jax.eval_shape(lambda examples: model.init(stream(0, Purpose.INIT), examples), train)
    wanted = {name: leaf.shape for name, leaf in template.named().items()}
    stored = {name: array.shape[1:] for name, array in arrays.items()}
    if stored != wanted:
        raise SetupError(f"the run holds weights {stored}, but the model has {wanted}; give the model it trained")
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in wanted])


def member_outputs(
    model: Model,
    loss: Loss,
    weights: Weights,
    coding: Coding,
    precision: str,
    x: Shaped[np.ndarray, "examples *features"],
) -> Iterator[tuple[np.ndarray, slice, Float[np.ndarray, "members rows outputs"]]]:
    """Blocks of (member numbers, rows, outputs in the targets' own units), so that memory stays bounded."""
    leaves = jax.tree.leaves(weights)
    members, parameters = len(leaves[0]), sum(leaf[0].size for leaf in leaves)
    width = max(1, min(members, _MOST_MEMBERS, _GROUP_PARAMETERS // parameters))
    # Padding to a power of two lets inputs of many lengths share a few programs.
    block = min(_MOST_ROWS, 1 << (len(x) - 1).bit_length())
    scaler = coding.scaler_for(model.output_activation)
    with precision_scope(precision):
        packs = [
            pack._replace(arrays=jax.device_put(pack.arrays))
            for pack in packing.deal(np.arange(members), weights, width)
        ]
    for first in range(0, len(x), block):
        rows = slice(first, first + block)
        inputs = coding.input_scaler.apply(x[rows], precision)
        padded = np.resize(inputs, (block, *inputs.shape[1:]))
        for numbers, group in packs:
            with precision_scope(precision):
                outputs = np.asarray(_outputs(model, loss, coding.targets.task, group, padded))
            yield numbers, rows, scaler.undo(outputs[: len(numbers), : len(inputs)])


@functools.partial(jax.jit, static_argnums=2)
def _outputs(
    model: Model, loss: Loss, task: Task, group: Weights, x: Float[Array, "rows *features"]
) -> Float[Array, "members rows outputs"]:
    return jax.vmap(lambda weights: loss.outputs(model.apply(weights, x)[0].T, task, model.output_activation).T)(group)
