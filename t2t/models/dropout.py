"""Dropout from a counter hash.

JAX's own generator costs far more than the mask is worth, in time and in compilation. A few
integer operations on each element's index fuse into the surrounding loop instead.
"""

import dataclasses
import math
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Dropout:
    rate: float = dataclasses.field(metadata={"static": True})
    seed: jax.Array  # uint32, fresh for each batch.

    def within(self, *site: str) -> "Dropout":
        """With masks of its own."""
        salt = np.uint32(zlib.crc32("/".join(site).encode()))
        return Dropout(self.rate, _scramble(jnp.asarray(self.seed) ^ salt))


def _scramble(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def is_kept(index: Any, salt: jax.Array, rate: float) -> jax.Array:
    # An odd multiplier that depends on the salt keeps two masks from being shifted copies.
    return _scramble(index * (salt | 1) + salt) >= np.uint32(rate * 2**32)


def drop(x: jax.Array, dropout: Dropout | None, *site: str) -> jax.Array:
    """Zeroes a share of `x` and scales up the rest. Each `site` gets a mask of its own."""
    if dropout is None:
        return x
    salt = dropout.within(*site).seed
    # Axis by axis, so that each device works out the indices of its own part alone.
    index = sum(
        jax.lax.broadcasted_iota(jnp.uint32, x.shape, axis)
        * np.uint32(math.prod(x.shape[axis + 1 :]) % 2**32)
        for axis in range(x.ndim)
    )
    return jnp.where(is_kept(index, salt, dropout.rate), x * (1 / (1 - dropout.rate)), 0)
