"""Greedy decoding and sampling: one hypothesis for each input."""

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID
from t2t.decoding.search import BLOCK, Found, Search, in_blocks, likeliest, written
from t2t.decoding.settings import Decoding


def _keep_likeliest(probs: jax.Array, weights: jax.Array, total: jax.Array | int) -> jax.Array:
    """Zeroes all but the likeliest tokens whose `weights` reach `total`.

    Non-negative floats are ordered as their bits are, so the cut-off can be found bit by bit,
    which is much faster than sorting the vocabulary.
    """
    bits = jax.lax.bitcast_convert_type(probs, jnp.int32)

    def try_bit(index: jax.Array, floor: jax.Array) -> jax.Array:
        higher = floor | (1 << (30 - index))
        reached = jnp.sum(jnp.where(bits >= higher, weights, 0), axis=-1, keepdims=True) >= total
        return jnp.where(reached, higher, floor)

    return jnp.where(bits >= jax.lax.fori_loop(0, 31, try_bit, bits[..., :1] * 0), probs, 0)


def sampling_probs(log_probs: jax.Array, settings: Decoding) -> jax.Array:
    probs = jax.nn.softmax(log_probs / settings.temperature)
    if settings.top_k is not None:
        probs = _keep_likeliest(probs, jnp.ones_like(probs), settings.top_k)
    if settings.top_p < 1:
        probs = _keep_likeliest(probs, probs, settings.top_p * probs.sum(axis=-1, keepdims=True))
    return probs / probs.sum(axis=-1, keepdims=True)


def _draw(probs: jax.Array, seeds: jax.Array, position: jax.Array) -> jax.Array:
    """A token for each row, from that row's own seed, so that batching changes nothing."""

    def draw(blocks: jax.Array, seed: jax.Array, position: jax.Array) -> jax.Array:
        # First a block and then a token in it, since a random number for every token is slow.
        key = jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), position)
        noise = jax.random.gumbel(key, (len(blocks) + BLOCK,))
        block = jnp.argmax(jnp.log(blocks.sum(axis=1)) + noise[BLOCK:])
        return block * BLOCK + jnp.argmax(jnp.log(blocks[block]) + noise[:BLOCK])

    return jax.vmap(draw)(jnp.maximum(in_blocks(probs[:, 0]), 0), seeds, position)[:, None]


def advance_single(
    search: Search, logits: jax.Array, log_z: jax.Array, settings: Decoding
) -> Search:
    """Scores are summed log-probabilities."""
    if settings.sample:
        token = _draw(sampling_probs(logits, settings), search.limits.seeds, search.position)
        logit = jnp.take_along_axis(logits, token[..., None], axis=-1)[..., 0]
    else:
        logit, token = likeliest(logits[:, 0], 1)
    tokens = written(search.live.tokens, search.position, token)
    scores = search.live.scores + logit - log_z
    ends = (token == EOS_ID) | (search.position + 1 >= search.limits.max_lengths)[:, None]
    return search._replace(
        live=Found(tokens, jnp.where(ends, -jnp.inf, scores)), finished=Found(tokens, scores)
    )
