"""Muon, Adafactor and AdamW.

All three move a weight array in proportion to its own RMS, as Adafactor does. T5's arrays differ
in scale by a factor of a hundred or more, so no one absolute rate suits them all.
"""

import dataclasses
from typing import Any

import jax
import optax

from t2t.errors import require, require_one_of
from t2t.models.layers import OFFSET
from t2t.training.adafactor import adafactor
from t2t.training.muon import orthogonalise

NAMES = ("muon", "adafactor", "adamw")
USUAL_EMBEDDING_RATE = 3.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    name: str | None = None  # None is muon, or adafactor for a published model.
    learning_rate: float | None = None  # The peak. None suits the optimizer and the run's length.
    # The rest are for muon and adamw. Adafactor is as T5X has it, with nothing to set.
    momentum: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0.0  # Of the projections, for each unit of learning rate.
    embedding_rate: float | None = None  # Times the learning rate. None suits the run's length.
    position_rate: float = 2.0

    def __post_init__(self) -> None:
        if self.name is not None:
            require_one_of("optimizer", self.name, NAMES)
        require(
            self.learning_rate is None or self.learning_rate > 0,
            "The learning rate must be above 0.",
        )
        require(
            self.embedding_rate is None or self.embedding_rate > 0,
            "Optimizer.embedding_rate must be above 0. Tuning.frozen holds weights still.",
        )
        require(
            0 <= self.momentum < 1 and 0 <= self.beta2 < 1,
            "momentum and beta2 must be from 0 to below 1.",
        )

    def directions(self) -> optax.GradientTransformation:
        """From gradients to the amounts to subtract at a learning rate of 1."""
        if self.name == "adafactor":
            return adafactor(_least_rms)
        embedding_rate = self.embedding_rate or USUAL_EMBEDDING_RATE
        adam = optax.scale_by_adam(self.momentum, self.beta2, eps=1e-12)
        muon = optax.chain(
            optax.trace(self.momentum, nesterov=True),
            optax.stateless(lambda updates, _: orthogonalise(updates)),
        )
        by_kind = {
            "kernel": optax.chain(
                adam if self.name == "adamw" else muon,
                _scale_by_first_rms(1.0),
                optax.add_decayed_weights(self.weight_decay),
            ),
            **{
                kind: optax.chain(adam, _scale_by_first_rms(rate))
                for kind, rate in {
                    "embedding": embedding_rate,
                    "output": embedding_rate,
                    "table": self.position_rate,
                    "scale": 1.0,
                    OFFSET: 1.0,
                }.items()
            },
        }
        # Both ignore the gradient's overall size, so this just keeps one batch from dominating.
        return optax.chain(
            optax.normalize_by_update_norm(eps=1e-12), optax.partition(by_kind, _kinds)
        )


def _scale_by_first_rms(rate: float) -> optax.GradientTransformation:
    """By the RMS at the start of the run. With momentum, the current RMS would grow without end.

    `rate` goes into the state, so it can be chosen after the step is compiled.
    """

    def init(params: Any) -> Any:
        found = jax.tree.map(optax.safe_root_mean_squares, params, _least_rms(params))
        return optax.tree.scale(rate, found)

    def update(updates: Any, scales: Any, params: Any = None) -> tuple[Any, Any]:
        return optax.tree.mul(updates, scales), scales

    return optax.GradientTransformation(init, update)


def _kinds(params: Any) -> Any:
    """An expert's `kernel_0` is a kernel like any other."""
    return jax.tree.map_with_path(
        lambda path, _: path[-1].key.partition("_")[0] if path else "", params
    )


def _least_rms(params: Any) -> Any:
    """Weights that start at zero have no scale of their own, and are used as if it were 1."""
    return jax.tree.map(lambda kind: 1.0 if kind == OFFSET else 1e-3, _kinds(params))
