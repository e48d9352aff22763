"""T5's relative position bias."""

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

    def _by_offset(self, length: int) -> jax.Array:  # [heads, 2 * length]
        """The bias for each offset from 1 - length to length."""
        return self.table.T[
            :, _buckets(np.arange(1 - length, length + 1), self.config, self.causal)
        ]

    def __call__(self, length: int) -> jax.Array:  # [heads, queries, keys]
        # Reading copies of a vector with a stride one short of it shifts each row by one. The
        # gradient of this is a sum, where indexing by a matrix of buckets would need a scatter.
        width = 2 * length - 1
        copies = jnp.tile(self._by_offset(length), length)[:, : length * width]
        return copies.reshape(-1, length, width)[:, :, length - 1 :]

    def rows(self, queries: jax.Array, length: int) -> jax.Array:  # [batch, heads, keys]
        """For one query in each row of a batch, at these positions."""
        offsets = jnp.arange(length) - queries[:, None]
        return jnp.take(self._by_offset(length), offsets + length - 1, axis=1).swapaxes(0, 1)
