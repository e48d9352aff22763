"""A search and its cache on the devices. Each row holds one input until its search is over."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from t2t import sharding
from t2t.batch import PAD_ID
from t2t.decoding.batching import padded
from t2t.decoding.beam import advance_beams
from t2t.decoding.search import Limits, Search, run_search, start_search
from t2t.decoding.settings import Decoding
from t2t.decoding.single import advance_single
from t2t.errors import require
from t2t.models.attention import Source
from t2t.models.transformer import DecodingCache, Params, Rescore, Transformer, empty_cache

_State = tuple[Search, DecodingCache]


class Request(NamedTuple):
    number: int
    tokens: list[int]
    limits: Limits  # Of this one row.


class Hypothesis(NamedTuple):
    tokens: list[int]  # They end in the end token, unless the limit came first.
    score: float


class Shape(NamedTuple):
    rows: int
    inputs: int
    room: int  # For each output.


def _padded_like(x: jax.Array, like: jax.Array) -> jax.Array:
    """Along every axis but the rows."""
    growth = (wanted - size for size, wanted in zip(x.shape[1:], like.shape[1:], strict=True))
    return jnp.pad(x, [(0, 0), *((0, more) for more in growth)])


def _by_rows(state: Any, model: Transformer) -> Any:
    return sharding.constrain(state, model.execution.mesh, sharding.ROWS)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _resized(
    model: Transformer,
    shape: Shape,
    width: int,
    is_given: bool,
    old: _State | None,
    rows: jax.Array,
) -> _State:
    """An empty state, but for the rows of `old` that `rows` names."""
    zeros = jnp.zeros(shape.rows, jnp.int32)
    given = jnp.zeros((shape.rows, shape.room), jnp.int32) if is_given else None
    limits = Limits(zeros, zeros, jnp.zeros((shape.rows, 2), jnp.uint32), given)
    cache = empty_cache(model.config, shape.rows, shape.inputs, shape.room * width)
    state = start_search(limits, width, shape.room), cache

    def carry_over(empty: jax.Array, before: jax.Array) -> jax.Array:
        is_taken = (rows >= 0).reshape(-1, *[1] * (empty.ndim - 1))
        return jnp.where(is_taken, _padded_like(before[rows], empty), empty)

    return _by_rows(state if old is None else jax.tree.map(carry_over, state, old), model)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _read(model: Transformer, length: int, params: Params, inputs: jax.Array) -> Source:
    """Padded to `length`, so that `_admit` is compiled for few shapes."""
    source = model.apply({"params": params}, inputs, method=model.read_inputs)
    return jax.tree.map(_padded_like, source, empty_cache(model.config, 1, length, 1).source)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def _admit(
    model: Transformer, state: _State, rows: jax.Array, source: Source, limits: Limits
) -> _State:
    """A row past the last is ignored. Old keys stay, but lie ahead of the new position."""
    search, cache = state
    search, source = jax.tree.map(
        lambda old, new: old.at[rows].set(new, mode="drop"),
        (search, cache.source),
        (start_search(limits, *search.lineage.shape[1:]), source),
    )
    return _by_rows((search, cache._replace(source=source)), model)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3), donate_argnums=5)
def _advance(
    model: Transformer,
    settings: Decoding,
    banned: tuple[int, ...],
    rescore: Rescore | None,
    params: Params,
    state: _State,
    until: jax.Array,
) -> tuple[_State, Any]:
    step: Any = functools.partial(model.bind({"params": params}).decode_step, rescore=rescore)
    advance = advance_beams if settings.beams > 1 else advance_single
    search, cache = run_search(*state, step, advance, settings, banned, until)
    news = search.moving, search.settled, search.finished
    return _by_rows((search, cache), model), sharding.constrain(news, model.execution.mesh)


class Slots:
    def __init__(
        self,
        model: Transformer,
        params: Params,
        settings: Decoding,
        banned: tuple[int, ...],
        rescore: Rescore | None,
        is_given: bool,  # Whether the requests have given tokens.
    ) -> None:
        self._rescore, self._is_given = rescore, is_given
        self._model, self._params, self._banned = model, params, banned
        # These act through the arrays, so other values need no new compilation.
        self._settings = dataclasses.replace(settings, seed=0, max_length=None, batch_size=None)
        self._state: Any = None
        self.shape = Shape(0, 0, 0)
        self.holding: dict[int, Request] = {}  # By row.

    def resize(self, shape: Shape) -> None:
        """What is held moves over. Lengths may only grow while anything is."""
        rows = np.full(shape.rows, -1, np.int32)
        rows[: len(self.holding)] = list(self.holding)
        old = self._state if self.holding else None
        self._state = _resized(self._model, shape, self._settings.beams, self._is_given, old, rows)
        self.shape, self.holding = shape, dict(enumerate(self.holding.values()))

    def admit(self, requests: Sequence[Request], group: int, length: int) -> None:
        """Encodes the requests as one batch of `group` rows and `length` tokens."""
        free = (row for row in range(self.shape.rows) if row not in self.holding)
        placed = {row: request for request, row in zip(requests, free, strict=False)}
        self.holding |= placed
        spare = group - len(requests)
        rows = np.array([*placed, *[self.shape.rows] * spare], np.int32)
        own_limits = [request.limits for request in requests] + [requests[0].limits] * spare
        *numbers, given = zip(*own_limits, strict=True)
        limits = Limits(*map(np.array, numbers))
        if self._is_given:
            room = self.shape.room
            limits = limits._replace(given=padded([own[:room] for own in given], group, room))
        tokens = [request.tokens for request in requests]
        is_one_input = len(tokens) > 1 and all(own is tokens[0] for own in tokens)  # Its samples.
        inputs = padded(tokens, 1 if is_one_input else group, length)
        source = _read(self._model, self.shape.inputs, self._params, inputs)
        self._state = _admit(self._model, self._state, rows, source, limits)

    def advance(self, until: int) -> Iterator[tuple[Request, list[Hypothesis]]]:
        """Decodes until only `until` rows are held. One that ran out of room has no hypotheses."""
        how = self._model, self._settings, self._banned, self._rescore
        self._state, news = _advance(*how, self._params, self._state, np.int32(until))
        moving, settled, (tokens, scores) = jax.device_get(news)
        require(not np.isnan(scores).any(), "The model gives NaN: its weights are not finite.")
        for row in [row for row in self.holding if not moving[row]]:
            best = zip(tokens[row, : self._settings.n_best], scores[row].tolist(), strict=False)
            hypotheses = [
                Hypothesis(output[output != PAD_ID].tolist(), score)
                for rank, (output, score) in enumerate(best)
                if settled[row] and (rank == 0 or score > -np.inf)
            ]
            yield self.holding.pop(row), hypotheses
