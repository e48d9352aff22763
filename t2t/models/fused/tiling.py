"""Pads attention's arrays to whole blocks, and launches the kernels on them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

from t2t import sharding
from t2t.models.fused import kernels
from t2t.models.fused.kernels import Backward, Form, Refs

BLOCK = 64
_ROWS_TOGETHER = 8


def _padded(x: jax.Array, sizes: dict[int, int], value: int = 0) -> jax.Array:
    edges = [(0, sizes.get(axis, size) - size) for axis, size in enumerate(x.shape)]
    return jnp.pad(x, edges, constant_values=value)


def _ranges(may_see: jax.Array) -> jax.Array:
    """From the first True of the last axis to after the last."""
    end = may_see.shape[-1] - may_see[..., ::-1].argmax(axis=-1)
    return jnp.stack([may_see.argmax(axis=-1), end * may_see.any(axis=-1)], axis=-1)


def _blocks_that_may_see(queries: jax.Array, keys: jax.Array, form: Form) -> jax.Array:
    """[batch, query blocks, key blocks]: whether their spans of segments overlap."""

    def span(segments: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Padding comes last in a row, so it counts as the highest segment.
        blocks = jnp.where(segments > 0, segments, 2**30).reshape(len(segments), -1, form.block)
        return blocks.min(axis=2), blocks.max(axis=2)

    (low, high), (key_low, key_high) = span(queries), span(keys)
    overlap = (low[:, :, None] <= key_high[:, None]) & (key_low[:, None] <= high[:, :, None])
    return jnp.tril(overlap) if form.causal else overlap


def _bias_tiles(bias: jax.Array, blocks: int, size: int) -> jax.Array:
    within = np.arange(size) - np.arange(size)[:, None]
    offsets = np.arange(1 - blocks, blocks)[:, None, None] * size + within
    return bias[:, np.clip(offsets + bias.shape[1] // 2 - 1, 0, bias.shape[1] - 1)]


def _launch(
    kernel: Callable,
    form: Form,
    blocks: int,
    arguments: tuple,
    outputs: list,
    rows: int | None = None,
) -> Any:
    """The grid is blocks, rows (or groups of `rows`) and heads. An output is split along all."""
    batch, heads = arguments[0].queries.shape[:2]

    def whole(x: jax.Array, *first: Any) -> pl.BlockSpec:
        """`first` pairs each leading axis's size in a program with its axis of the grid."""
        rest = x.shape[len(first) :]
        return pl.BlockSpec(
            (*(size for size, _ in first), *rest),
            lambda *at: (*(at[axis] for _, axis in first), *[0] * len(rest)),
        )

    row, head = (rows, 1), (None, 2)
    refs, *back = arguments
    axes = [(row, head)] * 4 + [(row,)] * 4 + [(head,), ()]
    inputs = Refs._make(
        x if x is None else whole(x, *own) for x, own in zip(refs, axes, strict=True)
    )
    return pl.pallas_call(
        functools.partial(kernel, form),
        [jax.ShapeDtypeStruct(own.shape, own.dtype) for own in outputs],
        grid=(blocks, batch // (rows or 1), heads),
        in_specs=(inputs, *(Backward(*(whole(x, row, head) for x in own)) for own in back)),
        out_specs=[whole(x, (None, 1), head, (None if rows else form.block, 0)) for x in outputs],
        interpret=sharding.on_cpu(),
        compiler_params=triton.CompilerParams(num_warps=4, num_stages=2),
    )(*arguments)


def _attend_and_keep(form: Form, refs: Refs) -> tuple[jax.Array, tuple]:
    outputs = [refs.queries, jax.ShapeDtypeStruct(refs.queries.shape[:3], jnp.float32)]
    mixed, log_z = _launch(kernels.forward, form, refs.key_ranges.shape[1], (refs,), outputs)
    return mixed, (refs, mixed, log_z)


def _gradients(form: Form, saved: tuple, d_mixed: jax.Array) -> tuple[Refs]:
    refs, mixed, log_z = saved
    both = refs, Backward(d_mixed, log_z, jnp.sum(d_mixed.astype(jnp.float32) * mixed, axis=-1))
    blocks, key_blocks = refs.key_ranges.shape[1], refs.query_ranges.shape[1]
    [d_queries] = _launch(kernels.for_queries, form, blocks, both, [refs.queries])
    d_keys, d_values = _launch(kernels.for_keys, form, key_blocks, both, [refs.keys, refs.values])
    d_tiles = None
    if refs.tiles is not None:
        rows = math.gcd(len(mixed), _ROWS_TOGETHER)
        parts = jax.ShapeDtypeStruct((len(mixed) // rows, *refs.tiles.shape), jnp.float32)
        d_tiles = _launch(kernels.for_tiles, form, 2 * blocks - 1, both, [parts], rows)[0].sum(0)
    nothing = Refs(*[None] * len(refs))
    return (nothing._replace(queries=d_queries, keys=d_keys, values=d_values, tiles=d_tiles),)


_attend = jax.custom_vjp(lambda form, refs: _attend_and_keep(form, refs)[0], nondiff_argnums=(0,))
_attend.defvjp(_attend_and_keep, _gradients)


def attend_in_tiles(
    causal: bool,
    dropout_rate: float,
    queries: jax.Array,
    keys: jax.Array,
    values: jax.Array,
    starts: jax.Array,
    query_segments: jax.Array,
    key_segments: jax.Array,
    bias: jax.Array | None,
    seed: jax.Array,
) -> jax.Array:
    form, (length, depth) = Form(BLOCK, causal, dropout_rate, keys.shape[2]), queries.shape[2:]

    def room(x: jax.Array, axis: int) -> int:
        return -(-x.shape[axis] // form.block) * form.block

    width = max(pl.next_power_of_2(depth), 16)  # As Triton's matrix products need.
    arrays = (_padded(x, {2: room(x, 2), 3: width}) for x in (queries, keys, values))
    segments = [
        _padded(x.astype(jnp.int32), {1: room(x, 1)}, matches_nothing)
        for x, matches_nothing in ((query_segments, -1), (key_segments, -2))
    ]
    may_see = _blocks_that_may_see(segments[0], segments[1], form)
    tiles = None if bias is None else _bias_tiles(bias, may_see.shape[1], form.block)
    ranges = _ranges(may_see), _ranges(may_see.mT)
    refs = Refs._make([*arrays, starts[..., None], *segments, *ranges, tiles, seed[None]])
    return _attend(form, refs)[:, :, :length, :depth]
