"""Runs a model on lists of token ids: batching, compiling and putting results back in order."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from t2t import sharding
from t2t.batch import PAD_ID, UNK_ID, Batch
from t2t.console import progress
from t2t.decoding.batching import batches, padded
from t2t.decoding.beam import decode_beams
from t2t.decoding.constraints import Limits, Outcome
from t2t.decoding.settings import Decoding
from t2t.decoding.single import decode_single
from t2t.errors import require
from t2t.models.losses import target_nll
from t2t.models.transformer import Params, Transformer
from t2t.vocabulary import Vocabulary


class Hypothesis(NamedTuple):
    tokens: list[int]  # They end in the end token, unless the limit came first.
    score: float


def output_limit(input_length: int, settings: Decoding) -> int:
    """Generous, since a script that the vocabulary serves badly takes several times the tokens."""
    return settings.max_length or 3 * input_length + 64 + settings.min_length


@functools.partial(jax.jit, static_argnames=("model", "settings", "room"))
def _search(
    params: Params,
    inputs: jax.Array,
    limits: Limits,
    seeds: jax.Array,
    model: Transformer,
    settings: Decoding,
    room: int,
) -> Outcome:
    apply = functools.partial(model.apply, {"params": params})
    cache = apply(inputs, settings.beams, room, method=model.start_decoding)
    step = functools.partial(apply, method=model.decode_step)
    if settings.beams > 1:
        return decode_beams(step, cache, limits, settings, room)  # type: ignore[arg-type]
    return decode_single(step, cache, limits, settings, room, seeds)  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnames="model")
def _score(params: Params, inputs: jax.Array, targets: jax.Array, model: Transformer) -> jax.Array:
    batch = Batch(inputs, inputs != PAD_ID, targets, targets != PAD_ID)
    return -target_nll(model, params, batch).sum(axis=1)


def _rows_for(tokens: int) -> int:
    """How many sequences of this cost to take at once."""
    return max(1, min(64, 8192 // tokens)) * (1 if sharding.on_cpu() else 4)


class Runner:
    def __init__(self, model: Transformer, params: Params, vocabulary: Vocabulary) -> None:
        self._model, self._params = model, jax.device_put(params)
        ids = np.arange(model.config.vocab_size)
        self._first_sentinel = vocabulary.size - vocabulary.sentinels
        possible = (ids != PAD_ID) & ((ids != UNK_ID) | vocabulary.has_unknowns)
        # Row 0 is for plain inputs, and row 1 for those with blanks to fill.
        self._allowed = possible & (ids < np.array([[self._first_sentinel], [vocabulary.size]]))

    def decode(
        self, inputs: Sequence[list[int]], settings: Decoding, identities: Sequence[Sequence[int]]
    ) -> list[list[Hypothesis]]:
        """The best outputs for each input. An input's `identity` seeds its samples."""
        if settings.sample and settings.n_best > 1:
            copies = range(settings.n_best)
            drawn = self.decode(
                [tokens for tokens in inputs for _ in copies],
                dataclasses.replace(settings, n_best=1),
                [(*identity, copy) for identity in identities for copy in copies],
            )
            return [[drawn[i + c][0] for c in copies] for i in range(0, len(drawn), len(copies))]

        limits = [output_limit(len(tokens), settings) for tokens in inputs]
        seeds = np.zeros((len(inputs), 2), np.uint32)
        if settings.sample:
            for seed, identity in zip(seeds, identities, strict=True):
                seed[:] = np.random.SeedSequence([settings.seed, *identity]).generate_state(2)

        # Every step reads the whole cache, and a batch lasts as long as its longest output. So
        # the first try has room for a usual output, and the few that need more are done again.
        results: dict[int, list[Hypothesis]] = {}
        growth = 1.5
        with progress(desc="Decoding", total=len(inputs), unit=" texts") as bar:
            while len(results) < len(inputs):
                waiting = {i: (len(x),) for i, x in enumerate(inputs) if i not in results}

                def most_rows(length: int, growth: float = growth) -> int:
                    return settings.batch_size or _rows_for(int(length * growth * settings.beams))

                for items, rows, (length,) in batches(waiting, most_rows):
                    longest = output_limit(length, settings)
                    room = min(int(length * growth) + settings.min_length, longest)
                    found = self._decode_batch(
                        padded([inputs[i] for i in items], rows, length),
                        np.pad([limits[i] for i in items], (0, rows - len(items))),
                        np.resize(seeds[items], (rows, 2)),
                        settings,
                        room,
                    )
                    settled = {i: own for i, own in zip(items, found, strict=False) if own}
                    results |= settled
                    bar.update(len(settled))
                growth *= 4
        return [results[index] for index in range(len(inputs))]

    def _decode_batch(
        self,
        inputs: np.ndarray,
        max_lengths: np.ndarray,
        seeds: np.ndarray,
        settings: Decoding,
        room: int,
    ) -> list[list[Hypothesis]]:
        """A row that needs more room gets no hypotheses."""
        has_blanks = (inputs >= self._first_sentinel).any(axis=1)
        allowed = self._allowed[has_blanks.astype(int) if has_blanks.any() else [0]]
        # These act through the arrays, so other values need no new compilation.
        traced = dataclasses.replace(settings, seed=0, max_length=None, batch_size=None)
        limits = Limits(max_lengths, allowed)  # type: ignore[arg-type]
        (tokens, scores), settled = jax.device_get(
            _search(self._params, inputs, limits, seeds, self._model, traced, room)
        )
        require(not np.isnan(scores).any(), "The model gives NaN: its weights are not finite.")
        return [
            [
                Hypothesis(output[output != PAD_ID].tolist(), float(score))
                for rank, (output, score) in enumerate(zip(tokens[row], scores[row], strict=True))
                if settled[row] and (rank == 0 or score > -np.inf)
            ]
            for row in range(len(inputs))
        ]

    def score(self, inputs: Sequence[list[int]], targets: Sequence[list[int]]) -> list[float]:
        """The summed log-probability of each target."""
        lengths = {
            i: (len(a), len(b)) for i, (a, b) in enumerate(zip(inputs, targets, strict=True))
        }
        scores = np.zeros(len(inputs))
        for items, rows, shape in batches(lengths, lambda *both: _rows_for(4 * max(both))):
            arrays = (
                padded([side[i] for i in items], rows, length)
                for side, length in zip((inputs, targets), shape, strict=True)
            )
            scores[items] = np.asarray(_score(self._params, *arrays, self._model))[: len(items)]
        return scores.tolist()
