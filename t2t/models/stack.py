"""A stack of transformer layers: the encoder, or the decoder."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from t2t import sharding
from t2t.models.attention import Attention, KeysAndValues, Source, View
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.experts import Switch, imbalance
from t2t.models.fused import REFERENCE, Segments
from t2t.models.layers import Adapter, FeedForward, Norm
from t2t.models.past import Past
from t2t.models.positions import AbsolutePositions, PositionBias, bias_matrix


class Execution(NamedTuple):
    """How a model is computed. None of this changes its weights' layout or its results."""

    mesh: Mesh | None = None
    # Compute each layer again for the gradient, not keep it. "cheap" keeps its projections.
    remat: bool | str = False
    scan_layers: bool = False  # Compile one layer and loop over it. Only for training.
    attention: str = REFERENCE


class Output(NamedTuple):
    states: jax.Array  # [batch, length, d_model]
    # What the last feed-forward layer read. Near ones are followed by the same token.
    contexts: jax.Array
    remembered: Any = None  # Each layer's keys and values so far.


class Layer(nn.Module):
    config: ModelConfig
    reads_encoder: bool

    def setup(self) -> None:
        config = self.config
        self.self_attention_norm = Norm(config)
        self.self_attention = Attention(config)
        if self.reads_encoder:
            self.cross_attention_norm = Norm(config)
            self.cross_attention = Attention(config)
        self.feed_forward_norm = Norm(config)
        self.feed_forward = (Switch if config.experts else FeedForward)(config)
        if config.adapter_size:
            self.adapter = Adapter(config.adapter_size)

    def __call__(
        self,
        x: jax.Array,  # [batch, length, d_model]
        view: View,
        source: Source | None,
        past: Past | None,
        dropout: Dropout | None,
    ) -> tuple[Output, jax.Array | None]:
        """With a Switch layer's routes."""
        normed, kept = self.self_attention_norm(x), None
        if past is None:
            kept = self.self_attention.remember(normed, view.positions)
            update = self.self_attention(normed, kept, view, dropout)
        else:
            prompt = None if self.reads_encoder else source
            update, past = self.self_attention.step(normed, past, prompt, view)
        x += drop(update, dropout, "after self-attention")
        if source and self.reads_encoder:
            memory = source.memory if past else self.cross_attention.remember(source.memory)
            normed = self.cross_attention_norm(x)
            update = self.cross_attention(normed, memory, View(source.visible), dropout)
            x += drop(update, dropout, "after cross-attention")
        normed = self.feed_forward_norm(x)
        update, routes = self.feed_forward(normed, dropout)
        if self.config.adapter_size:
            update = self.adapter(update)
        return Output(x + drop(update, dropout, "after feed-forward"), normed, past or kept), routes


# Jitted, so that it is traced once for a whole stack.
@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply_layer(layer: Layer, execution: Execution, params: Any, x: jax.Array, *rest: Any) -> Any:
    policy = {"cheap": jax.checkpoint_policies.dots_with_no_batch_dims_saveable}
    apply: Any = layer.apply
    if execution.remat:
        apply = jax.checkpoint(apply, policy=policy.get(str(execution.remat)))
    output, routes = apply({"params": params}, x, *rest)
    states = sharding.constrain(output.states, execution.mesh, sharding.ROWS)
    return output._replace(states=states), routes


def _bias(table: PositionBias, view: View, length: int) -> jax.Array:
    if view.place:
        return table.between(view.positions, view.key_positions)
    return table(length) if isinstance(view.visible, Segments) else bias_matrix(table(length))


class Stack(nn.Module):
    config: ModelConfig
    execution: Execution
    role: str  # "encoder" or "decoder".

    def setup(self) -> None:
        config, depth = self.config, self.config.stacks[self.role]
        tables = (depth if config.position_bias_per_layer else 1) * (config.positions == "relative")
        causal = config.is_causal(self.role)
        self.position_bias = [PositionBias(config, causal) for _ in range(tables)]
        self.absolute = AbsolutePositions(config)
        self.layer = [Layer(config, self._reads_encoder) for _ in range(depth)]
        self.final_norm = Norm(config)

    @property
    def _reads_encoder(self) -> bool:
        return self.role == "decoder" and "encoder" in self.config.stacks

    def remember(self, encoded: jax.Array) -> list[KeysAndValues]:
        return [layer.cross_attention.remember(encoded) for layer in self.layer]

    def __call__(
        self,
        x: jax.Array,  # [batch, length, d_model]; with `past`, [batch, hypotheses, d_model]
        view: View,
        source: Source | None = None,
        past: list[Past] | None = None,
        dropout: Dropout | None = None,
    ) -> Output:
        biases: list = [_bias(table, view, x.shape[1]) for table in self.position_bias] or [None]
        dropouts = [dropout and dropout.within(*layer.path) for layer in self.layer]

        if source and source.condition is not None:
            x += source.condition
        x = sharding.constrain(self.absolute(x, view.positions), self.execution.mesh, sharding.ROWS)
        x = drop(x, dropout, *self.path, "input")
        remembered, routes = [], list[jax.Array]()
        if self.execution.scan_layers and past is None and not self.is_initializing():
            (x, contexts), routes = self._scan(x, view, biases, source, dropouts)
        else:
            for index, layer in enumerate(self.layer):
                (x, contexts, own), own_routes = self._callable(layer)(
                    x,
                    view._replace(bias=biases[index % len(biases)]),
                    source._replace(memory=source.memory[index]) if past and source else source,
                    past and past[index],
                    dropouts[index],
                )
                remembered.append(own)
                routes.append(own_routes)
        if self.config.experts and past is None:
            loss = imbalance(jnp.asarray(routes), view.positions >= 0)
            self.sow("losses", "balance", self.config.balance_weight * loss)
        return Output(drop(self.final_norm(x), dropout, *self.path, "output"), contexts, remembered)

    def _unbound(self) -> Any:
        layer = Layer(self.config, self._reads_encoder, parent=None)
        return functools.partial(_apply_layer, layer, self.execution)

    def _callable(self, layer: Layer) -> Any:
        if self.is_initializing():
            return layer
        return functools.partial(self._unbound(), layer.variables["params"])

    def _scan(
        self, x: jax.Array, view: View, biases: list, source: Source | None, dropouts: list
    ) -> tuple[tuple, Any]:
        """Weights are stacked only here, so checkpoints and optimizers see the same layers."""
        apply = self._unbound()

        def step(before: tuple, own: tuple) -> tuple[tuple, Any]:
            params, dropout, bias = own
            own_view = view._replace(bias=biases[0] if bias is None else bias)
            output, routes = apply(params, before[0], own_view, source, None, dropout)
            return output[:2], routes

        own_biases = biases if len(biases) > 1 else [None] * len(self.layer)
        params = [layer.variables["params"] for layer in self.layer]
        layers = zip(params, dropouts, own_biases, strict=True)
        return jax.lax.scan(step, (x, x), jax.tree.map(lambda *all: jnp.stack(all), *layers))
