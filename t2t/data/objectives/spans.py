"""Span corruption."""

import dataclasses

import numpy as np

from t2t.batch import EOS_ID
from t2t.data.objectives.base import Features, Objective, sentinels
from t2t.errors import require
from t2t.vocabulary import ByteVocabulary, Vocabulary


def _span_starts(rows: int, items: int, spans: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts `items` into `spans` non-empty parts, all ways equally likely: [rows, spans + 1]."""
    is_start, firsts = np.zeros(rows * (items + 1), bool), np.arange(rows) * (items + 1)
    # Floyd's sampling, in all rows at once. It takes a random number for each cut, not each gap.
    lasts = np.arange(items - spans + 1, items)[:, None]
    drawn = firsts + 1 + (rng.random((len(lasts), rows)) * lasts).astype(np.int64)
    for own, last in zip(drawn, firsts + lasts, strict=True):
        is_start[np.where(is_start[own], last, own)] = True
    starts = np.zeros((rows, spans + 1), np.int64)
    starts[:, 1:-1] = np.flatnonzero(is_start).reshape(rows, -1) - firsts[:, None]
    starts[:, -1] = items
    return starts


def _with_sentinels(tokens: np.ndarray, places: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Each row of `tokens` with the sentinels put in before `places`, and EOS at the end."""
    rows, spans = places.shape
    result = np.full((rows, tokens.size // rows + spans + 1), EOS_ID, np.int32)
    is_token = np.ones(result.shape, bool)
    is_token[:, -1] = False
    at = np.arange(rows)[:, None], places + np.arange(spans)
    is_token[at] = False
    result[at] = marks
    result[is_token] = tokens
    return result


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanCorruption(Objective):
    """T5's objective (Raffel et al. 2020). With X and Y for sentinels:

    a b c d e f g  ->  inputs  a b X e f Y EOS    targets  X c d Y g EOS
    """

    noise_density: float = 0.15
    mean_span_length: float | None = None  # None is 3 pieces, or 20 bytes as in ByT5.
    # False leaves them out of the targets, so that a fine-tuned model does not learn to write them.
    target_sentinels: bool = True

    def __post_init__(self) -> None:
        require(
            0 < self.noise_density < 1,
            f"noise_density must be between 0 and 1, got {self.noise_density}.",
        )
        require(
            self.mean_span_length is None or self.mean_span_length >= 1,
            f"mean_span_length must be at least 1, got {self.mean_span_length}.",
        )

    def _counts(self, length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        """Noise tokens and spans. One token alone is kept, and its blank is empty."""
        if length < 2:
            return 0, length
        noise = min(max(round(length * self.noise_density), 1), length - 1)
        span = self.mean_span_length or (20 if isinstance(vocabulary, ByteVocabulary) else 3)
        return noise, min(max(round(noise / span), 1), length - noise)

    def target_length(self, length: int, vocabulary: Vocabulary) -> int:
        noise, spans = self._counts(length, vocabulary)
        return noise + len(sentinels(spans, vocabulary)) * self.target_sentinels + 1

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        def inputs(length: int) -> int:
            noise, spans = self._counts(length, vocabulary)
            return length - noise + spans + 1

        require(input_length >= 3, f"Span corruption needs inputs of 3 tokens, not {input_length}.")
        length = 2
        while inputs(length + 1) <= input_length:
            length += 1
        return length, self.target_length(length, vocabulary)

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        rows, length = tokens.shape
        noise, spans = self._counts(length, vocabulary)
        marks = sentinels(spans, vocabulary)
        kept_starts = _span_starts(rows, length - noise, spans, rng)
        noise_starts = _span_starts(rows, noise, spans, rng)
        runs = np.stack([np.diff(kept_starts), np.diff(noise_starts)], axis=-1)
        is_noise = np.repeat(np.tile([False, True], rows * spans), runs.ravel())
        flat = tokens.ravel()
        marked = slice(spans if self.target_sentinels else 0)
        return {
            "inputs": _with_sentinels(flat[~is_noise], kept_starts[:, 1:], marks),
            "targets": _with_sentinels(flat[is_noise], noise_starts[:, marked], marks[marked]),
        }


OBJECTIVES = {"span_corruption": SpanCorruption}
