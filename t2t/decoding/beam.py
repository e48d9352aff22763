"""Beam search with T5's length penalty."""

import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID
from t2t.decoding.search import Found, Search, likeliest, written
from t2t.decoding.settings import Decoding


def _select(sequences: jax.Array, indices: jax.Array) -> jax.Array:
    return jnp.take_along_axis(sequences, indices[..., None], axis=1)


def _best(found: Found, count: int) -> tuple[Found, jax.Array]:
    scores, indices = jax.lax.top_k(found.scores, count)
    return Found(_select(found.tokens, indices), scores), indices


def advance_beams(
    search: Search, logits: jax.Array, log_z: jax.Array, settings: Decoding
) -> Search:
    """Finished outputs are scored with the length penalty. One at its limit ends there."""
    beams, batch = settings.beams, len(logits)
    length, max_length = search.position[:, None] + 1, search.limits.max_lengths[:, None]

    def penalty(length: jax.Array) -> jax.Array:
        return ((5 + length) / 6) ** settings.length_penalty

    # Each beam can end in one way, so twice as many candidates leave enough that go on.
    own_logits, own_tokens = likeliest(logits, 2 * beams)
    totals = (search.live.scores - log_z)[..., None] + own_logits
    scores, places = jax.lax.top_k(totals.reshape(batch, -1), 2 * beams)
    parents = places // totals.shape[2]
    token = jnp.take_along_axis(own_tokens.reshape(batch, -1), places, axis=1)
    tokens = written(_select(search.live.tokens, parents), search.position, token)
    ends = (token == EOS_ID) | (length >= max_length)

    ended = Found(tokens, jnp.where(ends, scores / penalty(length), -jnp.inf))
    contenders = jax.tree.map(lambda *both: jnp.concatenate(both, axis=1), search.finished, ended)
    finished, _ = _best(contenders, beams)
    live, kept = _best(Found(tokens, jnp.where(ends, -jnp.inf, scores)), beams)

    best = live.scores[:, :1]
    # Scores only fall, so the most that a live beam can gain is the longest one's penalty.
    hopeless = best / penalty(max_length) <= finished.scores[:, [settings.n_best - 1]]
    # That bound is loose, so also stop once a full set of finished beams is ahead of them all.
    settled = hopeless | (best / penalty(length) <= finished.scores[:, -1:])
    return search._replace(
        live=Found(live.tokens, jnp.where(settled, -jnp.inf, live.scores)),
        lineage=_select(search.lineage, jnp.take_along_axis(parents, kept, axis=1)),
        finished=finished,
    )
