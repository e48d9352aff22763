"""A stack of transformer layers: the encoder, or with cross-attention the decoder."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.attention import Attention, KeysAndValues
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.layers import FeedForward, Norm
from t2t.models.positions import PositionBias


class Source(NamedTuple):
    """The encoder's output, as the decoder's layers read it."""

    layers: list[KeysAndValues]
    visible: jax.Array  # [batch, queries or 1, input length]


class Past(NamedTuple):
    """Room for a decoder's own keys and values, filled up to `position`.

    The hypotheses of one input share a row: slot `position * width + i` belongs to the i-th.
    """

    layers: list[KeysAndValues]
    position: jax.Array


class Layer(nn.Module):
    config: ModelConfig
    is_decoder: bool

    def setup(self) -> None:
        self.self_attention_norm = Norm(self.config)
        self.self_attention = Attention(self.config)
        if self.is_decoder:
            self.cross_attention_norm = Norm(self.config)
            self.cross_attention = Attention(self.config)
        self.feed_forward_norm = Norm(self.config)
        self.feed_forward = FeedForward(self.config)

    def __call__(
        self,
        x: jax.Array,  # [batch, length, d_model]
        visible: jax.Array,
        bias: jax.Array,
        source: tuple[KeysAndValues, jax.Array] | None,
        past: tuple[KeysAndValues, jax.Array] | None,
        dropout: Dropout | None,
    ) -> tuple[jax.Array, KeysAndValues]:
        normed = self.self_attention_norm(x)
        own = self.self_attention.remember(normed)
        if past is not None:
            earlier, position = past
            slot = position * x.shape[1]
            own = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, slot, axis=2),
                earlier,
                own,
            )
        update = self.self_attention(normed, own, visible, bias, dropout)
        x += drop(update, dropout, *self.path, "after self-attention")
        if source is not None:
            update = self.cross_attention(self.cross_attention_norm(x), *source, None, dropout)
            x += drop(update, dropout, *self.path, "after cross-attention")
        update = self.feed_forward(self.feed_forward_norm(x), dropout)
        return x + drop(update, dropout, *self.path, "after feed-forward"), own


class Stack(nn.Module):
    config: ModelConfig
    is_decoder: bool

    def setup(self) -> None:
        config = self.config
        depth = config.decoder_layers if self.is_decoder else config.encoder_layers
        tables = depth if config.position_bias_per_layer else 1
        self.position_bias = [PositionBias(config, self.is_decoder) for _ in range(tables)]
        self.layer = [Layer(config, self.is_decoder) for _ in range(depth)]
        self.final_norm = Norm(config)

    def read(self, encoded: jax.Array, visible: jax.Array) -> Source:
        return Source([layer.cross_attention.remember(encoded) for layer in self.layer], visible)

    def __call__(
        self,
        x: jax.Array,  # [batch, length, d_model]; with `past`, [batch, hypotheses, d_model]
        visible: jax.Array,  # [batch, queries, keys]
        source: Source | None = None,
        past: Past | None = None,
        dropout: Dropout | None = None,
    ) -> tuple[jax.Array, list[KeysAndValues]]:
        queries, keys = x.shape[1], visible.shape[2]
        if past is None:
            biases = [table(keys) for table in self.position_bias]
        else:
            rows = [table.row(past.position, keys // queries) for table in self.position_bias]
            biases = [jnp.repeat(row, queries, axis=1)[:, None] for row in rows]

        x = drop(x, dropout, *self.path, "input")
        remembered = []
        for index, layer in enumerate(self.layer):
            x, own = layer(
                x,
                visible,
                biases[index % len(biases)],
                None if source is None else (source.layers[index], source.visible),
                None if past is None else (past.layers[index], past.position),
                dropout,
            )
            remembered.append(own)
        return drop(self.final_norm(x), dropout, *self.path, "output"), remembered
