"""What a decoder keeps of the tokens that it wrote, and attention over that.

The hypotheses of one input share a row: slot `position * width + i` belongs to the i-th. Each reads
the slots of its own ancestors, so beams are reordered with no copy, and unused room is never read.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from t2t import sharding


class Past(NamedTuple):
    keys: jax.Array  # [batch, slots, heads, d_kv]
    values: jax.Array


class Place(NamedTuple):
    """Where the new tokens stand."""

    position: jax.Array  # [batch]
    lineage: jax.Array  # [batch, width, length]: which hypothesis each ancestor was.

    @property
    def visible(self) -> jax.Array:  # [batch, 1, length]
        return jnp.arange(self.lineage.shape[2]) <= self.position[:, None, None]


def extended(past: Past, new: Past, position: jax.Array) -> Past:
    """`new` has one slot for each hypothesis."""

    def write(earlier: jax.Array, own: jax.Array) -> jax.Array:
        by_position = earlier.reshape(len(own), -1, *own.shape[1:])
        return jax.vmap(lambda x, y, at: x.at[at].set(y))(by_position, own, position).reshape(
            earlier.shape
        )

    return jax.tree.map(write, past, new)


def _read(memory: jax.Array, slots: jax.Array, *rest: Any) -> jax.Array:
    return jax.vmap(lambda row, at: row.at[at, *rest].get(mode="promise_in_bounds"))(memory, slots)


def _logits(queries: jax.Array, keys: jax.Array, slots: jax.Array) -> jax.Array:
    # XLA gives a plain sum on a CPU to a library, for which it first writes out every product.
    # A sum of two arrays at once stays in the loop that reads them, and is six times as fast.
    parts = math.gcd(keys.shape[-1], 2)
    keys, queries = (x.reshape(*x.shape[:-1], parts, -1) for x in (keys, queries[:, :, None]))
    products = [
        _read(keys, slots, slice(None), part) * queries[..., part, :].astype(jnp.float32)
        for part in range(parts)
    ]
    return sum(jax.lax.reduce(products, [0.0] * parts, lambda a, b: [*map(jnp.add, a, b)], [4]))


def _mixed(weights: jax.Array, values: jax.Array, slots: jax.Array) -> jax.Array:
    if not sharding.on_cpu():
        return jnp.sum(_read(values, slots) * weights[..., None], axis=2)
    terms = (
        _read(values, slots[:, :, n]) * weights[:, :, n, :, None] for n in range(slots.shape[2])
    )
    return functools.reduce(jnp.add, terms)


def attend_to_past(
    queries: jax.Array,  # [batch, width, heads, d_kv]
    past: Past,
    place: Place,
    weigh: Callable[[jax.Array], jax.Array],  # Logits to weights: [batch, heads, width, length].
) -> jax.Array:  # [batch, width, heads, d_kv]
    _, width, length = place.lineage.shape
    # An accelerator reads all positions at once. A CPU goes only as far as the furthest row.
    size = min(8, length) if sharding.on_cpu() else length
    count = -(-length // size)
    reached = jnp.minimum(place.position.max() // size + 1, count) if count > 1 else 1
    slots = jnp.where(place.visible, jnp.arange(length) * width + place.lineage, 0)

    def whole_blocks(x: jax.Array) -> jax.Array:
        return jnp.pad(x, [(0, -length % size * (axis == 2)) for axis in range(x.ndim)])

    def block(x: jax.Array, number: Any) -> jax.Array:
        return jax.lax.dynamic_slice_in_dim(x, number * size, size, axis=2)

    def add_logits(number: jax.Array, logits: jax.Array) -> jax.Array:
        own = _logits(queries, past.keys, block(slots, number))
        return jax.lax.dynamic_update_slice_in_dim(logits, own, number * size, axis=2)

    def add_values(number: jax.Array, total: jax.Array) -> jax.Array:
        return total + _mixed(block(weights, number), past.values, block(slots, number))

    slots = whole_blocks(slots)
    logits = jax.lax.fori_loop(0, reached, add_logits, jnp.zeros((*slots.shape, queries.shape[2])))
    weights = whole_blocks(jnp.moveaxis(weigh(jnp.moveaxis(logits[:, :, :length], 3, 1)), 1, 3))
    return jax.lax.fori_loop(0, reached, add_values, jnp.zeros(queries.shape)).astype(queries.dtype)
