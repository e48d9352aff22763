"""Other models than T5's. They take the encoder-decoder's batches, and answer as it does."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.batch import EOS_ID, PAD_ID, Batch
from t2t.models.attention import Source, View
from t2t.models.conditions import condition_values
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.layers import Linear, Norm
from t2t.models.past import Place
from t2t.models.positions import positions_in
from t2t.models.stack import Execution, Output
from t2t.models.transformer import Transformer, decoder_inputs, same_example


class DecoderOnly(Transformer):
    """Reads an input and then writes its target. As a prefix LM it sees the whole input at once."""

    def read(self, batch: Batch, dropout: Dropout | None = None) -> Output:
        inputs = batch.inputs.shape[1]
        fed = decoder_inputs(batch.targets, batch.target_segments)
        tokens = jnp.concatenate([batch.inputs, fed], axis=1)
        segments = jnp.concatenate([batch.input_segments, batch.target_segments], axis=1)
        # Each example's two sides come together, and the padding last.
        order = jnp.argsort(jnp.where(segments > 0, segments, segments.shape[1] + 1), stable=True)
        tokens, segments = (jnp.take_along_axis(x, order, axis=1) for x in (tokens, segments))
        output = self.decoder(
            self._embed(tokens), self._view(segments, order < inputs), dropout=dropout
        )
        places = jnp.argsort(order)[:, inputs:, None]
        return Output(*(jnp.take_along_axis(own, places, axis=1) for own in output[:2]))

    def read_inputs(self, inputs: jax.Array) -> Source:
        real = inputs != PAD_ID
        output = self.decoder(self._embed(inputs), self._view(real, real))
        return Source(output.remembered, real[:, None])

    def _view(self, segments: jax.Array, is_input: jax.Array) -> View:
        if self.config.is_causal("decoder"):
            return View(self._visible(segments, segments, causal=True), positions_in(segments))
        together = same_example(segments, segments)
        return View(jnp.tril(together) | (together & is_input[:, None]), positions_in(segments))

    def _view_from(self, place: Place, source: Source) -> View:
        """The keys are the input's, and then those of the tokens written so far."""
        start = source.visible.sum(axis=2)
        read = jnp.broadcast_to(jnp.arange(source.visible.shape[2]), source.visible[:, 0].shape)
        return View(
            jnp.concatenate([source.visible, place.visible], axis=2),
            start + place.position[:, None],
            place=place,
            key_positions=jnp.concatenate([read, start + jnp.arange(place.lineage.shape[2])], 1),
        )


class _Heads(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, read: jax.Array, previous: jax.Array, is_aligned: jax.Array) -> jax.Array:
        width = self.config.d_model
        masked = Norm(self.config, name="masked_norm")(nn.gelu(Linear(width, name="masked")(read)))
        label = Linear(width, name="pooled")(read) + Linear(width, name="previous")(previous)
        return jnp.where(is_aligned, masked, Norm(self.config, name="label_norm")(nn.tanh(label)))


class EncoderOnly(Transformer):
    """BERT. Targets with no end token stand for their inputs one by one, and go to the masked-token
    head. Other targets are labels. Their head sees the mean of the input's states, and spells the
    label a token at a time, so that one head serves any number of tasks and classes.
    """

    def setup(self) -> None:
        super().setup()
        self.head = _Heads(self.config)

    def __call__(self, batch: Batch, dropout: Dropout | None = None) -> tuple[jax.Array, jax.Array]:
        segments = batch.target_segments
        encoded = self.encode(batch.inputs, batch.input_segments, dropout)
        own_input = same_example(segments, batch.input_segments)
        is_end = (batch.targets == EOS_ID)[:, None]
        is_aligned = ~jnp.any(same_example(segments, segments) & is_end, axis=2, keepdims=True)
        in_place = same_example(positions_in(segments), positions_in(batch.input_segments))
        taken = own_input & (in_place | ~is_aligned)
        read = (taken / jnp.maximum(taken.sum(axis=2, keepdims=True), 1)).astype(encoded.dtype)
        previous = self._embed(decoder_inputs(batch.targets, segments))
        return self._read_out(
            drop(self.head(read @ encoded, previous, is_aligned), dropout, "head")
        )


class Conditioned(Transformer):
    """Adds a linear map of each input's vector to its target's embeddings."""

    def setup(self) -> None:
        super().setup()
        self.condition = Linear(self.config.d_model)

    def _source(
        self, inputs: jax.Array, segments: jax.Array, readers: jax.Array, dropout: Dropout | None
    ) -> Source:
        places = jax.nn.one_hot(positions_in(segments), self.config.condition_size or 0)
        text = jnp.where(places.any(axis=2), PAD_ID, inputs)
        source = super()._source(text, segments, readers, dropout)
        vectors = same_example(readers, segments) @ (places * condition_values(inputs)[..., None])
        return source._replace(condition=self.condition(vectors.astype(self.config.dtype)))


def network(config: ModelConfig, execution: Execution | None = None) -> Transformer:
    kinds: dict[tuple, type[Transformer]] = {("decoder",): DecoderOnly, ("encoder",): EncoderOnly}
    kind = kinds.get(tuple(config.stacks), Conditioned if config.condition_size else Transformer)
    return kind(config, execution or Execution())
