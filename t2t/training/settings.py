"""The settings of a training run. None always means that the job chooses."""

import dataclasses
import math

from t2t.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    steps: int | None = None
    minutes: float | None = None  # Becomes a number of steps, unless `steps` is given.
    flops: float | None = None  # Likewise: as many steps as take this much arithmetic.
    seed: int = 0

    batch_tokens: int | None = None  # Input and target tokens in one update, over all devices.
    accumulation: int = 1  # The batch is computed in this many parts, to save memory.
    packing: bool = True
    # Of a row. None fits the longest example up to max_length; for a corpus it suits the model.
    input_length: int | None = None
    target_length: int | None = None
    max_length: int = 1024

    dropout: float | None = None
    label_smoothing: float | None = None
    z_loss: float = 1e-4

    log_every: int = 20
    validate_every: int | None = None  # None is five times in a run, and every 5,000 steps.
    # What makes a checkpoint the best: loss, a metric, TASK/METRIC, or score for a task's own.
    best_by: str = "loss"
    patience: int | None = None  # Stop after so many validations without a new best.
    score_examples: int | None = None  # Of each task, decoded at a validation.

    checkpoint_every: int | None = None  # Steps. None is at each validation.
    checkpoint_minutes: float = 10.0  # The longest time between two.
    keep_checkpoints: int = 3  # The newest. The best is kept too.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None or name in ("packing", "best_by"):
                continue
            if name in ("dropout", "label_smoothing", "z_loss"):
                require(0 <= value < 1, f"Training.{name} must be from 0 to below 1, got {value}.")
            elif name == "seed":
                require(0 <= value < 2**32, f"The seed must be from 0 to 2**32 - 1, got {value}.")
            else:
                require(0 < value < math.inf, f"Training.{name} must be above 0, got {value}.")

    @property
    def examples_to_score(self) -> int:
        return self.score_examples or (0 if self.best_by.rpartition("/")[2] == "loss" else 500)

    def steps_between_validations(self, steps: int) -> int:
        return self.validate_every or min(math.ceil(steps / 5), 5000)
