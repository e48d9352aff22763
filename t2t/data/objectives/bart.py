"""BART's corruptions (Lewis et al. 2020). The target is always the whole text."""

import dataclasses

import numpy as np

from t2t.batch import EOS_ID
from t2t.data.objectives.base import Features, Objective, ended, require_shares
from t2t.data.tagging import SENTENCE, Tagging
from t2t.errors import require
from t2t.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bart(Objective):
    """The defaults are the published model's. The corruptions apply in this order."""

    shuffle_sentences: bool = True
    rotate: bool = False  # Start at a random token, and wrap around.
    infilling: float = 0.3  # The share of tokens in spans that become one mask each.
    mean_span_length: float = 3.0  # Poisson. A span of 0 tokens inserts a mask.
    deletion: float = 0.0  # The share of the other tokens that go with no trace.

    def __post_init__(self) -> None:
        require_shares(self, "infilling", "deletion")
        require(self.mean_span_length >= 1, "mean_span_length must be at least 1.")

    @property
    def tagging(self) -> Tagging | None:
        return Tagging(sentences=True) if self.shuffle_sentences else None

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        return input_length - 1, input_length

    def _infilled(self, row: np.ndarray, rng: np.random.Generator, mask: int) -> np.ndarray:
        if not (noise := min(round(self.infilling * len(row)), len(row) - 1)):
            return row
        # No more spans than tokens or gaps, so that inputs never grow and masks never touch.
        kept = len(row) - noise
        ends = np.cumsum(rng.poisson(self.mean_span_length, min(noise, kept + 1)))
        ends = np.append(ends[:-1][ends[:-1] < noise], noise)
        gaps = np.sort(rng.choice(kept + 1, len(ends), replace=False))
        passed = np.append(0, ends)[np.searchsorted(gaps, np.arange(kept), "right")]
        return np.insert(row[np.arange(kept) + passed], gaps, mask)

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens, mask, inputs = features["tokens"].astype(np.int32), vocabulary.sentinel(0), []
        for number, row in enumerate(tokens):
            if self.shuffle_sentences:
                sentences = np.cumsum(features["tags"][number] & SENTENCE > 0)
                row = row[np.argsort(rng.random(len(row) + 1)[sentences], kind="stable")]
            if self.rotate:
                row = np.roll(row, rng.integers(len(row)))
            row = self._infilled(row, rng, mask)
            if self.deletion:
                row = row[(row == mask) | (rng.random(len(row)) >= self.deletion)]
            inputs.append(np.append(row, np.int32(EOS_ID)))
        return {"inputs": inputs, "targets": ended(tokens)}
