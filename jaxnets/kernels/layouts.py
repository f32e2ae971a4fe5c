"""The three ways to run a function written for one member over a group of them."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from jaxnets.kernels import cpu, lanes, rewrite

LayoutName = Literal["lanes", "vmap", "single"]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where a group's member axis lies inside a program: last, first, or nowhere for a group of one."""

    name: LayoutName
    platform: str

    def enter(self, group: PyTree) -> PyTree:
        """From members-first arrays, which is how groups are held between programs."""
        if self.name == "single":
            return jax.tree.map(lambda leaf: leaf[0], group)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, self._axis), group)

    def leave(self, group: PyTree) -> PyTree:
        """Back to members-first arrays."""
        if self.name == "single":
            return jax.tree.map(lambda leaf: leaf[None], group)
        return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, self._axis, 0), group)

    def map(self, function: Callable[[Any, Any], Any], group: PyTree, shared: PyTree) -> PyTree:
        """`function(member, shared)` for each member of an entered `group`."""
        program, structure = rewrite.trace(function, jax.tree.map(self._one, group), shared)
        members, common = jax.tree.leaves(group), jax.tree.leaves(shared)
        if self.name == "lanes":
            return structure.unflatten(lanes.over_lanes(program, members, common))
        handle = cpu.tuned if self.platform == "cpu" else rewrite.bind

        def run(*member: Any) -> list[Any]:
            return [jnp.asarray(leaf) for leaf in rewrite.replay(program, [*member, *common], handle)]

        return structure.unflatten(run(*members) if self.name == "single" else jax.vmap(run)(*members))

    @property
    def _axis(self) -> int:
        return -1 if self.name == "lanes" else 0

    def _one(self, leaf: Any) -> jax.ShapeDtypeStruct:
        shape = {"lanes": leaf.shape[:-1], "vmap": leaf.shape[1:], "single": leaf.shape}[self.name]
        return jax.ShapeDtypeStruct(shape, leaf.dtype)
