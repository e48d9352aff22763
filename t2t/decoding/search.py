"""What every search shares: its view of the model, its state and its limits.

Each row of a search stands at its own position, so a finished row can take a new input while the
others go on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID
from t2t.decoding.settings import Decoding

# (cache, tokens [batch, width], position [batch], lineage [batch, width, length])
#   -> (logits [batch, width, vocabulary], cache)
Step = Callable[[Any, jax.Array, jax.Array, jax.Array], tuple[jax.Array, Any]]

BLOCK = 128


class Limits(NamedTuple):
    max_lengths: Any  # [batch]. 0 marks an empty row.
    ids: Any  # [batch]. Only tokens below this may be written.
    seeds: Any  # [batch, 2] of uint32, for sampling.
    given: Any = (
        None  # [batch, length]. Tokens that must be written, at no cost. 0 leaves a choice.
    )


class Found(NamedTuple):
    tokens: jax.Array  # [batch, width, length], padded after the end token.
    scores: jax.Array  # [batch, width]. Minus infinity where there is nothing.


class Search(NamedTuple):
    limits: Limits
    position: jax.Array  # [batch]
    live: Found  # Scored by summed log-probability, best first.
    lineage: jax.Array  # [batch, width, length]: the slot that each ancestor stood in.
    finished: Found  # Best first.

    @property
    def settled(self) -> jax.Array:  # [batch]
        return ~(self.live.scores[:, 0] > -jnp.inf)

    @property
    def moving(self) -> jax.Array:  # [batch]
        """Neither settled nor out of room."""
        return ~self.settled & (self.position < self.lineage.shape[2])


# (search, logits with minus infinity for what may not come next, their log-normaliser, settings)
Advance = Callable[[Search, jax.Array, jax.Array, Decoding], Search]


def start_search(limits: Limits, width: int, length: int) -> Search:
    batch = len(limits.max_lengths)
    blank = jnp.zeros((batch, width, length), jnp.int32)
    # All hypotheses start alike, so only the first counts.
    first = (jnp.arange(width) == 0) & (limits.max_lengths[:, None] > 0)
    nothing = jnp.full((batch, width), -jnp.inf, jnp.float32)
    live = Found(blank, jnp.where(first, 0.0, nothing))
    return Search(limits, jnp.zeros(batch, jnp.int32), live, blank, Found(blank, nothing))


def written(sequences: jax.Array, position: jax.Array, values: jax.Array) -> jax.Array:
    """`sequences` [batch, width, length] with `values` [batch, width] at each row's position."""
    here = jnp.arange(sequences.shape[2]) == position[:, None, None]
    return jnp.where(here, values[..., None], sequences)


def _token_at(sequences: jax.Array, position: jax.Array) -> jax.Array:  # [batch, width]
    """Before the first position stands padding, which is also the start token."""
    return jnp.sum(sequences * (jnp.arange(sequences.shape[2]) == position[:, None, None]), axis=2)


def in_blocks(logits: jax.Array) -> jax.Array:  # [..., blocks, BLOCK]
    edges = [(0, 0)] * (logits.ndim - 1) + [(0, -logits.shape[-1] % BLOCK)]
    return jnp.pad(logits, edges, constant_values=-jnp.inf).reshape(*logits.shape[:-1], -1, BLOCK)


def likeliest(logits: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """`jax.lax.top_k`, several times faster: the best lie in the blocks with the best maxima."""
    size = logits.shape[-1]
    if size <= count * BLOCK:
        return jax.lax.top_k(logits, min(count, size))
    blocks = in_blocks(logits)
    _, chosen = jax.lax.top_k(blocks.max(axis=-1), count)
    candidates = jnp.take_along_axis(blocks, chosen[..., None], axis=-2)
    values, places = jax.lax.top_k(candidates.reshape(*logits.shape[:-1], -1), count)
    block, within = jnp.divmod(places, BLOCK)
    return values, jnp.take_along_axis(chosen, block, axis=-1) * BLOCK + within


def _repeats_an_ngram(history: jax.Array, position: jax.Array, n: int, size: int) -> jax.Array:
    """Which next tokens would complete a run of `n` that `history` already holds."""
    batch, width, length = history.shape
    ends = jnp.arange(length)
    matches = jnp.broadcast_to((ends >= n - 1) & (ends < position[:, None, None]), history.shape)
    for back in range(1, n):
        matches &= jnp.roll(history, back, axis=2) == _token_at(history, position - back)[..., None]
    rows, columns = jnp.arange(batch)[:, None, None], jnp.arange(width)[None, :, None]
    return jnp.zeros((batch, width, size), bool).at[rows, columns, history].max(matches)


def _allowed(search: Search, size: int, banned: tuple[int, ...], settings: Decoding) -> jax.Array:
    ids = jnp.arange(size)
    allowed = ids < search.limits.ids[:, None, None]
    for token in banned:
        allowed &= ids != token
    if settings.min_length:
        allowed &= (ids != EOS_ID) | (search.position[:, None, None] >= settings.min_length)
    if n := settings.no_repeat_ngram:
        allowed &= ~_repeats_an_ngram(search.live.tokens, search.position, n, size)
    return allowed


def _with_given(search: Search, logits: jax.Array, log_z: jax.Array) -> tuple[jax.Array, jax.Array]:
    token = _token_at(search.limits.given[:, None], search.position)
    certain = jnp.where(jnp.arange(logits.shape[-1]) == token[..., None], 0, -jnp.inf)
    return jnp.where(token[..., None], certain, logits), jnp.where(token, 0, log_z)


def run_search(
    search: Search,
    cache: Any,
    step: Step,
    advance: Advance,
    settings: Decoding,
    banned: tuple[int, ...],
    until: jax.Array | int = 0,
) -> tuple[Search, Any]:
    """Goes on until no more than `until` rows are moving."""

    def one_token(state: tuple[Search, Any]) -> tuple[Search, Any]:
        before, cache = state
        position = jnp.where(before.moving, before.position, 0)  # An idle row has nothing to read.
        slots = jnp.broadcast_to(jnp.arange(settings.beams), before.live.scores.shape)
        lineage = written(before.lineage, position, slots)
        logits, cache = step(cache, _token_at(before.live.tokens, position - 1), position, lineage)
        # Scores stay the model's own log-probabilities, whatever is ruled out.
        log_z = jax.nn.logsumexp(logits, axis=-1)
        logits = jnp.where(_allowed(before, logits.shape[-1], banned, settings), logits, -jnp.inf)
        if before.limits.given is not None:
            logits, log_z = _with_given(before, logits, log_z)
        after = advance(before._replace(lineage=lineage), logits, log_z, settings)
        # Choosing the best would hide a NaN.
        scores = jnp.where(jnp.isnan(log_z[:, :1]), jnp.nan, after.finished.scores)
        after = after._replace(position=position + 1, finished=Found(after.finished.tokens, scores))

        def if_moving(new: jax.Array, old: jax.Array) -> jax.Array:
            return jnp.where(before.moving.reshape(-1, *[1] * (new.ndim - 1)), new, old)

        return jax.tree.map(if_moving, after, before), cache

    return jax.lax.while_loop(lambda s: s[0].moving.sum() > until, one_token, (search, cache))
