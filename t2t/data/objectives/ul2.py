"""UL2's mixture of denoisers (Tay et al. 2022)."""

import dataclasses
from typing import Any

import numpy as np

from t2t.data.objectives.base import Features, Objective
from t2t.data.objectives.plain import PrefixLM
from t2t.data.objectives.spans import SpanCorruption
from t2t.vocabulary import Vocabulary


def _spans(length: float, density: float) -> SpanCorruption:
    return SpanCorruption(mean_span_length=length, noise_density=density)


DENOISERS: list[tuple[str, Objective]] = [
    *(("[NLU]", _spans(length, 0.15)) for length in (3, 8)),
    *(("[NLG]", _spans(*own)) for own in ((3, 0.5), (8, 0.5), (64, 0.15), (64, 0.5))),
    ("[S2S]", PrefixLM(longest_target=0.5)),
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ul2(Objective):
    """Each window gets one of seven denoisers, all as likely."""

    prefixes: bool = True  # Start each input with its mode: [NLU], [NLG] or [S2S].

    def _prefix(self, mode: str, vocabulary: Vocabulary) -> np.ndarray:
        return np.array(vocabulary.encode(mode * self.prefixes), np.int32)

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        # The prefix LM keeps the most, so its window fits all.
        length = input_length - max(len(self._prefix(mode, vocabulary)) for mode, _ in DENOISERS)
        targets = (
            own.target_length(length, vocabulary)
            if isinstance(own, SpanCorruption)
            else own.window_lengths(length, vocabulary)[1]
            for _, own in DENOISERS
        )
        return length - 1, max(targets)

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        drawn = rng.integers(len(DENOISERS), size=len(tokens))
        inputs: list[Any] = [None] * len(tokens)
        targets = inputs.copy()
        for number in np.unique(drawn):
            (mode, denoiser), rows = DENOISERS[number], np.flatnonzero(drawn == number)
            made = denoiser({"tokens": tokens[rows]}, rng, vocabulary)
            prefix = self._prefix(mode, vocabulary)
            for row, own, target in zip(rows, made["inputs"], made["targets"], strict=True):
                inputs[row], targets[row] = np.append(prefix, own), target
        return {"inputs": inputs, "targets": targets}
