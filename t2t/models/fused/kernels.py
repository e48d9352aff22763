"""FlashAttention's kernels (Dao 2023) in Pallas, with segments, dropout and T5's bias.

Each program has one head of one row. The bias depends only on key minus query, so all the tiles
on one diagonal share theirs.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

from t2t.models.dropout import is_kept

_HIDDEN = -1e30


class Form(NamedTuple):
    block: int
    causal: bool
    dropout_rate: float
    keys: int  # Before padding.


class Refs(NamedTuple):
    """As a program sees them. Outside, all but the last two have the rows first."""

    queries: Any  # [length, d_kv]
    keys: Any
    values: Any
    start: Any  # [1]
    query_segments: Any  # [length]
    key_segments: Any
    key_ranges: Any  # [query blocks, 2]: the blocks of keys that each may see anything in.
    query_ranges: Any
    tiles: Any  # [diagonals, block, block], or None.
    seed: Any  # [1]


class Backward(NamedTuple):
    d_mixed: Any  # [length, d_kv]
    log_z: Any  # [length]
    sums: Any  # Of d_mixed times the output.


@dataclasses.dataclass(frozen=True)
class _Row:
    """`ref.at[row]`, which Triton's lowering cannot index again."""

    ref: Any
    row: jax.Array

    def __getitem__(self, index: Any) -> jax.Array:
        return self.ref[self.row, *jnp.index_exp[index]]


def _product(a: jax.Array, b: jax.Array, axes: tuple[int, int]) -> jax.Array:
    dimensions = ((axes[0],), (axes[1],)), ((), ())
    return jax.lax.dot_general(a.astype(b.dtype), b, dimensions, preferred_element_type=jnp.float32)


def _block(form: Form, ref: Any, number: jax.Array) -> jax.Array:
    return ref[pl.ds(number * form.block, form.block)]


def _tile(form: Form, refs: Refs, i: jax.Array, j: jax.Array) -> tuple[jax.Array, jax.Array, Any]:
    """For query block i and key block j: logits, which of them count, and dropout's factors."""
    shape = form.block, form.block
    rows = i * form.block + jax.lax.broadcasted_iota(jnp.int32, shape, 0)
    columns = j * form.block + jax.lax.broadcasted_iota(jnp.int32, shape, 1)
    logits = _product(_block(form, refs.queries, i), _block(form, refs.keys, j), (1, 1))
    if refs.tiles is not None:
        logits += refs.tiles[j - i + refs.tiles.shape[0] // 2]
    visible = _block(form, refs.query_segments, i)[:, None] == _block(form, refs.key_segments, j)
    if form.causal:
        visible &= columns <= rows
    factors: Any = 1.0
    if rate := form.dropout_rate:
        index = refs.start[0] + (rows * form.keys + columns).astype(jnp.uint32)
        factors = is_kept(index, refs.seed[0], rate).astype(jnp.float32) * np.float32(
            1 / (1 - rate)
        )
    return jnp.where(visible, logits, _HIDDEN), visible, factors


def forward(form: Form, refs: Refs, mixed: Any, log_z: Any) -> None:
    i = pl.program_id(0)

    def add(j: jax.Array, so_far: tuple) -> tuple:
        total, most, weight = so_far
        logits, visible, factors = _tile(form, refs, i, j)
        new_most = jnp.maximum(most, logits.max(axis=1))
        weights, fading = (
            jnp.where(visible, jnp.exp(logits - new_most[:, None]), 0),
            jnp.exp(most - new_most),
        )
        own = _product(weights * factors, _block(form, refs.values, j), (1, 0))
        return total * fading[:, None] + own, new_most, weight * fading + weights.sum(axis=1)

    nothing = jnp.zeros(mixed.shape), jnp.full(form.block, _HIDDEN), jnp.zeros(form.block)
    total, most, weight = jax.lax.fori_loop(
        refs.key_ranges[i, 0], refs.key_ranges[i, 1], add, nothing
    )
    weight = jnp.maximum(weight, 1e-30)
    mixed[...], log_z[...] = (total / weight[:, None]).astype(mixed.dtype), most + jnp.log(weight)


def _tile_gradients(
    form: Form, refs: Refs, back: Backward, i: jax.Array, j: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The weights after dropout, and the gradient of the logits."""
    logits, visible, factors = _tile(form, refs, i, j)
    weights = jnp.where(visible, jnp.exp(logits - _block(form, back.log_z, i)[:, None]), 0)
    d_kept = _product(_block(form, back.d_mixed, i), _block(form, refs.values, j), (1, 1))
    return weights * factors, weights * (d_kept * factors - _block(form, back.sums, i)[:, None])


def for_queries(form: Form, refs: Refs, back: Backward, d_queries: Any) -> None:
    i = pl.program_id(0)

    def add(j: jax.Array, total: jax.Array) -> jax.Array:
        _, d_logits = _tile_gradients(form, refs, back, i, j)
        return total + _product(d_logits, _block(form, refs.keys, j), (1, 0))

    blocks = refs.key_ranges[i, 0], refs.key_ranges[i, 1]
    total = jax.lax.fori_loop(*blocks, add, jnp.zeros(d_queries.shape))
    d_queries[...] = total.astype(d_queries.dtype)


def for_keys(form: Form, refs: Refs, back: Backward, d_keys: Any, d_values: Any) -> None:
    j = pl.program_id(0)

    def add(i: jax.Array, totals: tuple) -> tuple:
        kept, d_logits = _tile_gradients(form, refs, back, i, j)
        return (
            totals[0] + _product(d_logits, _block(form, refs.queries, i), (0, 0)),
            totals[1] + _product(kept, _block(form, back.d_mixed, i), (0, 0)),
        )

    blocks = refs.query_ranges[j, 0], refs.query_ranges[j, 1]
    totals = jax.lax.fori_loop(*blocks, add, (jnp.zeros(d_keys.shape),) * 2)
    d_keys[...], d_values[...] = (own.astype(d_keys.dtype) for own in totals)


def for_tiles(form: Form, refs: Refs, back: Backward, d_tile: Any) -> None:
    """A program sums one diagonal over several rows. So no two write to one place, as they would
    with atomic additions, whose order would change the result from run to run.
    """
    blocks = refs.key_ranges.shape[1]
    shift = pl.program_id(0) - (blocks - 1)

    def add_row(row: jax.Array, total: jax.Array) -> jax.Array:
        own = Refs._make([*(_Row(ref, row) for ref in refs[:-2]), *refs[-2:]])
        own_back = Backward(*(_Row(ref, row) for ref in back))

        def add(i: jax.Array, total: jax.Array) -> jax.Array:
            is_seen = (own.key_ranges[i, 0] <= i + shift) & (i + shift < own.key_ranges[i, 1])
            return jax.lax.cond(
                is_seen,
                lambda: total + _tile_gradients(form, own, own_back, i, i + shift)[1],
                lambda: total,
            )

        return jax.lax.fori_loop(0, blocks, add, total)

    d_tile[...] = jax.lax.fori_loop(0, refs.queries.shape[0], add_row, jnp.zeros(d_tile.shape))
