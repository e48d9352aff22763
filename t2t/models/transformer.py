"""The encoder-decoder."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.batch import PAD_ID, Batch
from t2t.models.attention import KeysAndValues, Source, View
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout
from t2t.models.layers import weights
from t2t.models.past import Past, Place
from t2t.models.positions import positions_in
from t2t.models.stack import Execution, Stack

Params = dict[str, Any]


class DecodingCache(NamedTuple):
    source: Source
    past: list[Past]


def same_example(queries: jax.Array, keys: jax.Array) -> jax.Array:  # [batch, queries, keys]
    return queries[:, :, None] == keys[:, None, :]


def decoder_inputs(targets: jax.Array, segments: jax.Array) -> jax.Array:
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
        self.encoder = Stack(config, self.execution, "encoder")
        self.decoder = Stack(config, self.execution, "decoder")

    def __call__(self, batch: Batch, dropout: Dropout | None = None) -> tuple[jax.Array, jax.Array]:
        """Returns states [rows, length, d_model] and a matrix [vocabulary, d_model].

        Their product is the logits, which are too large to form for a whole batch.
        """
        segments = batch.target_segments
        encoded = self._encode(batch.inputs, batch.input_segments, dropout)
        source = Source(encoded, same_example(segments, batch.input_segments))
        view = View(jnp.tril(same_example(segments, segments)), positions_in(segments))
        embedded = self._embed(decoder_inputs(batch.targets, segments))
        states, _ = self.decoder(embedded, view, source, dropout=dropout)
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
        view = self._view_from(Place(position, lineage), cache.source)
        states, past = self.decoder(self._embed(tokens), view, cache.source, cache.past)
        return output_logits(*self._read_out(states)), cache._replace(past=past)

    def _view_from(self, place: Place, source: Source) -> View:
        earlier = jnp.arange(place.lineage.shape[2])[None]
        return View(place.visible, place.position[:, None], place=place, key_positions=earlier)

    def _embed(self, tokens: jax.Array) -> jax.Array:
        return jnp.asarray(self.embedding)[tokens].astype(self.config.dtype)

    def _encode(self, inputs: jax.Array, segments: jax.Array, dropout: Dropout | None) -> jax.Array:
        view = View(same_example(segments, segments), positions_in(segments))
        return self.encoder(self._embed(inputs), view, dropout=dropout)[0]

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
