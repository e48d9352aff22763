"""What a decoder keeps of the tokens that it wrote, and attention over that.

The hypotheses of one input share a row: slot `position * width + i` belongs to the i-th. Each reads
the slots of its own ancestors, so beams are reordered with no copy, and unused room is never read.
"""

import functools
import math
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
    sums = jax.lax.reduce(products, [0.0] * parts, lambda a, b: [*map(jnp.add, a, b)], [4])
    return functools.reduce(jnp.add, sums)


def _mixed(weights: jax.Array, values: jax.Array, slots: jax.Array) -> jax.Array:
    if not sharding.on_cpu():
        return jnp.sum(_read(values, slots) * weights[..., None], axis=2)
    terms = (
        _read(values, slots[:, :, n]) * weights[:, :, n, :, None] for n in range(slots.shape[2])
    )
    return functools.reduce(jnp.add, terms)


class _Blocks:
    """An accelerator reads all positions at once. A CPU goes only as far as the furthest row."""

    def __init__(self, place: Place) -> None:
        _, width, self.length = place.lineage.shape
        self.size = min(8, self.length) if sharding.on_cpu() else self.length
        count = -(-self.length // self.size)
        self.reached = jnp.minimum(place.position.max() // self.size + 1, count) if count > 1 else 1
        slots = jnp.arange(self.length) * width + place.lineage
        self.slots = self.padded(jnp.where(place.visible, slots, 0))

    def padded(self, x: jax.Array) -> jax.Array:  # [batch, width, length, ...]
        return jnp.pad(x, [(0, -self.length % self.size * (axis == 2)) for axis in range(x.ndim)])

    def of(self, x: jax.Array, number: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice_in_dim(x, number * self.size, self.size, axis=2)


def past_logits(
    queries: jax.Array,  # [batch, width, heads, d_kv]
    keys: jax.Array,
    place: Place,
) -> jax.Array:  # [batch, heads, width, length]
    blocks = _Blocks(place)

    def add(number: jax.Array, logits: jax.Array) -> jax.Array:
        own = _logits(queries, keys, blocks.of(blocks.slots, number))
        return jax.lax.dynamic_update_slice_in_dim(logits, own, number * blocks.size, axis=2)

    empty = jnp.zeros((*blocks.slots.shape, queries.shape[2]))
    return jnp.moveaxis(
        jax.lax.fori_loop(0, blocks.reached, add, empty)[:, :, : blocks.length], 3, 1
    )


def past_mixed(
    weights: jax.Array,  # [batch, heads, width, length]
    values: jax.Array,
    place: Place,
) -> jax.Array:  # [batch, width, heads, d_kv]
    blocks = _Blocks(place)
    weights = blocks.padded(jnp.moveaxis(weights, 1, 3))

    def add(number: jax.Array, total: jax.Array) -> jax.Array:
        return total + _mixed(blocks.of(weights, number), values, blocks.of(blocks.slots, number))

    empty = jnp.zeros((*weights.shape[:2], *values.shape[2:]))
    return jax.lax.fori_loop(0, blocks.reached, add, empty)
