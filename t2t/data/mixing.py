"""How often each task or language is drawn."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from t2t.errors import require, require_one_of

METHODS = ("temperature", "proportional", "capped", "unimax")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixing:
    """Sizes are in examples. For a language of a corpus, an example is one window of tokens."""

    method: str = "temperature"
    temperature: float = 1 / 0.3  # Rates follow size ** (1 / temperature); mT5's alpha is 0.3.
    size_cap: int | None = None  # T5's K: larger sizes count as this. "capped" defaults to 2**21.
    # Passes over any one task, or inf. None is 1 for UniMax, else 4 to pre-train, 20 to fine-tune.
    max_epochs: float | None = None
    # Of the examples, for all unlabelled text together. None mixes its languages in as tasks.
    corpus_share: float | None = None

    def __post_init__(self) -> None:
        require_one_of("mixing method", self.method, METHODS)
        require(
            self.temperature >= 1,
            f"The temperature must be at least 1, got {self.temperature}. For mT5's alpha, pass "
            "1/alpha: an alpha of 0.3 is a temperature of 3.33.",
        )
        for name in ("size_cap", "max_epochs"):
            value = getattr(self, name)
            require(value is None or value > 0, f"Mixing.{name} must be positive, got {value}.")
        require(
            self.corpus_share is None or 0 < self.corpus_share < 1,
            f"Mixing.corpus_share must be between 0 and 1, got {self.corpus_share}.",
        )

    def shares_beside_a_corpus(
        self, sizes: Sequence[float], is_corpus: Sequence[bool], budget: float
    ) -> np.ndarray:
        if self.corpus_share is None:
            return self.shares(sizes, budget)
        corpus = np.multiply(sizes, is_corpus)
        sides = (corpus, self.corpus_share), (sizes - corpus, 1 - self.corpus_share)
        require(
            all(own.any() for own, _ in sides),
            "Mixing.corpus_share needs both unlabelled text, such as --corpus, and other data.",
        )
        return np.sum([share * self.shares(own, share * budget) for own, share in sides], axis=0)

    def shares(self, sizes: Sequence[float] | np.ndarray, budget: float) -> np.ndarray:
        """Each task's share of a run that draws `budget` examples in all."""
        size = np.asarray(sizes, float)
        cap = self.size_cap or (2**21 if self.method == "capped" else math.inf)
        exponent = {"temperature": 1 / self.temperature, "unimax": 0}.get(self.method, 1)
        weights = np.minimum(size, cap) ** exponent * (size > 0)
        if not budget or self.max_epochs in (None, math.inf):
            return weights / weights.sum()
        # A budget too large for the cap is spread so that no task is repeated more than another.
        epochs = max(self.max_epochs or 0, budget / size.sum())
        return _fill(weights, ceilings=epochs * size / budget)


def _fill(weights: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """Shares in proportion to `weights`, with what passes a ceiling handed on to the others."""
    shares, left = np.zeros(len(weights)), 1.0
    order = sorted(np.flatnonzero(weights), key=lambda i: ceilings[i] / weights[i])
    for rank, index in enumerate(order):
        shares[index] = min(ceilings[index], left * weights[index] / weights[order[rank:]].sum())
        left -= shares[index]
    return shares / shares.sum()
