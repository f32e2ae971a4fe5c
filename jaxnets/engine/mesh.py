"""The (members, data) mesh of devices, which may belong to several processes.

A group is cut along the members axis, and each row of the mesh runs its share alone. Along the data axis,
only the batch is declared split: XLA then adds up gradients, and batch statistics, over the row. So models,
losses and rules see a whole batch, and need not know of the mesh.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

MEMBERS, DATA = "members", "data"


def arrange(devices: Sequence[Any], members: int, least_columns: int = 1) -> Mesh | None:
    """A row for each member as far as the devices go, and what is left over along the data. None for one device."""
    count = len(devices)
    if count == 1:
        return None
    divisors = [
        rows for rows in range(1, count + 1) if count % rows == 0 and (rows == 1 or count // rows >= least_columns)
    ]
    rows = next((rows for rows in divisors if rows >= members), divisors[-1])
    return Mesh(np.array(devices).reshape(rows, -1), (MEMBERS, DATA))


def rows_of(mesh: Mesh | None) -> int:
    return 1 if mesh is None else mesh.shape[MEMBERS]


def split_batch(mesh: Mesh | None, tree: PyTree, axis: int = 0) -> PyTree:
    """Inside a program: spread `axis` of each array along the data axis. It need not divide evenly."""
    if mesh is None or mesh.shape[DATA] == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, PartitionSpec(*[None] * axis, DATA))


def compile_for(
    mesh: Mesh, program: Callable[..., Any], args: Sequence[PyTree], options: dict[str, Any], donates: bool
) -> Callable[..., Any]:
    """`program`, whose first argument and whose result are members first, and whose other arguments are shared."""
    specs = (PartitionSpec(MEMBERS), *[PartitionSpec()] * (len(args) - 1))
    shardings = tuple(NamedSharding(mesh, spec) for spec in specs)
    by_hand = {MEMBERS} if mesh.shape[DATA] > 1 else {MEMBERS, DATA}
    by_row = jax.shard_map(program, mesh=mesh, in_specs=specs, out_specs=specs[0], axis_names=by_hand, check_vma=False)
    jitted = jax.jit(by_row, in_shardings=shardings, out_shardings=shardings[0], donate_argnums=(0,) * donates)
    compiled = jitted.lower(*args).compile(options)
    return lambda *values: compiled(*map(_put, values, shardings, strict=True))


def share(devices: Sequence[Any], tree: PyTree) -> PyTree:
    """A copy on every device."""
    mesh = arrange(devices, 1)
    return jax.device_put(tree) if mesh is None else _put(tree, NamedSharding(mesh, PartitionSpec()))


def fetch(array: Any) -> Any:
    """All of an array, parts of which other processes may hold. They must all ask at the same point."""
    if getattr(array, "is_fully_addressable", True):
        return array
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(array, tiled=True)


def _put(tree: PyTree, sharding: NamedSharding) -> PyTree:
    """Every process holds the same host arrays, and so fills its own devices."""

    def put(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and leaf.sharding.is_equivalent_to(sharding, leaf.ndim):
            return leaf
        return jax.make_array_from_callback(np.shape(leaf), sharding, leaf.__getitem__)

    return jax.tree.map(put, tree)
