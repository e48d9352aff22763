"""Multi-head attention, with keys and values that a caller can keep."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.fused import Segments, fused_attend
from t2t.models.layers import Linear
from t2t.models.past import Past, extended, past_logits, past_mixed
from t2t.models.positions import rotated

# Finite, so that a padding query, which may see nothing, gives no NaN.
_HIDDEN = -1e30
_FEW_QUERIES = 8


class KeysAndValues(NamedTuple):
    keys: jax.Array  # [batch, heads, length, d_kv]
    values: jax.Array


class Source(NamedTuple):
    """What a decoder was given to read."""

    memory: Any  # The encoder's output; or for decoding, each layer's keys and values of the input.
    visible: Any  # As in a `View`.
    condition: jax.Array | None = None  # [batch, queries or 1, d_model], to add to embeddings.


class View(NamedTuple):
    """How some queries stand to their keys."""

    visible: Any  # [batch, queries or 1, keys]; or `Segments`, which asks for a fused kernel.
    positions: Any = None  # [batch, queries or 1], within their examples. Padding has -1.
    bias: jax.Array | None = None  # [heads, queries, keys]; for decoding, [batch, heads, 1, keys]
    place: Any = None  # These two are for decoding: a `Place`, and [batch or 1, keys].
    key_positions: Any = None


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

    def _by_head(self, x: jax.Array, positions: jax.Array | None = None) -> jax.Array:
        x = x.reshape(*x.shape[:2], self.config.heads, self.config.d_kv)
        is_rotary = self.config.positions == "rotary"
        return rotated(x, positions) if is_rotary and positions is not None else x

    def remember(self, x: jax.Array, positions: jax.Array | None = None) -> KeysAndValues:
        keys, values = self._by_head(self.key(x), positions), self._by_head(self.value(x))
        return KeysAndValues(keys.swapaxes(1, 2), values.swapaxes(1, 2))

    def __call__(
        self, x: jax.Array, memory: KeysAndValues, view: View, dropout: Dropout | None
    ) -> jax.Array:  # [batch, queries, d_model], as x is
        queries = self._by_head(self.query(x), view.positions).swapaxes(1, 2)
        dropout = dropout and dropout.within(*self.path)
        if isinstance(view.visible, Segments):
            mixed = fused_attend(queries, *memory, view.visible, view.bias, dropout)
        else:
            mixed = attend(queries, memory, view.visible, view.bias, dropout)
        return self.output(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def step(
        self, x: jax.Array, past: Past, prompt: Source | None, view: View
    ) -> tuple[jax.Array, Past]:
        """Self-attention for one new token of each hypothesis. A lone decoder has a `prompt`."""
        queries, keys = (self._by_head(own(x), view.positions) for own in (self.query, self.key))
        past = extended(past, Past(keys, self._by_head(self.value(x))), view.place.position)
        logits = past_logits(queries, past.keys, view.place)
        room = logits.shape[-1]
        if prompt:
            logits = jnp.append(_products(queries.swapaxes(1, 2), prompt.memory.keys), logits, -1)
        weights = _weights(logits, view.visible, view.bias)
        mixed = past_mixed(weights[..., -room:], past.values, view.place)
        if prompt:
            mixed += (weights[..., :-room].astype(x.dtype) @ prompt.memory.values).swapaxes(1, 2)
        return self.output(mixed.astype(x.dtype).reshape(*x.shape[:2], -1)), past
