"""A model as it is stored: its shape, vocabulary and weights, and what it was taught."""

import dataclasses
from typing import Any

import jax

from t2t.errors import require
from t2t.models.config import ModelConfig
from t2t.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelInfo:
    config: ModelConfig
    vocabulary: Vocabulary
    # The prefix for each translation direction trained, by "en:de". None where nobody knows.
    directions: dict[str, str] | None
    published: bool = False  # Whether the weights began as someone else's checkpoint.

    def __post_init__(self) -> None:
        require(
            self.vocabulary.size <= self.config.vocab_size,
            f"The vocabulary has {self.vocabulary.size:,} ids, but the model has rows for only "
            f"{self.config.vocab_size:,}. They do not belong together.",
        )


@dataclasses.dataclass(frozen=True)
class StoredModel:
    info: ModelInfo
    params: dict[str, Any]
    step: int | None = None  # Of a run's checkpoint.

    @property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in jax.tree.leaves(self.params))
