"""Multi-head attention, with keys and values that a caller can keep."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.layers import Linear
from t2t.models.past import Past, Place, attend_to_past, extended

# Finite, so that a padding query, which may see nothing, gives no NaN.
_HIDDEN = -1e30
_FEW_QUERIES = 8


class KeysAndValues(NamedTuple):
    keys: jax.Array  # [batch, heads, length, d_kv]
    values: jax.Array


def _weights(logits: jax.Array, visible: jax.Array, bias: jax.Array | None) -> jax.Array:
    # T5 does not divide by the square root of d_kv; the query kernel starts smaller instead.
    if bias is not None:
        logits += bias
    return jax.nn.softmax(logits + jnp.where(visible[:, None], 0, _HIDDEN))


def _products(queries: jax.Array, keys: jax.Array) -> jax.Array:  # [batch, heads, queries, keys]
    product = functools.partial(jnp.einsum, "bhid,bhjd->bhij", preferred_element_type=jnp.float32)
    # A CPU repacks the second operand, which had better be the small one.
    return product(queries, keys) if queries.shape[2] > _FEW_QUERIES else product(keys, queries).mT


def _attend_and_keep(
    queries: jax.Array,  # [batch, heads, queries, d_kv]
    memory: KeysAndValues,
    visible: jax.Array,  # [batch, queries, keys]
    bias: jax.Array | None,  # [heads, queries, keys]
    dropout: Dropout | None,
) -> tuple[jax.Array, tuple]:
    weights = _weights(_products(queries, memory.keys), visible, bias).astype(queries.dtype)
    kept = drop(weights, dropout)
    mixed = kept @ memory.values
    return mixed, (queries, memory, bias is not None or None, weights, kept, mixed)


def _gradients(saved: tuple, d_mixed: jax.Array) -> tuple:
    """As in FlashAttention, the softmax's gradient takes its row sums from the small output."""
    queries, (keys, values), has_bias, weights, kept, mixed = saved
    sums = jnp.sum(d_mixed.astype(jnp.float32) * mixed, axis=-1, keepdims=True)
    d_logits = kept * _products(d_mixed, values) - weights * sums
    d_bias = None
    if has_bias is not None:  # On a CPU, a plain sum over the first axis is ten times as slow.
        d_bias = jnp.tensordot(jnp.ones(len(d_logits)), d_logits, 1, precision="highest")
    d_logits = d_logits.astype(queries.dtype)
    d_memory = KeysAndValues((queries.mT @ d_logits).mT, (d_mixed.mT @ kept).mT)
    return d_logits @ keys, d_memory, None, d_bias, None


attend = jax.custom_vjp(lambda *arguments: _attend_and_keep(*arguments)[0])
attend.defvjp(_attend_and_keep, _gradients)


class Attention(nn.Module):
    config: ModelConfig

    def setup(self) -> None:
        width = self.config.heads * self.config.d_kv
        self.query = Linear(width)
        self.key = Linear(width)
        self.value = Linear(width)
        self.output = Linear(self.config.d_model)

    def _by_head(self, x: jax.Array) -> jax.Array:  # [batch, length, heads, d_kv]
        return x.reshape(*x.shape[:2], self.config.heads, self.config.d_kv)

    def remember(self, x: jax.Array) -> KeysAndValues:
        return KeysAndValues(*(self._by_head(f(x)).swapaxes(1, 2) for f in (self.key, self.value)))

    def __call__(
        self,
        x: jax.Array,  # [batch, queries, d_model]
        memory: KeysAndValues,
        visible: jax.Array,  # [batch, queries, keys]
        bias: jax.Array | None,  # [heads, queries, keys]
        dropout: Dropout | None,
    ) -> jax.Array:  # [batch, queries, d_model]
        queries = self._by_head(self.query(x)).swapaxes(1, 2)
        mixed = attend(queries, memory, visible, bias, dropout and dropout.within(*self.path))
        return self.output(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def step(
        self,
        x: jax.Array,  # [batch, hypotheses, d_model]
        past: Past,
        place: Place,
        bias: jax.Array,  # [batch, heads, 1, length]
    ) -> tuple[jax.Array, Past]:
        """Self-attention for one new token of each hypothesis."""
        queries, *new = (self._by_head(f(x)) for f in (self.query, self.key, self.value))
        past = extended(past, Past(*new), place.position)
        mixed = attend_to_past(queries, past, place, lambda own: _weights(own, place.visible, bias))
        return self.output(mixed.reshape(*x.shape[:2], -1)), past
