"""Finds the fastest attention that is right on this device, for a model's shapes."""

import dataclasses
import time
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from t2t.models.attention import KeysAndValues, attend
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout
from t2t.models.fused import KERNELS, REFERENCE, Segments, fused_attend
from t2t.models.positions import bias_matrix

_REPEATS = 5


def output_and_gradients(segments: Segments, dropout: Dropout | None) -> Callable:
    """Of queries, keys, values and the bias, given those and the output's own gradient."""

    def mixed(queries: jax.Array, keys: jax.Array, values: jax.Array, bias: jax.Array) -> jax.Array:
        if segments.kernel != REFERENCE:
            return fused_attend(queries, keys, values, segments, bias, dropout)
        matrix = None if bias is None else bias_matrix(bias)
        return attend(queries, KeysAndValues(keys, values), segments.mask(), matrix, dropout)

    def both(arrays: Sequence[jax.Array], d_mixed: jax.Array) -> list[jax.Array]:
        output, backward = jax.vjp(mixed, *arrays)
        return jax.tree.leaves((output, backward(d_mixed)))

    return jax.jit(both)


def trials(
    config: ModelConfig, rows: int, length: int, dropout_rate: float
) -> dict[str, float | str]:
    """For each kernel: the seconds for a layer's attention and its gradient, or why it is unfit."""
    rng, shape = np.random.default_rng(0), (rows, config.heads, length, config.d_kv)
    queries, keys, values, d_mixed = (
        jnp.asarray(rng.standard_normal(shape, np.float32) * scale, config.dtype)
        for scale in (config.d_kv**-0.5, 1, 1, 1)
    )
    bias = jnp.asarray(rng.standard_normal((config.heads, 2 * length), np.float32))
    ids = np.ones((rows, length), np.int32)
    ids[0, length // 3 :] = 2
    segments = Segments(jnp.asarray(ids), jnp.asarray(ids), False, REFERENCE)
    dropout = Dropout(dropout_rate, jnp.uint32(1)) if dropout_rate else None
    arguments = (queries, keys, values, bias), d_mixed
    expected = output_and_gradients(segments, dropout)(*arguments)

    def trial(kernel: str) -> float | str:
        work = output_and_gradients(dataclasses.replace(segments, kernel=kernel), dropout)
        try:
            found = work(*arguments)
        except Exception as error:  # Each library refuses a device or a shape in its own way.
            return str(error).strip().partition("\n")[0][:200]
        for own, wanted in zip(found, expected, strict=True):
            own, wanted = own.astype(jnp.float32), wanted.astype(jnp.float32)
            if not jnp.linalg.norm(own - wanted) <= 0.03 * jnp.linalg.norm(wanted):
                return "its results differ from the reference's"
        started = time.monotonic()
        jax.block_until_ready([work(*arguments) for _ in range(_REPEATS)])
        return (time.monotonic() - started) / _REPEATS

    return {kernel: trial(kernel) for kernel in KERNELS}


def fastest(found: dict[str, float | str]) -> str:
    seconds = {kernel: own for kernel, own in found.items() if isinstance(own, float)}
    return min(seconds, key=seconds.__getitem__, default=REFERENCE)
