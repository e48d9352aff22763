"""What an objective is, and the array work that several share."""

import abc
from typing import Any, ClassVar

import numpy as np

from t2t.batch import EOS_ID
from t2t.data.tagging import Tagging
from t2t.errors import UserError, require
from t2t.vocabulary import ByteVocabulary, Vocabulary

Features = dict[str, Any]  # Each is [rows, length], or a list of rows of unequal lengths.


class Objective(abc.ABC):
    """A subclass is a frozen dataclass, so that gin can set its fields."""

    joins_pairs: ClassVar[bool] = False  # Whether it also applies to a job's translations.

    @abc.abstractmethod
    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        """The longest window whose inputs fit `input_length`, and its most targets."""

    @abc.abstractmethod
    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        """`tokens` [windows, length] to `inputs` and `targets`, each row ending in EOS."""

    def of_window(
        self, tokens: list[int], rng: np.random.Generator, vocabulary: Vocabulary
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs and targets for one window that comes from no token cache."""
        features = {"tokens": np.array([tokens], np.int32)}
        if self.tagging:
            features["tags"] = self.tagging(tokens, vocabulary)[None]
        made = self(features, rng, vocabulary)
        return made["inputs"][0], made["targets"][0]

    def longest_input(self, input_length: int) -> int:
        return input_length

    @property
    def tagging(self) -> Tagging | None:
        """What to find in the text, once, for the feature `tags`."""
        return None

    def for_an_encoder(self) -> "Objective":
        """The same with a target for each input token, which is padding where nothing is asked."""
        raise UserError(
            f"An encoder-only model cannot learn from {type(self).__name__}, whose targets must be "
            "written out. Use --objective bert, mass, spanbert, ernie, tlm or wklm."
        )


def usual_input_length(model_width: int, vocabulary: Vocabulary) -> int:
    """A small model in a short run only learns to find a blank's context among a few blanks."""
    if isinstance(vocabulary, ByteVocabulary):
        return 128 if model_width <= 128 else 1024
    return 32 if model_width <= 128 else 128 if model_width <= 256 else 512


def require_shares(objective: Objective, *names: str) -> None:
    for name in names:
        value = getattr(objective, name)
        require(0 <= value < 1, f"{type(objective).__name__}.{name} must be from 0 to below 1.")


def sentinels(count: int, vocabulary: Vocabulary) -> np.ndarray:
    require(
        count <= vocabulary.sentinels,
        f"The objective at this length needs {count} sentinels, and the vocabulary has "
        f"{vocabulary.sentinels}. Lower Training.input_length or the noise_density, raise the "
        "mean_span_length, or raise VocabularySettings.sentinels.",
    )
    return vocabulary.size - 1 - np.arange(count)


def noise_count(length: int, density: float) -> int:
    return min(max(round(length * density), 1), length)


def ended(tokens: np.ndarray, kept: np.ndarray | None = None) -> Any:
    """The `kept` tokens of each row, and EOS."""
    whole = np.pad(tokens.astype(np.int32), ((0, 0), (0, 1)), constant_values=EOS_ID)
    if kept is None:
        return whole
    kept = np.pad(kept, ((0, 0), (0, 1)), constant_values=True)
    return np.split(whole[kept], np.cumsum(kept.sum(axis=1))[:-1])


def run_starts(chosen: np.ndarray) -> np.ndarray:
    return chosen & ~np.pad(chosen[:, :-1], ((0, 0), (1, 0)))


def blanked(tokens: np.ndarray, chosen: np.ndarray, vocabulary: Vocabulary) -> Any:
    """Rows in which each run of `chosen` tokens is the next sentinel."""
    first = run_starts(chosen)
    sentinels(int(first.sum(axis=1).max()), vocabulary)
    return ended(np.where(first, vocabulary.size - first.cumsum(axis=1), tokens), first | ~chosen)


def lots_by_unit(starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random number for each token, the same throughout a unit such as a word."""
    units = np.cumsum(starts | (np.arange(starts.shape[1]) == 0), axis=1) - 1
    return np.take_along_axis(rng.random(starts.shape), units, axis=1)


def lowest(lots: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The tokens with the lowest lots, `count` on average. Equal lots are taken all or none."""
    last = np.partition(lots, count - 1, axis=1)[:, count - 1, None]
    below, level = lots < last, lots == last
    chance = (count - below.sum(axis=1, keepdims=True)) / level.sum(axis=1, keepdims=True)
    return below | (level & (rng.random(last.shape) < chance))


def scattered(shape: tuple[int, ...], density: float, rng: np.random.Generator) -> np.ndarray:
    """Any tokens, but as many in each row, so that rows can be full."""
    return lowest(rng.random(shape), noise_count(shape[1], density), rng)
