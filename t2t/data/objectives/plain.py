"""The T5 paper's objectives that need no mask token (Raffel et al. 2020)."""

import dataclasses

import numpy as np

from t2t.data.objectives.base import (
    Features,
    Objective,
    blanked,
    ended,
    noise_count,
    require_shares,
    scattered,
    sentinels,
)
from t2t.errors import require
from t2t.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class LanguageModel(Objective):
    """a b c d  ->  inputs  EOS    targets  a b c d EOS"""

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        return input_length - 1, input_length

    def longest_input(self, input_length: int) -> int:
        return 1

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        return {"inputs": ended(features["tokens"][:, :0]), "targets": ended(features["tokens"])}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrefixLM(Objective):
    """a b c d  ->  inputs  a EOS    targets  b c d EOS"""

    longest_target: float = 1.0  # As a share of the window. The cut is uniform within that.

    def __post_init__(self) -> None:
        require(0 < self.longest_target <= 1, "longest_target must be above 0 and at most 1.")

    def _most(self, length: int) -> int:
        return max(min(round(self.longest_target * length), length - 1), 1)

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        return input_length, self._most(input_length) + 1

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        rows, length = tokens.shape
        cuts = length - rng.integers(1, self._most(length), (rows, 1), endpoint=True)
        before = np.arange(length) < cuts
        return {"inputs": ended(tokens, before), "targets": ended(tokens, ~before)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Deshuffle(Objective):
    """a b c d  ->  inputs  c a d b EOS    targets  a b c d EOS"""

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        return input_length - 1, input_length

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        return {"inputs": ended(rng.permuted(tokens, axis=1)), "targets": ended(tokens)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Iid(Objective):
    """a b c d e  ->  inputs  a X d Y EOS    targets  X b c Y e EOS

    As in T5's code, each side numbers its own blanks.
    """

    noise_density: float = 0.15

    def __post_init__(self) -> None:
        require_shares(self, "noise_density")

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        length = input_length - 1
        noise = noise_count(length, self.noise_density)
        runs = min(noise + 1, length - noise)
        sentinels(min(noise, length - noise) + 1, vocabulary)
        return length, noise + runs + 1

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        noise = scattered(tokens.shape, self.noise_density, rng)
        return {
            "inputs": blanked(tokens, noise, vocabulary),
            "targets": blanked(tokens, ~noise, vocabulary),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class DropTokens(Objective):
    """a b c d e  ->  inputs  a d EOS    targets  b c e EOS"""

    noise_density: float = 0.15

    def __post_init__(self) -> None:
        require_shares(self, "noise_density")

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        length = int(input_length / (1 - self.noise_density)) + 1
        while length - noise_count(length, self.noise_density) >= input_length:
            length -= 1
        return length, noise_count(length, self.noise_density) + 1

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"]
        noise = scattered(tokens.shape, self.noise_density, rng)
        return {"inputs": ended(tokens, ~noise), "targets": ended(tokens, noise)}
