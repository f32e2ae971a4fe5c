"""Shuffles and masks that cost far less than a training step, which `jax.random`'s do not on a CPU."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxnets.core.keys import mix

# After r rounds, a given pair keeps its distance with an excess probability of about 2 ** -r.
_ROUNDS = 24


def random_words(key: PRNGKeyArray, counters: Int[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """A random word for each counter."""
    words = jax.random.key_data(key)
    return mix(mix(counters.astype(jnp.uint32) + words[0]) ^ words[1])


def keep_mask(key: PRNGKeyArray, drop_rate: ArrayLike, shape: tuple[int, ...]) -> Bool[Array, "..."]:
    """True with probability 1 - `drop_rate`, resolved to 24 bits so that every precision agrees."""
    words = random_words(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))
    threshold = (jnp.asarray(drop_rate, jnp.float32) * 2**24).astype(jnp.int32)
    return (words >> 8).astype(jnp.int32) >= threshold


def signed_uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """From -1 up to 1, in float32 at every precision."""
    words = random_words(key, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape))
    return (words >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-23 - 1


class Shuffle(NamedTuple):
    """A random permutation that can be read at any position without being built.

    It is the swap-or-not shuffle of Hoang, Morris and Rogaway: each round pairs x with (pivot - x) mod n
    and swaps the pair on a hashed coin. That is a bijection for every n, with no loop to retry in.
    """

    pivots: Int[Array, " rounds"]
    salts: UInt32[Array, " rounds"]

    @classmethod
    def draw(cls, key: PRNGKeyArray, size: int) -> Shuffle:
        rounds = jnp.arange(_ROUNDS, dtype=jnp.uint32)
        return cls(random_below(key, rounds, size), random_words(key, rounds + _ROUNDS))

    def at(self, positions: Int[Array, " batch"], size: int) -> Int[Array, " batch"]:
        def swap_or_not(index: Array, round_: tuple[Array, Array]) -> tuple[Array, None]:
            pivot, salt = round_
            partner = pivot - index
            partner = partner + ((partner >> 31) & size)
            coin = mix(jnp.maximum(index, partner).astype(jnp.uint32) ^ salt).astype(jnp.int32)
            return jnp.where(coin < 0, partner, index), None

        return jax.lax.scan(swap_or_not, positions, (self.pivots, self.salts), unroll=2)[0]


def random_below(key: PRNGKeyArray, counters: Int[Array, " batch"], size: int) -> Int[Array, " batch"]:
    """Independent draws from range(size), one for each counter."""
    return jax.lax.rem(random_words(key, counters), np.uint32(size)).astype(jnp.int32)
