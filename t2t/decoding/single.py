"""Greedy decoding and sampling: one hypothesis for each input."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID, PAD_ID
from t2t.decoding.constraints import Found, Limits, Outcome, Step, next_log_probs
from t2t.decoding.settings import Decoding


class _State(NamedTuple):
    position: jax.Array
    cache: Any
    tokens: jax.Array  # [batch, 1, length]
    scores: jax.Array  # [batch, 1]
    done: jax.Array  # [batch, 1]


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

    def noise(seed: jax.Array) -> jax.Array:
        key = jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), position)
        return jax.random.gumbel(key, probs.shape[1:])

    return jnp.argmax(jnp.log(probs) + jax.vmap(noise)(seeds), axis=-1)


def decode_single(
    step: Step,
    cache: Any,
    limits: Limits,
    settings: Decoding,
    length: int,
    seeds: jax.Array,  # [batch, 2] of uint32. Greedy decoding ignores them.
) -> Outcome:
    """Scores are summed log-probabilities."""
    blank = jnp.zeros((len(limits.max_lengths), 1, length), jnp.int32)
    max_lengths = limits.max_lengths[:, None]

    def advance(state: _State) -> _State:
        position = state.position
        # At position 0 this reads the last column, which is still padding: the start token.
        logits, cache = step(state.cache, state.tokens[:, :, position - 1], position, blank)
        log_probs = next_log_probs(logits, state.tokens, position, limits, settings)
        if settings.sample:
            token = _draw(sampling_probs(log_probs, settings), seeds, position)
        else:
            token = jax.lax.top_k(log_probs[:, 0], 1)[1]
        gain = jnp.take_along_axis(log_probs, token[..., None], axis=-1)[..., 0]
        return _State(
            position + 1,
            cache,
            state.tokens.at[:, :, position].set(jnp.where(state.done, PAD_ID, token)),
            state.scores + jnp.where(state.done, 0, gain),
            state.done | (token == EOS_ID) | (position + 1 >= max_lengths),
        )

    start = _State(jnp.int32(0), cache, blank, jnp.zeros(max_lengths.shape), max_lengths == 0)
    end = jax.lax.while_loop(lambda s: ~s.done.all() & (s.position < length), advance, start)
    return Outcome(Found(end.tokens, end.scores), end.done[:, 0])
