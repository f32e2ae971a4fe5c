"""Flax with optax, as an experienced user writes it."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from flax import linen

from benchmarks.workloads import LR, MOMENTUM, Trainer, Workload

_OPTIMIZERS = {"sgd": optax.sgd(LR, MOMENTUM), "adam": optax.adam(LR)}
jax.config.update("jax_default_matmul_precision", None if jax.default_backend() == "cpu" else "highest")


class Net(linen.Module):
    workload: Workload

    @linen.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = self.workload.sizes[1:-1]
        if self.workload.kind == "lenet":
            for maps in (6, 16):
                x = linen.tanh(linen.avg_pool(linen.tanh(linen.Conv(maps, (5, 5), padding="VALID")(x)), (2, 2), (2, 2)))
            x, hidden = x.reshape(len(x), -1), (120, 84)
        elif self.workload.kind == "cnn":
            for maps in self.workload.sizes[:-1]:
                x = linen.relu(linen.max_pool(linen.Conv(maps, (3, 3))(x), (2, 2), (2, 2)))
            x, hidden = x.reshape(len(x), -1), ()
        elif self.workload.kind == "rnn":
            (x, _), hidden = linen.RNN(linen.SimpleCell(hidden[0]), return_carry=True)(x), ()
        for width in hidden:
            x = getattr(linen, self.workload.activation)(linen.Dense(width)(x))
        return linen.Dense(self.workload.sizes[-1])(x)


def _start(net: Net, key: jax.Array) -> Any:
    params = net.init(key, net.workload.data()[0][:1])
    return params, _OPTIMIZERS[net.workload.optimizer].init(params)


def _step(net: Net, state: Any, x: jax.Array, y: jax.Array) -> Any:
    params, moments = state
    grad = jax.grad(lambda p: optax.softmax_cross_entropy_with_integer_labels(net.apply(p, x), y).mean())(params)
    updates, moments = _OPTIMIZERS[net.workload.optimizer].update(grad, moments)
    return optax.apply_updates(params, updates), moments


def loop(workload: Workload) -> Trainer:
    """One member at a time, with a jitted step."""
    net, (x, y), random = Net(workload), jax.device_put(workload.data()), np.random.default_rng(0)
    state = _start(net, jax.random.key(0))
    step = jax.jit(lambda state, x, y, rows: _step(net, state, x[rows], y[rows]), donate_argnums=0)

    def train(epochs: int) -> int:
        nonlocal state
        for _ in range(epochs):
            for rows in random.permutation(workload.examples).astype(np.int32).reshape(-1, workload.batch):
                state = step(state, x, y, rows)
        jax.block_until_ready(state)
        return epochs * workload.examples

    return train


def stacked(workload: Workload) -> Trainer:
    """`vmap(scan(step))`. A full batch is neither shuffled nor gathered."""
    net, (x, y) = Net(workload), jax.device_put(workload.data())
    keys = jax.random.split(jax.random.key(0), workload.members)
    states = jax.vmap(functools.partial(_start, net))(keys)

    def train_member(state: Any, key: jax.Array, x: jax.Array, y: jax.Array, epochs: int) -> Any:
        def epoch(number: jax.Array, state: Any) -> Any:
            if workload.batch == workload.examples:
                return _step(net, state, x, y)
            order = jax.random.permutation(jax.random.fold_in(key, number), workload.examples)
            batches = order.reshape(-1, workload.batch)
            return jax.lax.scan(lambda state, rows: (_step(net, state, x[rows], y[rows]), None), state, batches)[0]

        return jax.lax.fori_loop(0, epochs, epoch, state)

    train_all = jax.jit(jax.vmap(train_member, (0, 0, None, None, None)), donate_argnums=0)

    def train(epochs: int) -> int:
        nonlocal states
        states = jax.block_until_ready(train_all(states, keys, x, y, epochs))
        return epochs * workload.examples * workload.members

    return train
