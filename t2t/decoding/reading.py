"""Runs a model over inputs whose targets are known, in packed rows."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from t2t import sharding
from t2t.batch import Batch
from t2t.data.packing import BatchShape, Example, pack_in_turn
from t2t.decoding.batching import bucket, fewer_rows
from t2t.models.losses import target_nll
from t2t.models.transformer import Params, Transformer, same_example

# Gives arrays of [rows, target length, ...].
Reader = Callable[[Transformer, Params, Batch], Any]
_MANY = 256  # Examples, past which rows that fit them better repay compiling another shape.


def log_probs(model: Transformer, params: Params, batch: Batch) -> jax.Array:
    """Of each target token. One that the model does not predict has 0."""
    return -target_nll(model, params, batch)


def contexts(model: Transformer, params: Params, batch: Batch) -> jax.Array:
    return model.bind({"params": params}).read(batch).contexts.astype(jnp.float32)


def log_probs_and_contexts(model: Transformer, params: Params, batch: Batch) -> tuple:
    return log_probs(model, params, batch), contexts(model, params, batch)


def all_log_probs(model: Transformer, params: Params, batch: Batch) -> jax.Array:
    """Of every token that could stand in each target's place."""
    bound = model.bind({"params": params})
    return jax.nn.log_softmax(bound.logits(bound.read(batch).states))


def mean_input_states(model: Transformer, params: Params, batch: Batch) -> jax.Array:
    states = model.bind({"params": params}).encode(batch.inputs, batch.input_segments, None)
    own = same_example(batch.target_segments, batch.input_segments)
    return own / jnp.maximum(own.sum(axis=2, keepdims=True), 1) @ states.astype(jnp.float32)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(reader: Reader, model: Transformer, params: Params, batch: Batch) -> Any:
    return sharding.constrain(reader(model, params, batch), model.execution.mesh)


def _shape(sizes: np.ndarray, length: int, rows_for: Callable[[int], int]) -> BatchShape:
    """For examples of up to `length` tokens a side. Both sides of a row should fill together."""
    if len(sizes) <= _MANY:
        return BatchShape(fewer_rows(rows_for(length), len(sizes)), length, length)
    length, means = max(length, 64), sizes.mean(axis=0)
    wanted = np.maximum(sizes.max(axis=0), length * means / means.max())
    step = length // 8
    inputs, targets = (int(-(-own // step) * step) for own in wanted.round())
    return BatchShape(rows_for(length), inputs, targets)


def read_all(
    reader: Reader,
    model: Transformer,
    params: Params,
    examples: Sequence[Example],
    rows_for: Callable[[int], int],  # Given a row's length.
) -> Iterator[tuple[int, Any]]:
    """Each example's number, and its arrays of [targets, ...], in any order."""
    sizes = np.array([list(map(len, own)) for own in examples]).reshape(-1, 2)
    least = 64 if len(examples) > _MANY else 1
    by_length = collections.defaultdict(list)
    for number, longest in enumerate(sizes.max(axis=1, initial=least).tolist()):
        by_length[bucket(longest)].append(number)
    for length, numbers in by_length.items():
        shape = _shape(sizes[numbers], length, rows_for)
        for batch, order in pack_in_turn([examples[number] for number in numbers], shape):
            arrays, structure = jax.tree.flatten(_apply(reader, model, params, batch))
            held = [numbers[place] for place in order]
            ends, is_real = sizes[held, 1].cumsum()[:-1], batch.target_segments > 0
            parts = (np.split(np.asarray(own)[is_real], ends) for own in arrays)
            for number, *own in zip(held, *parts, strict=True):
                yield number, jax.tree.unflatten(structure, own)
