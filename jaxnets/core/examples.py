"""Examples as compiled programs see them."""

import dataclasses
from typing import Literal, NamedTuple

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxnets.core.parts import static


@dataclasses.dataclass(frozen=True)
class Task:
    """What is predicted: real numbers, one or more yes-or-no answers, or one class of several."""

    kind: Literal["regression", "binary", "multiclass"]
    outputs: int


class Batch(NamedTuple):
    """Scaled inputs, their targets, and a weight for each example that is zero for padding."""

    x: Float[Array, "batch *features"]
    y: Int[Array, " batch"] | Float[Array, "batch outputs"]
    weight: Float[Array, " batch"]


class Examples(struct.PyTreeNode):
    """One split: `rows` index into arrays that are held once, whatever the number of splits."""

    x: Shaped[Array, "all *features"]
    y: Int[Array, " all"] | Float[Array, "all outputs"]
    rows: Int[Array, " size"]
    #: (shift, gain) still to be applied, for inputs that are kept as bytes.
    scaling: tuple[Float[Array, "..."], Float[Array, "..."]] | None
    #: Each scaled target's unit, relative to the largest: squares of the true ones could overflow.
    target_unit: Float[Array, " outputs"]
    task: Task = static()

    @property
    def size(self) -> int:
        return self.rows.shape[0]

    @property
    def dtype(self) -> jnp.dtype:
        """The floating type of the run."""
        return self.target_unit.dtype

    def take(self, positions: Int[Array, " batch"], real: Bool[Array, " batch"] | None = None) -> Batch:
        """The examples at `positions` in this split; those that are not `real` are padding."""
        rows = _gather(self.rows, positions)
        x = _gather(self.x, rows).astype(self.dtype)
        if self.scaling is not None:
            shift, gain = (jnp.broadcast_to(term, x.shape) for term in self.scaling)
            x = (x - shift) * gain
        weight = jnp.ones(positions.shape, self.dtype) if real is None else real.astype(self.dtype)
        return Batch(x, _gather(self.y, rows), weight)

    def spaced(self, most: int) -> Batch:
        """Up to `most` examples, in order, evenly spread over the split."""
        return self.take(jnp.arange(0, self.size, -(-self.size // most), dtype=jnp.int32))


def _gather(array: Array, rows: Int[Array, " batch"]) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
