"""The encoder-decoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.batch import PAD_ID, Batch
from t2t.models.attention import KeysAndValues, Source, View
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout
from t2t.models.fused import REFERENCE, Segments
from t2t.models.layers import weights
from t2t.models.past import Past, Place
from t2t.models.positions import positions_in
from t2t.models.stack import Execution, Output, Stack

Params = dict[str, Any]
# Other logits, from the model's own and its contexts.
Rescore = Callable[[jax.Array, jax.Array], jax.Array]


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
        """Returns states [rows, length, d_model] and a matrix [outputs, d_model].

        Their product is the logits, which are too large to form for a whole batch.
        """
        return self._read_out(self.read(batch, dropout).states)

    def read(self, batch: Batch, dropout: Dropout | None = None) -> Output:
        """The decoder's output just before each target."""
        segments = batch.target_segments
        source = self._source(batch.inputs, batch.input_segments, segments, dropout)
        view = View(self._visible(segments, segments, causal=True), positions_in(segments))
        embedded = self._embed(decoder_inputs(batch.targets, segments))
        return self.decoder(embedded, view, source, dropout=dropout)

    def read_inputs(self, inputs: jax.Array) -> Source:
        """Encodes padded inputs for decoding."""
        real = inputs != PAD_ID
        source = self._source(inputs, real, real[:, :1], None)
        return source._replace(memory=self.decoder.remember(source.memory), visible=real[:, None])

    def decode_step(
        self,
        cache: DecodingCache,
        tokens: jax.Array,  # [batch, width]
        position: jax.Array,  # [batch]
        lineage: jax.Array,  # [batch, width, length]
        rescore: Rescore | None = None,
    ) -> tuple[jax.Array, DecodingCache]:  # [batch, width, vocabulary]
        """The logits that follow `tokens`."""
        view = self._view_from(Place(position, lineage), cache.source)
        states, contexts, past = self.decoder(self._embed(tokens), view, cache.source, cache.past)
        logits = self.logits(states)
        return rescore(logits, contexts) if rescore else logits, cache._replace(past=past)

    def encode(self, inputs: jax.Array, segments: jax.Array, dropout: Dropout | None) -> jax.Array:
        view = View(self._visible(segments, segments), positions_in(segments))
        return self.encoder(self._embed(inputs), view, dropout=dropout).states

    def logits(self, states: jax.Array) -> jax.Array:  # [batch, length, vocabulary]
        outputs = self.config.outputs
        edges = (0, 0), (0, 0), (outputs.start, self.config.vocab_size - outputs.stop)
        return jnp.pad(output_logits(*self._read_out(states)), edges, constant_values=-jnp.inf)

    def _source(
        self, inputs: jax.Array, segments: jax.Array, readers: jax.Array, dropout: Dropout | None
    ) -> Source:
        return Source(self.encode(inputs, segments, dropout), self._visible(readers, segments))

    def _visible(self, queries: jax.Array, keys: jax.Array, *, causal: bool = False) -> Any:
        segments = Segments(queries, keys, causal, self.execution.attention, self.execution.mesh)
        return segments.mask() if segments.kernel == REFERENCE else segments

    def _view_from(self, place: Place, source: Source) -> View:
        earlier = jnp.arange(place.lineage.shape[2])[None]
        return View(place.visible, place.position[:, None], place=place, key_positions=earlier)

    def _embed(self, tokens: jax.Array) -> jax.Array:
        return jnp.asarray(self.embedding)[tokens].astype(self.config.dtype)

    def _read_out(self, states: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = slice(self.config.outputs.start, self.config.outputs.stop)
        if self.config.tied_output:
            return states * self.config.d_model**-0.5, self.embedding[rows]
        return states, self.output[rows]


def empty_cache(config: ModelConfig, rows: int, inputs: int, slots: int) -> DecodingCache:
    """Room in each row for `inputs` tokens, and for `slots` tokens of all its hypotheses."""
    heads, depth, layers = config.heads, config.d_kv, config.decoder_layers
    read = jnp.zeros((rows, heads, inputs, depth), config.dtype)
    written = jnp.zeros((rows, slots, heads, depth), config.dtype)
    source = Source([KeysAndValues(read, read)] * layers, jnp.zeros((rows, 1, inputs), bool))
    if config.condition_size:
        source = source._replace(condition=jnp.zeros((rows, 1, config.d_model), config.dtype))
    return DecodingCache(source, [Past(written, written)] * layers)


def output_logits(states: jax.Array, matrix: jax.Array) -> jax.Array:
    return jnp.einsum(
        "...d,vd->...v", states, matrix.astype(states.dtype), preferred_element_type=jnp.float32
    )
