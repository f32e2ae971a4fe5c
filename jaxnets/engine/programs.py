"""The programs of a group of members: start, advance and score; and for streamed data, close.

Groups come and go members-first. An epoch is cut into stretches of steps, and `advance` runs from one
stretch boundary to another, so a call may be many epochs or part of one.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from jaxnets.core.examples import Examples
from jaxnets.core.model import Weights
from jaxnets.core.status import Status
from jaxnets.engine import member as one
from jaxnets.engine.member import Identity, Member, Moment
from jaxnets.engine.mesh import split_batch
from jaxnets.kernels.layouts import Layout
from jaxnets.objectives.problem import Tally


class Blueprint(NamedTuple):
    """The part of a plan that is compiled in. None of it changes a result by more than rounding."""

    layout: Layout
    stretch_steps: int
    scoring_rows: int
    mesh: Mesh | None = None


class Group(NamedTuple):
    members: Member
    curves: Float[Array, "members points metrics"]


class Shared(NamedTuple):
    """What training may see, which is no test row."""

    train: Examples
    val: Examples | None
    recorded_epochs: Int[Array, " points"]


def start(blueprint: Blueprint, identities: Identity, shared: Shared) -> Group:
    members = jax.vmap(one.start, (0, None))(identities, shared.train)
    shape = (len(identities.seed), len(shared.recorded_epochs), 1 if shared.val is None else 3)
    return Group(members, jnp.full(shape, jnp.nan, shared.train.dtype))


class _Loop(NamedTuple):
    members: Member
    curves: Float[Array, "points metrics members"]
    point: Int[Array, ""]
    epoch: Int[Array, ""]
    stretch: Int[Array, ""]


def advance(blueprint: Blueprint, group: Group, shared: Shared, span: Int[Array, "3"]) -> Group:
    """Run `span[2]` stretches from epoch `span[0]`, stretch `span[1]`; fewer if every member finishes."""
    layout, train, recipe = blueprint.layout, shared.train, group.members.identity.recipe
    stretches = -(-recipe.steps(train.size) // blueprint.stretch_steps)
    run_stretch = _stretch_runner(blueprint, group.members.identity, train)

    def when(holds: Bool[Array, ""], change: Callable[[_Loop], _Loop], loop: _Loop) -> _Loop:
        return change(loop) if stretches == 1 else lax.cond(holds, change, lambda same: same, loop)

    def open_epoch(loop: _Loop) -> _Loop:
        return loop._replace(members=layout.map(one.prepare, loop.members, Moment(train, loop.epoch, loop.stretch)))

    def close_epoch(loop: _Loop) -> _Loop:
        members, val, val_tally = loop.members, shared.val, None
        if val is not None:
            val_tally = _tally(blueprint, (members.identity, members.weights), val, val.size)
        return _close_epoch(layout, loop, shared, val_tally)

    def body(carry: tuple[Array, _Loop]) -> tuple[Array, _Loop]:
        left, loop = carry
        loop = when(loop.stretch == 0, open_epoch, loop)
        loop = loop._replace(members=run_stretch(loop.members, loop.epoch, loop.stretch), stretch=loop.stretch + 1)
        is_streamed = train.first is not None
        return left - 1, loop if is_streamed else when(loop.stretch == stretches, close_epoch, loop)

    def unfinished(carry: tuple[Array, _Loop]) -> Bool[Array, ""]:
        return (carry[0] > 0) & (carry[1].members.outcome.status == Status.RUNNING).any()

    return _leave(
        layout, lax.while_loop(unfinished, body, (span[2], _enter(layout, group, shared, span[0], span[1])))[1]
    )


def close(blueprint: Blueprint, own: tuple[Group, Tally | None], shared: Shared, epoch: Int[Array, ""]) -> Group:
    """End an epoch of streamed data, whose validation images the host has fed through `score`."""
    layout = blueprint.layout
    return _leave(
        layout, _close_epoch(layout, _enter(layout, own[0], shared, epoch, epoch), shared, layout.enter(own[1]))
    )


def score(blueprint: Blueprint, own: tuple[Identity, Weights], examples: Examples, size: Int[Array, ""]) -> Tally:
    """Tally the first `size` rows. Splits are padded to one length, so that one program serves them all."""
    return blueprint.layout.leave(_tally(blueprint, blueprint.layout.enter(own), examples, size))


def _enter(layout: Layout, group: Group, shared: Shared, epoch: Array, stretch: Array) -> _Loop:
    point = (shared.recorded_epochs <= epoch).sum(dtype=jnp.int32)
    return _Loop(layout.enter(group.members), jnp.moveaxis(group.curves, 0, -1), point, epoch, stretch)


def _leave(layout: Layout, loop: _Loop) -> Group:
    return Group(layout.leave(loop.members), jnp.moveaxis(loop.curves, -1, 0))


def _close_epoch(layout: Layout, loop: _Loop, shared: Shared, val_tally: Tally | None) -> _Loop:
    members, metrics, ran = layout.map(one.review, (loop.members, val_tally), (shared.train, shared.val))
    # Each epoch overwrites the point ahead of it, so a member's curve ends on its own last epoch.
    before = lax.dynamic_index_in_dim(loop.curves, loop.point, keepdims=False)
    point = jnp.where(layout.leave(ran)[None], jnp.stack(layout.leave(metrics)), before)
    curves = lax.dynamic_update_index_in_dim(loop.curves, point, loop.point, 0)
    epoch = loop.epoch + 1
    passed = (epoch >= shared.recorded_epochs[loop.point]).astype(jnp.int32)
    return _Loop(members, curves, loop.point + passed, epoch, jnp.int32(0))


def _stretch_runner(
    blueprint: Blueprint, identities: Identity, train: Examples
) -> Callable[[Member, Array, Array], Member]:
    layout, length, recipe, size = blueprint.layout, blueprint.stretch_steps, identities.recipe, train.size
    batch, steps, draws = recipe.batch(size), recipe.steps(size), recipe.draws_order(train)
    # Gathered here, outside every loop.
    full_batch = (
        train.spaced(size) if steps == 1 and not draws and train.first is None and not train.has_views else None
    )

    def run(members: Member, epoch: Array, stretch: Array) -> Member:
        first = stretch * length
        if draws:
            slots, _ = one.batch_slots(stretch, length * batch, size)
            order = jax.vmap(lambda seed: one.draw_order(recipe.order, seed, epoch, slots, size))(
                identities.seed_of("order")
            )
            order = order.reshape(-1, length, batch)

        def take_step(offset: Array, members: Member) -> Member:
            moment = Moment(train, epoch, first + offset)
            if draws:
                positions = split_batch(blueprint.mesh, lax.dynamic_index_in_dim(order, offset, 1, keepdims=False), 1)
                return layout.map(one.step, (members, layout.enter(positions)), moment)
            if train.has_views:
                slots = jnp.tile(one.batch_slots(moment.step, batch, size)[0], (len(identities.seed), 1))
                return layout.map(one.step, (members, layout.enter(split_batch(blueprint.mesh, slots, 1))), moment)
            common = full_batch or train.take(*one.batch_slots(moment.step, batch, size))
            return layout.map(one.step, (members, None), moment._replace(batch=split_batch(blueprint.mesh, common)))

        if steps == 1:
            return take_step(jnp.int32(0), members)
        # Unless the count is known when compiling, a GPU reports to the host after every step.
        count = jnp.minimum(length, steps - first) if steps % length else np.int32(length)
        return lax.fori_loop(np.int32(0), count, take_step, members)

    return run


def _tally(blueprint: Blueprint, own: tuple[Identity, Weights], examples: Examples, size: Array | int) -> Tally:
    blocks = -(-examples.size // blueprint.scoring_rows)
    rows = -(-examples.size // blocks)

    def add_block(block: Array, total: Tally) -> Tally:
        slots = block * rows + jnp.arange(rows, dtype=jnp.int32)
        chosen = jnp.minimum(slots, size - 1), slots < size
        batch = split_batch(blueprint.mesh, chosen if examples.has_views else examples.take(*chosen))
        return jax.tree.map(jnp.add, total, blueprint.layout.map(one.tally, own, (examples, batch)))

    zero = jnp.zeros(own[0].seed.shape, examples.dtype)
    if blocks == 1:
        return add_block(jnp.int32(0), Tally(zero, zero))
    return lax.fori_loop(jnp.int32(0), jnp.int32(-(-size // rows)), add_block, Tally(zero, zero))
