"""Examples as compiled programs see them."""

import dataclasses
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxnets.core.parts import static


@dataclasses.dataclass(frozen=True)
class Task:
    """What is predicted: real numbers, one or more yes-or-no answers, or one class of several."""

    kind: Literal["regression", "binary", "multiclass"]
    outputs: int
    #: Whether every step of a sequence has a target of its own.
    per_step: bool = False


class Slopes(NamedTuple):
    """Target derivatives, NaN where unknown, along `directions` or else along each input."""

    values: Float[Array, "batch outputs directions"]
    directions: Float[Array, "batch directions inputs"] | None


class Batch(NamedTuple):
    """Scaled inputs, their targets, and a weight for each example that is zero for padding."""

    x: Float[Array, "batch *features"]
    y: Int[Array, "batch *steps"] | Float[Array, "batch *steps outputs"]
    weight: Float[Array, " batch"]
    #: For sequences of unequal length, the steps of each that are not padding.
    lengths: Int[Array, " batch"] | None = None
    slopes: Slopes | None = None
    #: What the user's weights make each example count for, in a loss and in an error. They average 1 over a split.
    emphasis: Float[Array, "batch 2"] | None = None


class Scaling(NamedTuple):
    """`(value - shift) * gain`, with `fill` in place of NaN."""

    shift: Float[Array, "*views columns"]
    gain: Float[Array, "*views columns"]
    fill: Float[Array, "*views columns"] | None = None

    def apply(self, values: Array) -> Array:
        shift, gain, fill = jax.tree.map(lambda term: jnp.broadcast_to(term, values.shape), self)
        return ((values if fill is None else jnp.where(jnp.isnan(values), fill, values)) - shift) * gain


class Examples(struct.PyTreeNode):
    """One split: `rows` index into arrays that are held once, whatever the number of splits.

    Where members split the data differently, `views` is a leading axis, from which `seen_by` picks a member's own.
    """

    x: Shaped[Array, "all *features"]
    y: Int[Array, "all *steps"] | Float[Array, "all *steps outputs"]
    rows: Int[Array, "*views size"]
    #: Still to be applied, to inputs that are kept as bytes or that each view scales for itself.
    scaling: Scaling | None
    #: Each scaled target's unit, relative to the largest: squares of the true ones could overflow.
    target_unit: Float[Array, "*views outputs"]
    lengths: Int[Array, " all"] | None
    slopes: Slopes | None
    task: Task = static()
    #: For streamed data, `x` holds only a block: the examples from this position on, going round at the end.
    first: Int[Array, ""] | None = None
    target_scaling: Scaling | None = None
    emphasis: Float[Array, "*views all 2"] | None = None
    view: Int[Array, ""] | None = None

    @property
    def has_views(self) -> bool:
        return self.rows.ndim == 2

    def seen_by(self, view: Int[Array, ""] | None) -> Examples:
        """The long arrays stay whole, or every member would gather a copy of its rows."""
        if view is None:
            return self
        short = {"scaling": self.scaling, "target_scaling": self.target_scaling, "target_unit": self.target_unit}
        return self.replace(view=view, **jax.tree.map(lambda array: _gather(array, view), short))

    @property
    def size(self) -> int:
        return self.rows.shape[-1]

    @property
    def answers(self) -> Int[Array, ""] | int:
        """What scores are averaged over: the examples, or their steps where each has a target."""
        if not self.task.per_step:
            return self.size
        return self.size * self.x.shape[1] if self.lengths is None else _gather(self.lengths, self.own_rows).sum()

    @property
    def own_rows(self) -> Int[Array, " size"]:
        return self.rows if self.view is None else _gather(self.rows, self.view)

    @property
    def dtype(self) -> jnp.dtype:
        """The floating type of the run."""
        return self.target_unit.dtype

    def take(self, positions: Int[Array, " batch"], real: Bool[Array, " batch"] | None = None) -> Batch:
        """The examples at `positions` in this split; those that are not `real` are padding."""
        rows = self._own(self.rows, positions)
        x = _gather(self.x, rows if self.first is None else (positions - self.first) % self.size).astype(self.dtype)
        weight = jnp.ones(positions.shape, self.dtype) if real is None else real.astype(self.dtype)
        y, lengths, slopes = jax.tree.map(lambda array: _gather(array, rows), (self.y, self.lengths, self.slopes))
        if self.scaling is not None:
            x = self.scaling.apply(x)
            x = x if lengths is None else jnp.where(real_steps(lengths, *x.shape[:2])[:, :, None], x, 0)
        y = y if self.target_scaling is None else self.target_scaling.apply(y)
        return Batch(x, y, weight, lengths, slopes, None if self.emphasis is None else self._own(self.emphasis, rows))

    def _own(self, array: Array, places: Int[Array, " batch"]) -> Array:
        if self.view is None:
            return _gather(array, places)
        return array.at[self.view, places].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def resident(self) -> Examples:
        """The examples that are on the device."""
        if self.first is None:
            return self
        places = jnp.arange(min(len(self.x), self.size), dtype=jnp.int32)
        rows = self.rows[(self.first + places) % self.size]
        y, emphasis = jax.tree.map(lambda array: array[rows], (self.y, self.emphasis))
        return self.replace(y=y, emphasis=emphasis, rows=places, first=None)

    def spaced(self, most: int) -> Batch:
        """Up to `most` examples, in order, evenly spread over those that are on the device."""
        held = self.resident()
        return held.take(jnp.arange(0, held.size, -(-held.size // most), dtype=jnp.int32))


class Outline(NamedTuple):
    """What is known of the data before training. `train` holds shapes in place of arrays."""

    train: Examples
    input_names: tuple[str, ...] = ()
    #: Whether the examples are windows on a series, whose targets lie just after them.
    forecasts: bool = False


def real_steps(lengths: Int[Array, " batch"] | None, batch: int, steps: int) -> Bool[Array, "batch steps"]:
    """Which steps of each sequence are not padding."""
    if lengths is None:
        return jnp.ones((batch, steps), bool)
    return jnp.arange(steps, dtype=lengths.dtype)[None] < lengths[:, None]


def _gather(array: Array, rows: Int[Array, "*batch"]) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
