"""Objectives that put a mask, the first sentinel, in place of each chosen token."""

import dataclasses
from typing import Self

import numpy as np

from t2t.batch import EOS_ID, PAD_ID, UNK_ID
from t2t.data.objectives.base import (
    Features,
    Objective,
    ended,
    lowest,
    noise_count,
    require_shares,
    scattered,
)
from t2t.data.tagging import WORD, Tagging
from t2t.errors import require
from t2t.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bert(Objective):
    """Devlin et al. 2019, with fresh masks on each pass as in RoBERTa. M is the mask, z random:

    a b c d e  ->  inputs  a M c z e EOS    targets  a b c d e EOS
    """

    noise_density: float = 0.15
    random_share: float = 0.1  # Of the chosen tokens.
    kept_share: float = 0.1  # Chosen, but left as they are. T5's version has none.
    aligned: bool = False  # Ask only for the chosen tokens, in their places. For an encoder alone.

    def __post_init__(self) -> None:
        require_shares(self, "noise_density", "random_share", "kept_share")
        require(self.random_share + self.kept_share <= 1, "The two shares add up to more than 1.")

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        return input_length - 1, input_length

    def for_an_encoder(self) -> Self:
        return dataclasses.replace(self, aligned=True)

    def choose(self, features: Features, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Which tokens, and for each a number from 0 to 1 that decides what becomes of it."""
        shape = features["tokens"].shape
        return scattered(shape, self.noise_density, rng), rng.random(shape)

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"].astype(np.int32)
        chosen, fates = self.choose(features, rng)
        others = rng.integers(UNK_ID + 1, vocabulary.first_sentinel, tokens.shape)
        noise = np.where(fates >= 1 - self.random_share, others, vocabulary.sentinel(0))
        inputs = ended(np.where(chosen & (fates >= self.kept_share), noise, tokens))
        if self.aligned:
            asked = np.pad(np.where(chosen, tokens, PAD_ID), ((0, 0), (0, 1)))
            return {"inputs": inputs, "targets": asked}
        return {"inputs": inputs, "targets": ended(tokens)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mass(Bert):
    """T5's MASS-style objective: every chosen token is masked."""

    random_share: float = 0.0
    kept_share: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranslationLM(Bert):
    """XLM's (Lample and Conneau 2019). A pair is joined by the second sentinel, and both sides are
    masked, so that one can be read to restore the other. A corpus beside the pairs is masked too.
    """

    joins_pairs = True

    def choose(self, features: Features, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        is_joint = features["is_joint"]
        count = noise_count(is_joint.shape[1] - is_joint[0].sum(), self.noise_density)
        chosen = lowest(rng.random(is_joint.shape) + is_joint, max(count, 1), rng)
        return chosen & ~is_joint, rng.random(is_joint.shape)

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        is_joint = features["tokens"] == EOS_ID
        tokens = np.where(is_joint, vocabulary.sentinel(1), features["tokens"])
        return super().__call__({"tokens": tokens, "is_joint": is_joint}, rng, vocabulary)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordSpans(Bert):
    """SpanBERT's masking (Joshi et al. 2020): runs of whole words, of geometric lengths."""

    stop_chance: float = 0.2  # After each word of a span.
    most_words: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.stop_chance <= 1, "stop_chance must be above 0 and at most 1.")
        require(self.most_words >= 1, "most_words must be at least 1.")

    @property
    def tagging(self) -> Tagging:
        return Tagging()

    def choose(self, features: Features, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows, length = shape = features["tokens"].shape
        words = np.cumsum((features["tags"] & WORD > 0) | (np.arange(length) == 0), axis=1) - 1
        # Every word starts a span. They are taken in a random order until there are enough.
        turns = np.argsort(rng.random(shape), axis=1)
        odds = (1 - self.stop_chance) ** np.arange(self.most_words)
        sizes = 1 + rng.choice(self.most_words, shape, p=odds / odds.sum())
        lots = np.full(shape, np.inf)
        for back in range(min(self.most_words, length)):
            reach = np.where(sizes > back, turns + back / self.most_words, np.inf)
            lots[:, back:] = np.minimum(lots[:, back:], reach[:, : length - back])
        lots = np.take_along_axis(lots, words, axis=1)
        fates = rng.random(shape)[np.arange(rows)[:, None], lots.astype(int)]  # One for a span.
        return lowest(lots, noise_count(length, self.noise_density), rng), fates
