"""Runs the train step, and logs, validates and saves as it goes."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from t2t.batch import Batch
from t2t.console import log, progress
from t2t.errors import require
from t2t.models.transformer import Params
from t2t.training.checkpoints import Checkpoints
from t2t.training.settings import Training
from t2t.training.step import Knobs, StepResult, TrainState, TrainStep

_SECONDS_BETWEEN_CHECKPOINTS = 600
_SECONDS_BETWEEN_PLAIN_LINES = 20


class BatchStream(Protocol):
    def __next__(self) -> Batch: ...

    def get_state(self) -> dict[str, Any]: ...


def step_inputs(
    batch: Batch, settings: Training, step: int, learning_rate: float
) -> tuple[Batch, Knobs]:
    parts = settings.accumulation
    seeds = np.random.default_rng([settings.seed, step]).integers(
        2**32, size=parts, dtype=np.uint32
    )
    knobs = Knobs(np.float32(learning_rate), seeds)
    return Batch(*(x.reshape(parts, -1, x.shape[1]) for x in batch)), knobs


class _Meter:
    """Sums over the steps since the last log line."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._nll = self._gradient_norm = 0.0
        self._inputs = self._targets = 0

    def add(self, step: int, batch: Batch, result: StepResult) -> None:
        nll, self._gradient_norm = float(result.nll), float(result.gradient_norm)
        require(
            math.isfinite(nll + self._gradient_norm),
            f"The loss or its gradient is not finite at step {step}, so nothing since the last "
            "checkpoint was saved. Try a lower Optimizer.learning_rate.",
        )
        self._nll += nll
        self._inputs += int(np.count_nonzero(batch.input_segments))
        self._targets += int(np.count_nonzero(batch.target_segments))

    def read(self) -> dict[str, float]:
        seconds = time.monotonic() - self._started
        return {
            "loss": self._nll / self._targets,
            "gradient_norm": self._gradient_norm,
            "tokens_per_second": round((self._inputs + self._targets) / seconds),
            "target_tokens_per_second": round(self._targets / seconds),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    settings: Training
    steps: int
    train_step: TrainStep
    learning_rate: Callable[[int], float]
    stream: BatchStream
    validate: Callable[[Params], dict[str, float]]
    checkpoints: Checkpoints
    record: Callable[[dict[str, Any]], None]

    def _fetch(self) -> tuple[Batch, dict[str, Any]]:
        """A batch with the stream's state just after it, which is what a checkpoint must hold."""
        return next(self.stream), self.stream.get_state()

    def run(self, state: TrainState, done: int) -> None:
        """Trains from step `done` to the end."""
        settings, steps = self.settings, self.steps
        validate_every = settings.steps_between_validations(steps)
        if done == 0:
            self._report_validation(0, state.params, self.stream.get_state())
        upcoming = self._fetch()
        started = last_saved = last_shown = time.monotonic()
        meter = _Meter()
        bar = progress(desc="Training", total=steps, initial=done, unit="step", delay=0)
        with bar:
            for step in range(done + 1, steps + 1):
                (batch, position), rate = upcoming, self.learning_rate(step)
                state, result = self.train_step(state, *step_inputs(batch, settings, step, rate))
                upcoming = self._fetch()  # While the device works.
                meter.add(step, batch, result)
                bar.update()

                now, last = time.monotonic(), step == steps
                if last or step % settings.log_every == 0:
                    line, meter = meter.read(), _Meter()
                    self.record({"step": step, **line, "learning_rate": rate})
                    status = f"loss {line['loss']:.3f}, {line['tokens_per_second']:,} tokens/s"
                    bar.set_postfix_str(status, refresh=False)
                    if bar.disable and (last or now - last_shown > _SECONDS_BETWEEN_PLAIN_LINES):
                        left = bar.format_interval((now - started) / (step - done) * (steps - step))
                        log.info(f"Step {step:,} of {steps:,}: {status}, {left} left")
                        last_shown = now
                if validating := last or step % validate_every == 0:
                    self._report_validation(step, state.params, position)
                if settings.checkpoint_every:
                    due = step % settings.checkpoint_every == 0
                else:
                    due = validating or now - last_saved > _SECONDS_BETWEEN_CHECKPOINTS
                if last or due:
                    self.checkpoints.save(step, state, {"stream": position})
                    last_saved = now

    def _report_validation(self, step: int, params: Params, position: dict[str, Any]) -> None:
        losses = self.validate(params)
        self.record({"step": step, "validation_loss": losses, "examples_drawn": position["drawn"]})
        if losses:
            over = f", the mean of {len(losses)} tasks" if len(losses) > 1 else ""
            log.info(f"Step {step:,}: validation loss {statistics.mean(losses.values()):.3f}{over}")
