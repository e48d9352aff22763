"""The encoder-decoder."""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.batch import PAD_ID, Batch
from t2t.models.attention import KeysAndValues
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout
from t2t.models.layers import weights
from t2t.models.past import Past, Place
from t2t.models.stack import Execution, Source, Stack

Params = dict[str, Any]


class DecodingCache(NamedTuple):
    source: Source
    past: list[Past]


def _same_example(queries: jax.Array, keys: jax.Array) -> jax.Array:  # [batch, queries, keys]
    return queries[:, :, None] == keys[:, None, :]


def _decoder_inputs(targets: jax.Array, segments: jax.Array) -> jax.Array:
    """Each target's predecessor in its own example, or the start token."""

    def previous(x: jax.Array) -> jax.Array:
        return jnp.pad(x[:, :-1], ((0, 0), (1, 0)))

    return jnp.where(previous(segments) == segments, previous(targets), PAD_ID)


class Transformer(nn.Module):
    config: ModelConfig
    execution: Execution = Execution()

    def setup(self) -> None:
        config = self.config
        shape = (config.vocab_size, config.d_model)
        self.embedding = weights(self, "embedding", *shape)
        if not config.tied_output:
            self.output = weights(self, "output", *shape)
        self.encoder = Stack(config, self.execution, is_decoder=False)
        self.decoder = Stack(config, self.execution, is_decoder=True)

    def __call__(self, batch: Batch, dropout: Dropout | None = None) -> tuple[jax.Array, jax.Array]:
        """Returns states [rows, length, d_model] and a matrix [vocabulary, d_model].

        Their product is the logits, which are too large to form for a whole batch.
        """
        segments = batch.target_segments
        encoded = self._encode(batch.inputs, batch.input_segments, dropout)
        source = Source(encoded, _same_example(segments, batch.input_segments))
        visible = jnp.tril(_same_example(segments, segments))
        embedded = self._embed(_decoder_inputs(batch.targets, segments))
        states, _ = self.decoder(embedded, visible, source, dropout=dropout)
        return self._read_out(states)

    def read_inputs(self, inputs: jax.Array) -> Source:
        """Encodes padded inputs for decoding."""
        real = inputs != PAD_ID
        return Source(self.decoder.remember(self._encode(inputs, real, None)), real[:, None])

    def decode_step(
        self,
        cache: DecodingCache,
        tokens: jax.Array,  # [batch, width]
        position: jax.Array,  # [batch]
        lineage: jax.Array,  # [batch, width, length]
    ) -> tuple[jax.Array, DecodingCache]:  # [batch, width, vocabulary]
        """The logits that follow `tokens`."""
        place = Place(position, lineage)
        states, past = self.decoder(
            self._embed(tokens), place.visible, cache.source, (cache.past, place)
        )
        return output_logits(*self._read_out(states)), cache._replace(past=past)

    def _embed(self, tokens: jax.Array) -> jax.Array:
        return jnp.asarray(self.embedding)[tokens].astype(self.config.dtype)

    def _encode(self, inputs: jax.Array, segments: jax.Array, dropout: Dropout | None) -> jax.Array:
        visible = _same_example(segments, segments)
        return self.encoder(self._embed(inputs), visible, dropout=dropout)[0]

    def _read_out(self, states: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.config.tied_output:
            return states * self.config.d_model**-0.5, self.embedding
        return states, self.output


def empty_cache(config: ModelConfig, rows: int, inputs: int, slots: int) -> DecodingCache:
    """Room in each row for `inputs` tokens, and for `slots` tokens of all its hypotheses."""
    heads, depth, layers = config.heads, config.d_kv, config.decoder_layers
    read = jnp.zeros((rows, heads, inputs, depth), config.dtype)
    written = jnp.zeros((rows, slots, heads, depth), config.dtype)
    source = Source([KeysAndValues(read, read)] * layers, jnp.zeros((rows, 1, inputs), bool))
    return DecodingCache(source, [Past(written, written)] * layers)


def output_logits(states: jax.Array, matrix: jax.Array) -> jax.Array:
    return jnp.einsum(
        "...d,vd->...v", states, matrix.astype(states.dtype), preferred_element_type=jnp.float32
    )


@functools.cache
def _shapes_with_one_layer(config: ModelConfig) -> Params:
    """Tracing is slow and layers are alike, so one of each stack stands for all."""
    shallow = dataclasses.replace(config, encoder_layers=1, decoder_layers=1)
    batch = Batch(*[jax.ShapeDtypeStruct((1, 1), jnp.int32)] * 4)
    return jax.eval_shape(lambda own: Transformer(shallow).init(jax.random.key(0), own), batch)[
        "params"
    ]


def param_shapes(config: ModelConfig) -> Params:
    shapes = jax.tree.map(lambda shape: shape, _shapes_with_one_layer(config))
    for name, depth in (("encoder", config.encoder_layers), ("decoder", config.decoder_layers)):
        for part in ("layer", "position_bias")[: 1 + config.position_bias_per_layer]:
            shapes[name] |= {f"{part}_{index}": shapes[name][f"{part}_0"] for index in range(depth)}
    return jax.tree.map(lambda shape: shape, shapes)


def parameter_count(config: ModelConfig) -> int:
    return sum(shape.size for shape in jax.tree.leaves(param_shapes(config)))
