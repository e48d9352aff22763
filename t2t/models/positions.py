"""How a model knows word order: T5's relative bias, or learned, sinusoidal or rotary positions."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from t2t.models.config import ModelConfig
from t2t.models.layers import weights


def relative_buckets(
    offsets: np.ndarray,  # Key position minus query position.
    *,
    causal: bool,
    buckets: int,
    max_distance: int,
) -> np.ndarray:
    """Near offsets get a bucket each; far ones share buckets that widen logarithmically."""
    if causal:
        distance, first = np.maximum(-offsets, 0), np.zeros_like(offsets)
    else:
        buckets //= 2
        distance, first = np.abs(offsets), (offsets > 0) * buckets
    exact = buckets // 2
    growth = np.log(np.maximum(distance, 1) / exact) / np.log(max_distance / exact)
    # Some distances fall exactly on a boundary, where rounding must not pull them down.
    far = exact + (growth * (buckets - exact) + 1e-9).astype(int)
    return first + np.where(distance < exact, distance, np.minimum(far, buckets - 1))


def _buckets(offsets: np.ndarray, config: ModelConfig, causal: bool) -> np.ndarray:
    sizes = {"buckets": config.position_buckets, "max_distance": config.position_max_distance}
    return relative_buckets(offsets, causal=causal, **sizes)


def local_table(config: ModelConfig, *, causal: bool) -> np.ndarray:
    """Pairs of heads start out looking left and right, each pair more broadly than the last.

    From T5's random table an encoder knows no word order at first, and in a short run the decoder
    learns to ignore it before that changes.
    """
    reach = config.position_max_distance
    offsets = np.arange(-reach, 1 if causal else reach + 1)
    pair, looks_right = np.divmod(np.arange(config.heads), 2)
    centre = np.minimum(pair + 1, 2) * np.where(looks_right, 0 if causal else 1, -1)
    table = np.zeros((config.position_buckets, config.heads))
    nearness = np.maximum(6 - 2 * 0.25**pair * abs(offsets[:, None] - centre), 0)
    table[_buckets(offsets, config, causal)] = nearness
    return table - table.mean(axis=0)


class PositionBias(nn.Module):
    config: ModelConfig
    causal: bool

    def setup(self) -> None:
        self.table = weights(self, "table", self.config.position_buckets, self.config.heads)

    def __call__(self, length: int) -> jax.Array:  # [heads, 2 * length]
        """The bias for each offset from 1 - length to length."""
        return self.table.T[
            :, _buckets(np.arange(1 - length, length + 1), self.config, self.causal)
        ]

    def between(self, queries: jax.Array, keys: jax.Array) -> jax.Array:  # [batch, heads, 1, keys]
        """For one query in each row of a batch, from positions [batch, 1] and [batch, keys]."""
        length = keys.shape[1]
        offsets = keys - queries + length - 1
        return jnp.take(self(length), offsets, 1, mode="clip").swapaxes(0, 1)[:, :, None]


def bias_matrix(by_offset: jax.Array) -> jax.Array:  # [heads, queries, keys]
    # Reading copies of a vector with a stride one short of it shifts each row by one. The gradient
    # of this is a sum, where indexing by a matrix of buckets would need a scatter.
    length = by_offset.shape[1] // 2
    width = 2 * length - 1
    copies = jnp.tile(by_offset, length)[:, : length * width]
    return copies.reshape(-1, length, width)[:, :, length - 1 :]


def positions_in(segments: jax.Array) -> jax.Array:
    """[1, 1, 2, 2, 2, 0] gives [0, 1, 0, 1, 2, -1]."""
    places = jnp.arange(segments.shape[1])
    starts = jnp.where(segments != jnp.roll(segments, 1, axis=1), places, 0)
    return jnp.where(segments > 0, places - jax.lax.cummax(starts, axis=1), -1)


def _angles(positions: jax.Array, width: int) -> jax.Array:  # [..., width / 2]
    return positions[..., None] * 10_000 ** (-np.arange(0, width, 2, dtype=np.float32) / width)


def rotated(x: jax.Array, positions: jax.Array) -> jax.Array:  # [batch, length, heads, d_kv]
    """Su et al. 2021. The product of two vectors then depends only on their distance."""
    angles, (first, second) = _angles(positions[..., None], x.shape[-1]), jnp.split(x, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.append(first * cos - second * sin, first * sin + second * cos, -1).astype(x.dtype)


class AbsolutePositions(nn.Module):
    """Adds them to embeddings, if the model has them."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array, positions: jax.Array) -> jax.Array:
        width = self.config.d_model
        if self.config.positions == "learned":
            table = weights(self, "embedding", self.config.max_positions, width)
            return x + jnp.take(table, positions, axis=0, mode="clip").astype(x.dtype)
        if self.config.positions == "sinusoidal":
            angles = _angles(positions, width)
            return x + jnp.append(jnp.sin(angles), jnp.cos(angles), -1)[..., :width].astype(x.dtype)
        return x
