"""Runs a model on lists of token ids: batching, compiling and putting results back in order."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import xxhash

from t2t import sharding
from t2t.batch import PAD_ID, UNK_ID
from t2t.console import progress
from t2t.data.packing import Example
from t2t.decoding.batching import bucket, fewer_rows
from t2t.decoding.reading import Reader, log_probs, read_all
from t2t.decoding.search import Limits
from t2t.decoding.settings import Decoding
from t2t.decoding.slots import Hypothesis, Request, Shape, Slots
from t2t.devices import DECODING_ADVICE, explaining_failures
from t2t.errors import require
from t2t.models.transformer import Params, Rescore, Transformer
from t2t.vocabulary import Vocabulary

# Input tokens times parameters, past which less padding repays compiling more shapes on a CPU.
_LARGE_JOB = 5e11
# Hypotheses times parameters, past which a step is slow enough to repay compiling a smaller one.
_LARGE_STEP = 3e9


def output_limit(input_length: int, settings: Decoding) -> int:
    """Generous, since a script that the vocabulary serves badly takes several times the tokens."""
    return settings.max_length or 3 * input_length + 64 + settings.min_length


class Runner:
    """On several hosts, each must make the same calls, and each gets all the results."""

    def __init__(self, model: Transformer, params: Params, vocabulary: Vocabulary) -> None:
        mesh = model.execution.mesh
        assert mesh is not None
        self._model, self._params = model, sharding.place_weights(params, mesh)
        self._parameters = sum(weights.size for weights in jax.tree.leaves(params))
        self._scale = sharding.row_parts(mesh) * (1 if sharding.on_cpu() else 4)
        self._vocabulary = vocabulary
        self._banned = (PAD_ID,) if vocabulary.has_unknowns else (PAD_ID, UNK_ID)

    def _rows_for(self, tokens: int, width: int = 1) -> int:
        """How many inputs to take at once, if each has `width` sequences of this length."""
        fitting = max(1, min(128, 16384 // tokens) // width, min(32 // width, 32768 // tokens))
        return (1 << (fitting.bit_length() - 1)) * self._scale

    @functools.cached_property
    def digest(self) -> str:
        """Of the weights and the vocabulary."""
        digest = xxhash.xxh3_128(self._vocabulary.fingerprint.encode())
        for weights in jax.tree.leaves(self._params):
            digest.update(np.ascontiguousarray(weights).data)
        return digest.hexdigest()

    def _limits(
        self, tokens: list[int], settings: Decoding, identity: Sequence[int], given: Any
    ) -> Limits:
        size = self._vocabulary.size
        seed: np.ndarray = np.zeros(2, np.uint32)
        first_sentinel = self._vocabulary.first_sentinel
        if settings.sample:
            seed = np.random.SeedSequence([settings.seed, *identity]).generate_state(2)
        # Only an input with blanks to fill may get sentinels back, unless those are given.
        ids = size if max(tokens) >= first_sentinel and given is None else first_sentinel
        return Limits(np.int32(output_limit(len(tokens), settings)), np.int32(ids), seed, given)

    def decode(
        self,
        inputs: Sequence[list[int]],
        settings: Decoding,
        identities: Sequence[Sequence[int]],  # Each seeds its input's samples.
        given: Sequence[
            Any
        ] = (),  # Each output's tokens, as far as known. Padding leaves a choice.
        rescore: Rescore | None = None,
    ) -> list[list[Hypothesis]]:
        """The best outputs for each input."""
        require(
            "decoder" in self._model.config.stacks,
            "An encoder-only model writes no text. Use `t2t evaluate`, or in Python `choose`.",
        )
        if settings.sample and settings.n_best > 1:
            copies = range(settings.n_best)
            drawn = self.decode(
                [tokens for tokens in inputs for _ in copies],
                dataclasses.replace(settings, n_best=1),
                [(*identity, copy) for identity in identities for copy in copies],
                [tokens for tokens in given for _ in copies],
                rescore,
            )
            return [[drawn[i + c][0] for c in copies] for i in range(0, len(drawn), len(copies))]

        each = zip(inputs, identities, given or [None] * len(inputs), strict=True)
        waiting = [
            Request(number, tokens, self._limits(tokens, settings, identity, known))
            for number, (tokens, identity, known) in enumerate(each)
        ]
        # To save memory the first try has room for a usual output. The few longer ones are redone.
        results: dict[int, list[Hypothesis]] = {}
        growth = 1.5
        bar = progress(desc="Decoding", total=len(inputs), unit=" texts")
        with bar, explaining_failures(DECODING_ADVICE):
            while waiting:
                for request, hypotheses in self._search(waiting, settings, growth, rescore):
                    if hypotheses:
                        results[request.number] = hypotheses
                        bar.update()
                waiting = [request for request in waiting if request.number not in results]
                growth *= 4
        return [results[number] for number in range(len(inputs))]

    def _search(
        self, requests: list[Request], settings: Decoding, growth: float, rescore: Rescore | None
    ) -> Iterator[tuple[Request, list[Hypothesis]]]:
        """Shortest first, in slots that grow with the inputs and shrink at the end."""
        waiting = collections.deque(sorted(requests, key=lambda request: len(request.tokens)))
        work = self._parameters * settings.beams * sum(len(r.tokens) for r in requests)
        is_large = work > _LARGE_JOB and sharding.on_cpu()
        is_given = requests[0].limits.given is not None
        slots = Slots(self._model, self._params, settings, self._banned, rescore, is_given)

        def may_shrink() -> bool:
            return self._parameters * settings.beams * slots.shape.rows > _LARGE_STEP

        def shape_for(length: int) -> Shape:
            room = min(int(length * growth) + settings.min_length, output_limit(length, settings))
            rows = settings.batch_size or self._rows_for(max(length, room // 2), settings.beams)
            if length == slots.shape.inputs and not may_shrink():
                return slots.shape
            return Shape(fewer_rows(rows, len(waiting) + len(slots.holding)), length, room)

        while waiting or slots.holding:
            # Inputs enter in groups large enough to encode well, and small enough to idle little.
            length = slots.shape.inputs
            group = min(len(waiting), max(1, shape_for(length or 1).rows // 8))
            if waiting:
                length = max(length, bucket(len(waiting[group - 1].tokens)))
            shape = shape_for(length)
            size = max(1, shape.rows // 8)
            if len(slots.holding) + (size if waiting else 0) > shape.rows:
                yield from slots.advance(until=shape.rows - size)
                continue
            if shape != slots.shape:
                slots.resize(shape)
            if waiting:
                entering = [waiting.popleft() for _ in range(min(size, group))]
                longest = len(entering[-1].tokens)
                slots.admit(entering, size, bucket(longest, 4) if is_large else length)
            else:
                fewer = min(shape.rows // 4, len(slots.holding) - 1)
                yield from slots.advance(until=fewer if may_shrink() else 0)

    def read(
        self, reader: Reader, inputs: Sequence, targets: Sequence, *, shown: bool = True
    ) -> Iterator[tuple[int, Any]]:
        """Each pair's number and what `reader` finds for its targets, in any order."""
        examples = list(itertools.starmap(Example, zip(inputs, targets, strict=True)))
        found: Iterable = read_all(
            reader, self._model, self._params, examples, lambda n: self._rows_for(2 * n, 4)
        )
        if shown:
            found = progress(found, desc="Reading", total=len(inputs), unit=" texts")
        with explaining_failures(DECODING_ADVICE):
            yield from found

    def read_in_order(self, reader: Reader, inputs: Sequence, targets: Sequence) -> list:
        found = dict(self.read(reader, inputs, targets))
        return [found[number] for number in range(len(inputs))]

    def score(self, inputs: Sequence, targets: Sequence) -> list[float]:
        """The summed log-probability of each target."""
        return [float(own.sum()) for own in self.read_in_order(log_probs, inputs, targets)]
