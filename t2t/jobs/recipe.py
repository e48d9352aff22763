"""The values that a training job chooses for the settings left at None."""

import dataclasses
import math
from typing import Any, TypeVar

import jax

from t2t import sharding
from t2t.data.mixing import Mixing
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.stored_model import ModelInfo
from t2t.training.optimizers import USUAL_EMBEDDING_RATE, Optimizer
from t2t.training.schedules import Schedule
from t2t.training.settings import Training
from t2t.training.tuning import Tuning

_Settings = TypeVar("_Settings", Training, Optimizer, Mixing, Schedule)


def fill(settings: _Settings, **defaults: Any) -> _Settings:
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, **unset)


def complete_mixing(mixing: Mixing, *, pretraining: bool) -> Mixing:
    # Four epochs are about as good as fresh text (Muennighoff et al. 2023); pairs bear more.
    usual = 4.0 if pretraining else 20.0
    return fill(mixing, max_epochs=1.0 if mixing.method == "unimax" else usual)


def complete_training(training: Training, info: ModelInfo, *, pretraining: bool) -> Training:
    return fill(
        training,
        batch_tokens=(1536 if sharding.on_cpu() else 16384) * jax.device_count(),
        label_smoothing=0.0 if pretraining or info.published else 0.1,
        dropout=0.1 if info.published and not pretraining else None,
    )


def batch_shape(training: Training, blend: Blend, row_parts: int) -> BatchShape:
    inputs, targets = blend.row_lengths(training.max_length, packed=training.packing)
    inputs, targets = training.input_length or inputs, training.target_length or targets
    multiple = row_parts * training.accumulation
    rows = round((training.batch_tokens or 0) / (inputs + targets) / multiple)
    return BatchShape(multiple * max(1, rows), inputs, targets, training.packing)


def default_steps(steps_per_epoch: float, *, pretraining: bool) -> int:
    """One pass to pre-train. To fine-tune, ten passes over small data and fewer over large."""
    if pretraining:
        return math.ceil(steps_per_epoch)
    return math.ceil(max(100, steps_per_epoch, min(10 * steps_per_epoch, 20_000)))


def dropout(epochs: float) -> float:
    """Dropout only pays once the data is repeated."""
    return 0.0 if epochs <= 8 else 0.1


def with_optimizer(optimizer: Optimizer, info: ModelInfo) -> Optimizer:
    return fill(optimizer, name="adafactor" if info.published else "muon")


def with_learning_rate(
    optimizer: Optimizer, info: ModelInfo, steps: int, tuning: Tuning, *, new: bool
) -> Optimizer:
    # Fresh tied embeddings are noise in every logit, which a short run has few steps to wash out.
    # A very short one has no warm-up to speak of.
    haste = min(7200 / steps, steps / 16, 16.0) if new and info.config.tied_output else 0
    optimizer = fill(optimizer, embedding_rate=round(max(haste, USUAL_EMBEDDING_RATE), 1))
    if info.published:
        # T5's own rate for fine-tuning. A few added weights must move further.
        return fill(optimizer, learning_rate=1e-2 if tuning.adds_weights else 1e-3)
    # Longer runs want lower rates. Adafactor's steps grow with the weights, so it most of all.
    rate = 0.02 * min(1.0, 1500 / steps) ** (0.5 if optimizer.name == "adafactor" else 0.3)
    if not new:
        rate /= 2  # Steps are relative to the weights, and training has made those larger.
    if optimizer.name != "muon":
        # An orthogonal update has the same effect at any width. An elementwise one has more.
        rate *= min(1.0, 128 / info.config.d_model) ** 0.5
    return fill(optimizer, learning_rate=float(f"{rate:.3g}"))
