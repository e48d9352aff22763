"""Cross-entropy over a large vocabulary, a few tokens at a time."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from t2t import sharding
from t2t.batch import Batch
from t2t.models.dropout import Dropout
from t2t.models.transformer import Params, Transformer, output_logits

# Fewer tokens would spend the time on reading the output matrix and summing its gradient.
CHUNK_TOKENS = 512


class LossOptions(NamedTuple):
    z_loss: float = 0.0
    label_smoothing: float = 0.0
    chunk_tokens: int = CHUNK_TOKENS


def _chunks(x: jax.Array, chunk_tokens: int) -> jax.Array:
    """[rows, length, ...] to [chunks, tokens, ...].

    A chunk takes every n-th token, so that each device works on each chunk with its own rows.
    """
    flat = x.reshape(-1, *x.shape[2:])
    count = math.ceil(len(flat) / chunk_tokens)
    flat = jnp.pad(flat, [(0, -len(flat) % count), *[(0, 0)] * (flat.ndim - 1)])
    return flat.reshape(-1, count, *flat.shape[1:]).swapaxes(0, 1)


def _joined(chunks: jax.Array, rows: int, length: int) -> jax.Array:
    rest = chunks.shape[2:]
    return chunks.swapaxes(0, 1).reshape(-1, *rest)[: rows * length].reshape(rows, length, *rest)


def _chunk_loss(
    states: jax.Array,  # [tokens, d_model]
    matrix: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    options: LossOptions,
) -> tuple[jax.Array, jax.Array]:
    """The summed loss, and each token's plain negative log-likelihood."""
    logits = output_logits(states, matrix)
    log_z = jax.nn.logsumexp(logits, axis=-1)
    nll = log_z - jnp.take_along_axis(logits, targets[:, None], axis=-1)[:, 0]
    loss = nll + options.z_loss * log_z**2
    if options.label_smoothing:
        loss += options.label_smoothing * (log_z - logits.mean(axis=-1) - nll)
    return jnp.sum(loss * weights), nll * weights


def _loss_and_gradients(
    states: jax.Array,
    matrix: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    options: LossOptions,
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]:
    # Taking each chunk's gradient while its logits exist saves computing them a second time.
    differentiate = jax.value_and_grad(_chunk_loss, argnums=(0, 1), has_aux=True)

    def add_chunk(d_matrix: jax.Array, chunk: list[jax.Array]) -> tuple[jax.Array, tuple]:
        (loss, nll), (d_states, d_chunk) = differentiate(chunk[0], matrix, *chunk[1:], options)
        return d_matrix + d_chunk, (loss, nll.sum(), d_states)

    chunks = [_chunks(x, options.chunk_tokens) for x in (states, targets, weights)]
    d_matrix, (loss, nll, d_states) = jax.lax.scan(add_chunk, jnp.zeros_like(matrix), chunks)
    return (loss.sum(), nll.sum()), (_joined(d_states, *targets.shape), d_matrix)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def chunked_loss(
    states: jax.Array,  # [rows, length, d_model]
    matrix: jax.Array,  # [vocabulary, d_model]
    targets: jax.Array,  # [rows, length]
    weights: jax.Array,  # [rows, length]
    options: LossOptions,
) -> tuple[jax.Array, jax.Array]:
    """The summed training loss, and for logs (with no gradient) the summed plain cross-entropy."""
    return _loss_and_gradients(states, matrix, targets, weights, options)[0]


def _backward(_: LossOptions, gradients: tuple, cotangents: tuple) -> tuple:
    d_states, d_matrix = ((cotangents[0] * g).astype(g.dtype) for g in gradients)
    return d_states, d_matrix, None, None


chunked_loss.defvjp(_loss_and_gradients, _backward)


def _for_the_mesh(model: Transformer, matrix: jax.Array, tokens: int) -> tuple[jax.Array, int]:
    """The matrix gathered once for all chunks, and a chunk that gives each device `tokens`."""
    mesh = model.execution.mesh
    parts = sharding.row_parts(mesh) if mesh else 1
    return sharding.constrain(matrix, mesh, sharding.TENSOR), tokens * parts


def batch_loss(
    params: Params, model: Transformer, batch: Batch, dropout: Dropout | None, options: LossOptions
) -> tuple[jax.Array, jax.Array]:
    """The training loss and the plain cross-entropy, each summed over the real targets."""
    states, matrix = model.bind({"params": params})(batch, dropout)
    weights = (batch.target_segments > 0).astype(jnp.float32)
    matrix, tokens = _for_the_mesh(model, matrix, options.chunk_tokens)
    return chunked_loss(
        states, matrix, batch.targets, weights, options._replace(chunk_tokens=tokens)
    )


def target_nll(model: Transformer, params: Params, batch: Batch) -> jax.Array:  # [rows, length]
    """Each target's negative log-likelihood in nats, and zero for padding."""
    states, matrix = model.bind({"params": params})(batch)
    weights = (batch.target_segments > 0).astype(jnp.float32)
    matrix, tokens = _for_the_mesh(model, matrix, CHUNK_TOKENS)
    chunks = [_chunks(x, tokens) for x in (states, batch.targets, weights)]
    nll = jax.lax.map(lambda c: _chunk_loss(c[0], matrix, c[1], c[2], LossOptions())[1], chunks)
    return _joined(nll, *weights.shape)
