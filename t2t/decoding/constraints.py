"""What every search shares: its view of the model, its limits and its result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID
from t2t.decoding.settings import Decoding

# (cache, tokens [batch, width], position, lineage [batch, width, length])
#   -> (logits [batch, width, vocabulary], cache)
Step = Callable[[Any, jax.Array, jax.Array, jax.Array], tuple[jax.Array, Any]]


class Limits(NamedTuple):
    max_lengths: jax.Array  # [batch]. 0 marks a row that only fills the batch.
    allowed: jax.Array  # [batch or 1, vocabulary]


class Found(NamedTuple):
    tokens: jax.Array  # [batch, outputs, length], padded after the end token.
    scores: jax.Array  # [batch, outputs]


class Outcome(NamedTuple):
    found: Found
    settled: jax.Array  # [batch]. False where the search ran out of room before it was done.


def _repeats_an_ngram(history: jax.Array, position: jax.Array, n: int, size: int) -> jax.Array:
    """Which next tokens would complete a run of `n` that `history` already holds."""
    batch, width, length = history.shape
    ends = jnp.arange(length)
    matches = jnp.broadcast_to((ends >= n - 1) & (ends < position), history.shape)
    for back in range(1, n):
        matches &= jnp.roll(history, back, axis=2) == history[:, :, position - back, None]
    rows, columns = jnp.arange(batch)[:, None, None], jnp.arange(width)[None, :, None]
    return jnp.zeros((batch, width, size), bool).at[rows, columns, history].max(matches)


def next_log_probs(
    logits: jax.Array,  # [batch, width, vocabulary]
    history: jax.Array,  # [batch, width, length]
    position: jax.Array,
    limits: Limits,
    settings: Decoding,
) -> jax.Array:
    """The model's own log-probabilities, and minus infinity for what may not come next."""
    size = logits.shape[-1]
    allowed = limits.allowed[:, None]
    if settings.min_length:
        allowed &= (jnp.arange(size) != EOS_ID) | (position >= settings.min_length)
    if settings.no_repeat_ngram:
        allowed &= ~_repeats_an_ngram(history, position, settings.no_repeat_ngram, size)
    return jnp.where(allowed, jax.nn.log_softmax(logits), -jnp.inf)
