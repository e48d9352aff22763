"""Multi-head attention, with keys and values that a caller can keep."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.layers import Linear

# Finite, so that a padding query, which may see nothing, gives no NaN.
_HIDDEN = -1e30


class KeysAndValues(NamedTuple):
    keys: jax.Array  # [batch, heads, length, d_kv]
    values: jax.Array


def attention_weights(
    queries: jax.Array,  # [batch, heads, queries, d_kv]
    keys: jax.Array,  # [batch, heads, keys, d_kv]
    visible: jax.Array,  # [batch, queries, keys]
    bias: jax.Array | None,  # [heads, queries, keys], perhaps for each row
) -> jax.Array:  # [batch, heads, queries, keys]
    # T5 does not divide by the square root of d_kv; the query kernel starts smaller instead.
    logits = jnp.einsum("bhqd,bhkd->bhqk", queries, keys, preferred_element_type=jnp.float32)
    if bias is not None:
        logits += bias
    return jax.nn.softmax(jnp.where(visible[:, None], logits, _HIDDEN)).astype(queries.dtype)


class Attention(nn.Module):
    config: ModelConfig

    def setup(self) -> None:
        width = self.config.heads * self.config.d_kv
        self.query = Linear(width)
        self.key = Linear(width)
        self.value = Linear(width)
        self.output = Linear(self.config.d_model)

    def _split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], self.config.heads, self.config.d_kv).swapaxes(1, 2)

    def remember(self, x: jax.Array) -> KeysAndValues:
        return KeysAndValues(self._split_heads(self.key(x)), self._split_heads(self.value(x)))

    def __call__(
        self,
        x: jax.Array,  # [batch, queries, d_model]
        memory: KeysAndValues,
        visible: jax.Array,
        bias: jax.Array | None,
        dropout: Dropout | None,
    ) -> jax.Array:  # [batch, queries, d_model]
        weights = attention_weights(self._split_heads(self.query(x)), memory.keys, visible, bias)
        mixed = jnp.einsum("bhqk,bhkd->bhqd", drop(weights, dropout, *self.path), memory.values)
        return self.output(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1))
