"""Turns a time budget into a number of steps."""

import bisect
import statistics
import time
from collections.abc import Callable, Iterator

import jax

from t2t import hosts
from t2t.batch import Batch
from t2t.console import log
from t2t.training.settings import Training
from t2t.training.step import TrainState
from t2t.training.trainer import Trainer

_MARGIN = 0.95  # For checkpoints, and for steps that turn out slower than those timed.


def seconds_per_step(
    trainer: Trainer, state: TrainState, batches: Iterator[Batch], settings: Training
) -> tuple[float, TrainState]:
    """Times the step at a learning rate of zero, which leaves the weights alone."""
    patience = min(max(0.6 * (settings.minutes or 0), 0.5), 20)  # 1% of the run.
    times: list[float] = []
    batch = next(batches)
    while hosts.largest([len(times) < 2 or sum(times[1:]) < patience])[0]:
        started = time.monotonic()
        state, result = trainer.step(state, batch, 0, 0.0, settings.dropout or 0.0)
        batch = next(batches)
        jax.block_until_ready(result)
        times.append(time.monotonic() - started)
    return statistics.median(times[1:]), state


def seconds_of(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def run_seconds(steps: int, per_step: float, per_validation: float, settings: Training) -> float:
    validations = 1 + steps / settings.steps_between_validations(steps)
    return steps * per_step / _MARGIN + validations * per_validation


def steps_that_fit(
    seconds: float, per_step: float, per_validation: float, settings: Training
) -> int:
    def cost(steps: int) -> float:
        return run_seconds(steps, per_step, per_validation, settings)

    steps = bisect.bisect_right(range(1, max(2, int(seconds / per_step))), seconds, key=cost)
    if not (steps := hosts.from_all(steps)[0]):
        log.warning("Compiling and validating alone take longer than --minutes. Training one step.")
    return max(steps, 1)
