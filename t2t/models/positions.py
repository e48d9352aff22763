"""T5's relative position bias."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from t2t.models.config import ModelConfig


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


class PositionBias(nn.Module):
    config: ModelConfig
    causal: bool

    def setup(self) -> None:
        init = nn.initializers.variance_scaling(1.0, "fan_avg", "uniform")
        self.table = self.param("table", init, (self.config.position_buckets, self.config.heads))

    def _by_offset(self, length: int) -> jax.Array:  # [heads, 2 * length]
        """The bias for each offset from 1 - length to length."""
        buckets = relative_buckets(
            np.arange(1 - length, length + 1),
            causal=self.causal,
            buckets=self.config.position_buckets,
            max_distance=self.config.position_max_distance,
        )
        return self.table.T[:, buckets]

    def __call__(self, length: int) -> jax.Array:  # [heads, queries, keys]
        # Reading copies of a vector with a stride one short of it shifts each row by one. The
        # gradient of this is a sum, where indexing by a matrix of buckets would need a scatter.
        width = 2 * length - 1
        copies = jnp.tile(self._by_offset(length), length)[:, : length * width]
        return copies.reshape(-1, length, width)[:, :, length - 1 :]

    def row(self, query: jax.Array, length: int) -> jax.Array:  # [heads, keys]
        return jax.lax.dynamic_slice_in_dim(self._by_offset(length), length - 1 - query, length, 1)
