"""A stack of transformer layers: the encoder, or with cross-attention the decoder."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from t2t import sharding
from t2t.models.attention import Attention, KeysAndValues
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.layers import FeedForward, Norm
from t2t.models.past import Past, Place
from t2t.models.positions import PositionBias


class Execution(NamedTuple):
    """How a model is computed. None of this changes its weights' layout or its results."""

    mesh: Mesh | None = None
    remat: bool = False  # Compute each layer again for the gradient, instead of keeping it.
    scan_layers: bool = False  # Compile one layer and loop over it. Decoding steps never do.


class Source(NamedTuple):
    """The encoder's output, or for decoding each layer's keys and values of it."""

    memory: jax.Array | list[KeysAndValues]
    visible: jax.Array  # [batch, queries or 1, input length]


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
        source: tuple[jax.Array | KeysAndValues, jax.Array] | None,
        past: tuple[Past, Place] | None,
        dropout: Dropout | None,
    ) -> tuple[jax.Array, Past | None]:
        normed = self.self_attention_norm(x)
        if past is None:
            own = self.self_attention.remember(normed)
            update, kept = self.self_attention(normed, own, visible, bias, dropout), None
        else:
            update, kept = self.self_attention.step(normed, *past, bias)
        x += drop(update, dropout, "after self-attention")
        if source is not None:
            memory, readable = source
            if not isinstance(memory, KeysAndValues):
                memory = self.cross_attention.remember(memory)
            normed = self.cross_attention_norm(x)
            update = self.cross_attention(normed, memory, readable, None, dropout)
            x += drop(update, dropout, "after cross-attention")
        update = self.feed_forward(self.feed_forward_norm(x), dropout)
        return x + drop(update, dropout, "after feed-forward"), kept


# Jitted, so that it is traced once for a whole stack.
@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply_layer(layer: Layer, execution: Execution, params: Any, x: jax.Array, *rest: Any) -> Any:
    apply = jax.checkpoint(layer.apply) if execution.remat else layer.apply
    x, own = apply({"params": params}, x, *rest)
    return sharding.constrain(x, execution.mesh, sharding.ROWS), own


class Stack(nn.Module):
    config: ModelConfig
    execution: Execution
    is_decoder: bool

    def setup(self) -> None:
        config = self.config
        depth = config.decoder_layers if self.is_decoder else config.encoder_layers
        tables = depth if config.position_bias_per_layer else 1
        self.position_bias = [PositionBias(config, self.is_decoder) for _ in range(tables)]
        self.layer = [Layer(config, self.is_decoder) for _ in range(depth)]
        self.final_norm = Norm(config)

    def remember(self, encoded: jax.Array) -> list[KeysAndValues]:
        return [layer.cross_attention.remember(encoded) for layer in self.layer]

    def __call__(
        self,
        x: jax.Array,  # [batch, length, d_model]; with `past`, [batch, hypotheses, d_model]
        visible: jax.Array,  # [batch, queries, keys]
        source: Source | None = None,
        past: tuple[list[Past], Place] | None = None,
        dropout: Dropout | None = None,
    ) -> tuple[jax.Array, list[Past]]:
        """The final states, and with `past`, each layer's keys and values so far."""
        keys = visible.shape[2]
        if past is None:
            biases = [table(keys) for table in self.position_bias]
        else:
            biases = [own.rows(past[1].position, keys)[:, :, None] for own in self.position_bias]
        dropouts = [dropout and dropout.within(*layer.path) for layer in self.layer]

        x = sharding.constrain(x, self.execution.mesh, sharding.ROWS)
        x = drop(x, dropout, *self.path, "input")
        remembered = []
        if self.execution.scan_layers and past is None and not self.is_initializing():
            x = self._scan(x, visible, biases, source, dropouts)
        else:
            for index, layer in enumerate(self.layer):
                x, own = self._callable(layer)(
                    x,
                    visible,
                    biases[index % len(biases)],
                    source and (source.memory[index] if past else source.memory, source.visible),
                    past and (past[0][index], past[1]),
                    dropouts[index],
                )
                remembered.append(own)
        return drop(self.final_norm(x), dropout, *self.path, "output"), remembered

    def _unbound(self) -> Any:
        layer = Layer(self.config, self.is_decoder, parent=None)
        return functools.partial(_apply_layer, layer, self.execution)

    def _callable(self, layer: Layer) -> Any:
        if self.is_initializing():
            return layer
        return functools.partial(self._unbound(), layer.variables["params"])

    def _scan(
        self, x: jax.Array, visible: jax.Array, biases: list, source: Source | None, dropouts: list
    ) -> jax.Array:
        """Weights are stacked only here, so checkpoints and optimizers see the same layers."""
        apply = self._unbound()

        def step(x: jax.Array, own: tuple) -> tuple[jax.Array, None]:
            params, dropout, bias = own
            bias = biases[0] if bias is None else bias
            return apply(params, x, visible, bias, source, None, dropout)[0], None

        own_biases = biases if len(biases) > 1 else [None] * len(self.layer)
        params = [layer.variables["params"] for layer in self.layer]
        layers = zip(params, dropouts, own_biases, strict=True)
        return jax.lax.scan(step, x, jax.tree.map(lambda *all: jnp.stack(all), *layers))[0]
