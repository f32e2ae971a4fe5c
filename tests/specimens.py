"""Users' own models, losses and metrics, and small data sets, for the tests to share."""

import contextlib
import socket
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import linen, nnx

import jaxnets as jn

FIXTURES = Path(__file__).parent / "fixtures"
#: XLA options that compile more quickly, and those that undo them.
QUICKLY = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
AS_FOR_USERS = {"xla_backend_optimization_level": 3}


def flat(ensemble):
    """(members, parameters)."""
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(ensemble.params)])


def assert_same_runs(one, other, *, exactly=False):
    """To rounding, or bit for bit."""
    for mine, theirs in zip(one.record.results.weights, other.record.results.weights, strict=True):
        assert mine.keys() == theirs.keys()
        for name in mine:
            np.testing.assert_allclose(mine[name], theirs[name], rtol=0, atol=0 if exactly else 2e-5)
    for table in (lambda run: run.members, jn.Run.curves):
        pd.testing.assert_frame_equal(table(one), table(other), **{"check_exact": True} if exactly else {"atol": 2e-5})


def devices(count):
    if len(jax.devices()) < count:
        pytest.skip(f"there are not {count} devices")
    return jax.devices()[:count]


def loopback_address():
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{spare.getsockname()[1]}"


@contextlib.contextmanager
def warnings_shown():
    """As for users, rather than as errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        yield


def whole(x, y, **options):
    """Data that is all for training, and not scaled."""
    return jn.data.from_arrays(x, y, **{"validation": 0, "test": 0, "scale": "none"} | options)


def utterances(count=30, seed=0):
    """Sequences of 2 to 6 steps of 3 features, and three classes that shift them."""
    random, y = np.random.default_rng(seed), np.arange(count) % 3
    return [random.normal(size=(2 + at % 5, 3)) + np.eye(3)[label] for at, label in enumerate(y)], y


def init(key, inputs, outputs):
    first, second = jax.random.split(key)
    return {"a": jax.random.normal(first, (inputs, 5)) / 2, "c": jax.random.normal(second, (5, outputs)) / 2}


def apply(params, x, key=None):
    hidden = jnp.tanh(x @ params["a"])
    return (hidden if key is None else hidden * jax.random.bernoulli(key, np.float32(0.8), hidden.shape)) @ params["c"]


class Linen(linen.Module):
    outputs: int
    hidden: tuple[int, ...] = (5,)

    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(use_running_average=not train, momentum=0.5)(linen.Dense(self.hidden[0], use_bias=False)(x))
        return linen.Dense(self.outputs)(linen.Dropout(0.2, deterministic=not train)(jnp.tanh(x)))


class NNX(nnx.Module):
    def __init__(self, inputs, outputs, rngs):
        self.first, self.last = nnx.Linear(inputs, 5, use_bias=False, rngs=rngs), nnx.Linear(5, outputs, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(5, momentum=0.5, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, x):
        return self.last(self.dropout(jnp.tanh(self.norm(self.first(x)))))


def narrow(dropout=0.0):
    return jn.models.mlp(3, dropout=dropout)


def absolute(outputs, targets):
    return jnp.abs(outputs - targets)
