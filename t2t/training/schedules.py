"""How the learning rate moves over a run."""

import dataclasses
import math

from t2t.errors import require, require_one_of

SHAPES = ("linear", "cosine", "constant", "inverse_sqrt", "stable_decay")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """A linear warm-up, and then `shape`. All but constant and inverse_sqrt end at zero.

    T5's own is inverse_sqrt with warmup_steps=10000, ramp=False and a learning rate of 0.01.
    """

    shape: str = "linear"
    warmup_steps: int | None = None  # None is 5% of the run, and at most 2,000.
    ramp: bool = True  # False holds the full rate through the warm-up.
    decay_share: float = 0.3  # For stable_decay: the last part of the run, over which it falls.

    def __post_init__(self) -> None:
        require_one_of("schedule shape", self.shape, SHAPES)
        require((self.warmup_steps or 0) >= 0, "Schedule.warmup_steps must not be negative.")
        require(0 < self.decay_share <= 1, "Schedule.decay_share must be above 0 and at most 1.")

    def warmup(self, steps: int) -> int:
        return min(steps // 20, 2000) if self.warmup_steps is None else self.warmup_steps

    def last_stable_step(self, steps: int) -> int | None:
        """Up to this step, a longer run has the same rates."""
        if self.shape != "stable_decay":
            return None
        return math.floor(steps + 1 - self.decay_share * (steps - self.warmup(steps)))

    def factor(self, step: int, steps: int) -> float:
        """The share of the peak rate at `step`, which counts from 1 to `steps`."""
        warmup = self.warmup(steps)
        if step <= warmup:
            return step / warmup if self.ramp else 1.0
        left = (steps - step + 1) / (steps - warmup)
        return {
            "linear": left,
            "cosine": (1 - math.cos(math.pi * left)) / 2,
            "constant": 1.0,
            "inverse_sqrt": math.sqrt(max(warmup, 1) / step),
            "stable_decay": min(1.0, left / self.decay_share),
        }[self.shape]
