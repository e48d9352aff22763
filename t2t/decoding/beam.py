"""Beam search with T5's length penalty."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID
from t2t.decoding.constraints import Found, Limits, Outcome, Step, next_log_probs
from t2t.decoding.settings import Decoding


class _State(NamedTuple):
    position: jax.Array
    cache: Any
    live: Found  # Scored by summed log-probability.
    lineage: jax.Array  # [batch, beams, length]: the beam that each ancestor stood in.
    finished: Found  # Scored with the length penalty, best first.


def _penalty(length: jax.Array, settings: Decoding) -> jax.Array:
    return ((5 + length) / 6) ** settings.length_penalty


def _select(sequences: jax.Array, indices: jax.Array) -> jax.Array:
    return jnp.take_along_axis(sequences, indices[..., None], axis=1)


def _best(found: Found, count: int) -> tuple[Found, jax.Array]:
    scores, indices = jax.lax.top_k(found.scores, count)
    return Found(_select(found.tokens, indices), scores), indices


def decode_beams(
    step: Step, cache: Any, limits: Limits, settings: Decoding, length: int
) -> Outcome:
    """The `n_best` outputs for each row. One that reaches its row's limit ends there."""
    batch, beams = len(limits.max_lengths), settings.beams
    max_lengths = limits.max_lengths[:, None]

    def is_settled(live: Found, finished: Found, so_far: jax.Array) -> jax.Array:  # [batch, 1]
        best = live.scores[:, :1]
        # Scores only fall, so the most that a live beam can gain is the longest one's penalty.
        hopeless = (
            best / _penalty(max_lengths, settings) <= finished.scores[:, [settings.n_best - 1]]
        )
        # That bound is loose, so also stop once a full set of finished beams is ahead of them all.
        return hopeless | (best / _penalty(so_far, settings) <= finished.scores[:, -1:])

    def searching(state: _State) -> jax.Array:  # [batch]
        return state.live.scores[:, 0] > -jnp.inf

    def advance(state: _State) -> _State:
        position, live = state.position, state.live
        lineage = state.lineage.at[:, :, position].set(jnp.arange(beams))
        # At position 0 this reads the last column, which is still padding: the start token.
        logits, cache = step(state.cache, live.tokens[:, :, position - 1], position, lineage)
        log_probs = next_log_probs(logits, live.tokens, position, limits, settings)

        # Each beam can end in one way, so twice as many candidates leave enough that go on.
        totals = (live.scores[..., None] + log_probs).reshape(batch, -1)
        scores, indices = jax.lax.top_k(totals, 2 * beams)
        parents, token = jnp.divmod(indices, logits.shape[-1])
        tokens = _select(live.tokens, parents).at[:, :, position].set(token)
        ends = (token == EOS_ID) | (position + 1 >= max_lengths)

        final_scores = jnp.where(ends, scores / _penalty(position + 1, settings), -jnp.inf)
        contenders = jax.tree.map(
            lambda *both: jnp.concatenate(both, axis=1), state.finished, Found(tokens, final_scores)
        )
        live, kept = _best(Found(tokens, jnp.where(ends, -jnp.inf, scores)), beams)
        lineage = _select(lineage, jnp.take_along_axis(parents, kept, axis=1))
        finished, _ = _best(contenders, beams)
        # A settled row stays as it is while others go on, so that batching changes nothing.
        scores = jnp.where(is_settled(live, finished, position + 1), -jnp.inf, live.scores)
        return _State(position + 1, cache, Found(live.tokens, scores), lineage, finished)

    blank = jnp.zeros((batch, beams, length), jnp.int32)
    # All beams start alike, so only the first counts.
    first = jnp.where((jnp.arange(beams) == 0) & (max_lengths > 0), 0.0, -jnp.inf)
    nothing = Found(blank, jnp.full((batch, beams), -jnp.inf))
    start = _State(jnp.int32(0), cache, Found(blank, first), blank, nothing)
    end = jax.lax.while_loop(lambda s: searching(s).any() & (s.position < length), advance, start)
    return Outcome(_best(end.finished, settings.n_best)[0], ~searching(end))
