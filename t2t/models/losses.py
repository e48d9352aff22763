"""Cross-entropy over a large vocabulary, a few tokens at a time."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from t2t import sharding
from t2t.batch import Batch
from t2t.models import blocks
from t2t.models.dropout import Dropout
from t2t.models.transformer import Params, Transformer, output_logits
from t2t.models.weights import unfolded

# Fewer tokens would spend the time on reading the output matrix and summing its gradient.
CHUNK_TOKENS = 512
_ACCELERATOR_LOGITS = 2**28  # In a chunk.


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


def _logits(
    states: jax.Array, matrix: jax.Array, targets: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """All of a chunk's [blocks, tokens, rows], their log Z, and those of its targets."""

    def block(rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        logits = output_logits(states, rows)
        return logits, jax.nn.logsumexp(logits, axis=-1)

    logits, log_z = blocks.each(block, matrix)
    row, number = jnp.divmod(targets, len(logits))
    # A target outside the vocabulary gives NaN, and so a step that is skipped.
    right = jax.vmap(lambda own, *at: own.at[at].get(mode="fill"), (1, 0, 0))(logits, number, row)
    return logits, jax.nn.logsumexp(log_z, axis=0), right


def _loss_and_gradients(
    states: jax.Array,
    matrix: jax.Array,
    targets: jax.Array,
    weights: jax.Array,
    options: LossOptions,
) -> tuple[tuple[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]:
    """A token's loss is log Z + z_loss (log Z)^2, less its state times the rows that it should be.

    Only log Z needs the logits. Its gradient is taken while a chunk's exist.
    """
    rounded, smoothing = matrix.astype(states.dtype), options.label_smoothing
    product = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)

    def add_chunk(d_matrix: jax.Array, chunk: list[jax.Array]) -> tuple[jax.Array, tuple]:
        states, targets, weights = chunk
        logits, log_z, right = _logits(states, rounded, targets)
        scale = (weights * (1 + 2 * options.z_loss * log_z))[:, None]

        def add_block(d_matrix: jax.Array, n: jax.Array) -> tuple[jax.Array, jax.Array]:
            probs = jnp.exp(logits[n] - log_z[:, None]).astype(states.dtype)
            d_rows = d_matrix[:, n] + product(probs.T, (states * scale).astype(states.dtype))
            d_matrix = jax.lax.dynamic_update_index_in_dim(d_matrix, d_rows, n, axis=1)
            return d_matrix, product(probs, blocks.split(rounded)[:, n])

        d_matrix, d_states = blocks.scan(add_block, blocks.split(d_matrix), len(logits))
        return d_matrix.reshape(matrix.shape), (log_z, right, d_states.sum(axis=0) * scale)

    weighted = states * weights[..., None]
    all_states = weighted.sum(axis=(0, 1))
    d_matrix = jnp.broadcast_to(-smoothing / len(matrix) * all_states, matrix.shape)
    d_matrix = d_matrix.at[targets].add((smoothing - 1) * weighted)
    chunks = [_chunks(x, options.chunk_tokens) for x in (states, targets, weights)]
    d_matrix, found = jax.lax.scan(add_chunk, d_matrix, chunks)
    log_z, right, d_states = (_joined(x, *targets.shape) for x in found)

    loss = jnp.sum(weights * (log_z + options.z_loss * log_z**2 - (1 - smoothing) * right))
    d_states -= (1 - smoothing) * weights[..., None] * matrix[targets]
    if smoothing:
        mean_row = matrix.mean(axis=0)
        loss -= smoothing * jnp.sum(all_states * mean_row)
        d_states -= smoothing * weights[..., None] * mean_row
    return (loss, jnp.sum(weights * (log_z - right))), (d_states.astype(states.dtype), d_matrix)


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
    if not sharding.on_cpu():
        tokens = max(tokens, _ACCELERATOR_LOGITS // len(matrix))
    return sharding.constrain(matrix, mesh, sharding.TENSOR), tokens * parts


def _asked(model: Transformer, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """Each target's row of the output matrix, and its weight."""
    is_asked = model.config.predicts(batch.targets)
    return (batch.targets - model.config.outputs.start) * is_asked, is_asked.astype(jnp.float32)


def batch_loss(
    params: Params, model: Transformer, batch: Batch, dropout: Dropout | None, options: LossOptions
) -> tuple[jax.Array, jax.Array]:
    """The training loss and the plain cross-entropy, each summed over the real targets."""
    variables = {"params": unfolded(model.config, params)[1]}
    (states, matrix), added = model.apply(variables, batch, dropout, mutable=["losses"])
    targets, weights = _asked(model, batch)
    matrix, tokens = _for_the_mesh(model, matrix, options.chunk_tokens)
    options = options._replace(chunk_tokens=tokens)
    loss, nll = chunked_loss(states, matrix, targets, weights, options)
    return loss + weights.sum() * sum(jax.tree.leaves(added)), nll


def target_nll(model: Transformer, params: Params, batch: Batch) -> jax.Array:  # [rows, length]
    """Each target's negative log-likelihood in nats, and zero for padding."""
    states, matrix = model.bind({"params": unfolded(model.config, params)[1]})(batch)
    targets, weights = _asked(model, batch)
    matrix, tokens = _for_the_mesh(model, matrix, CHUNK_TOKENS)

    def nll(chunk: list[jax.Array]) -> jax.Array:
        _, log_z, right = _logits(chunk[0], matrix, chunk[1])
        return log_z - right

    chunks = [_chunks(x, tokens) for x in (states, targets)]
    return weights * _joined(jax.lax.map(nll, chunks), *weights.shape)
