"""Runs the train step, and logs, validates and saves as it goes."""

import collections
import dataclasses
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import jax

from t2t import hosts
from t2t.console import SECONDS_BETWEEN_PLAIN_LINES, log, progress
from t2t.errors import Interrupted, require
from t2t.metrics import LOWER_IS_BETTER
from t2t.models.cost import peak_flops
from t2t.models.transformer import Params
from t2t.training.checkpoints import Saver
from t2t.training.settings import Training
from t2t.training.step import StepResult, TrainState
from t2t.training.stopping import LOSS, Best, chosen_value, noting_signals

MOST_BAD_STEPS = 5  # In a row.

Scores = Mapping[str, Mapping[str, float]]  # By task and metric, the loss among them.


class Stepper(Protocol):
    def step(
        self,
        state: TrainState,
        batch: Any,
        number: int,
        learning_rate: float,
        dropout: float,
        progress: float,
    ) -> tuple[TrainState, StepResult]: ...


class BatchStream(Protocol):
    def __next__(self) -> Any: ...

    def get_state(self) -> dict[str, Any]: ...


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds beside arrays and the place in the data."""

    step: int = 0
    nll: float = 0.0  # These two are sums since the last log line.
    targets: int = 0
    bad_steps: int = 0
    best: Best = dataclasses.field(default_factory=Best)

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "Progress":
        return cls(**saved["loop"] | {"best": Best(**saved["loop"]["best"])})

    def is_out_of_patience(self, settings: Training) -> bool:
        return self.best.since >= (settings.patience or math.inf)


class _Speed:
    def __init__(self, step_flops: int) -> None:
        self._started, self._inputs, self._targets = time.monotonic(), 0, 0
        self._step_flops, self._steps = step_flops, 0

    def add(self, result: StepResult) -> None:
        self._inputs += int(result.inputs)
        self._targets += int(result.targets)
        self._steps += 1

    def read(self) -> dict[str, float]:
        seconds, peak = time.monotonic() - self._started, peak_flops()
        flops = self._steps * self._step_flops / seconds
        return {
            "tokens_per_second": round((self._inputs + self._targets) / seconds),
            "target_tokens_per_second": round(self._targets / seconds),
            "flops_per_second": round(flops),
        } | ({"share_of_peak": flops / peak} if peak else {})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Loop:
    settings: Training
    steps: int
    trainer: Stepper
    learning_rate: Callable[[int], float]
    stream: BatchStream
    validate: Callable[[Params], Scores]
    saver: Saver
    record: Callable[[dict[str, Any]], None]
    flush: Callable[[], None]  # Makes what was recorded last.
    step_flops: int = 0
    kept_step: int | None = None  # One that is always saved, and never removed.

    def _fetch(self) -> tuple[Any, dict[str, Any]]:
        """A batch with the stream's state just after it, which is what a checkpoint must hold."""
        return next(self.stream), self.stream.get_state()

    def run(self, state: TrainState, done: Progress) -> None:
        """Trains from `done` to the end."""
        settings, steps, first = self.settings, self.steps, done.step
        validate_every = settings.steps_between_validations(steps)
        if first == 0:
            self._validate(state.params, done, self.stream.get_state())
        upcoming = self._fetch()
        started = last_saved = last_shown = time.monotonic()
        speed, unread = _Speed(self.step_flops), collections.deque[tuple[int, StepResult]]()

        def read_results(leave: int = 0) -> None:
            while len(unread) > leave:
                number, result = unread.popleft()
                speed.add(result := jax.device_get(result))
                self._count(number, result, done)

        bar = progress(
            desc="Training", total=steps, initial=first, unit="step", delay=0, plain=False
        )
        with bar, noting_signals() as signals:
            while done.step < steps and not done.is_out_of_patience(settings):
                done.step = step = done.step + 1
                (batch, position), rate = upcoming, self.learning_rate(step)
                dropout, share_done = settings.dropout or 0.0, (step - 0.5) / steps
                state, result = self.trainer.step(state, batch, step, rate, dropout, share_done)
                unread.append((step, result))
                upcoming, last = self._fetch(), step == steps  # While the device works.
                logging = last or step % settings.log_every == 0
                validating = last or step % validate_every == 0
                # Unless this result is needed now, the next step is queued behind it.
                read_results(leave=not (logging or validating))
                bar.update()

                now = time.monotonic()
                if logging and done.targets:
                    status, speed = self._log(done, result, rate, speed), _Speed(self.step_flops)
                    bar.set_postfix_str(status, refresh=False)
                    if bar.disable and (last or now - last_shown > SECONDS_BETWEEN_PLAIN_LINES):
                        left = bar.format_interval(
                            (now - started) / (step - first) * (steps - step)
                        )
                        log.info(f"Step {step:,} of {steps:,}: {status}, {left} left")
                        last_shown = now
                if validating:
                    self._validate(state.params, done, position)

                overdue = now - last_saved > 60 * settings.checkpoint_minutes
                flags = [max(signals, default=0), overdue, self.saver.has_failed()]
                signal, is_late, has_failed = hosts.largest(flags)
                if has_failed:
                    self.saver.wait()
                if signal or is_late or self._is_due(done, validating):
                    read_results()
                    self._save(state, done, position)
                    last_saved = now
                if signal or last:
                    self.saver.wait()
                if signal and not last:
                    raise Interrupted(f"Saved at step {step:,}. The same command resumes.", signal)

    def _is_due(self, done: Progress, validating: bool) -> bool:
        every = self.settings.checkpoint_every
        is_special = done.step in (self.steps, self.kept_step, done.best.step)
        is_regular = done.step % every == 0 if every else validating
        return is_special or is_regular or done.is_out_of_patience(self.settings)

    def _save(self, state: TrainState, done: Progress, position: dict[str, Any]) -> None:
        self.flush()
        settings = self.settings
        saved = {
            "loop": dataclasses.asdict(done),
            "stream": position,
            "prefers_best": settings.best_by != LOSS or bool(settings.patience),
            "keep": settings.keep_checkpoints,
        }
        self.saver.save(done.step, state, saved, (done.best.step, self.kept_step))

    def _count(self, step: int, result: StepResult, done: Progress) -> None:
        if math.isfinite(result.nll + result.gradient_norm):
            done.nll += float(result.nll)
            done.targets += int(result.targets)
            done.bad_steps = 0
            return
        done.bad_steps += 1
        self.record({"step": step, "skipped": "not finite"})
        log.warning(f"Step {step:,} was skipped: its loss or gradient is not finite.")
        require(
            done.bad_steps < MOST_BAD_STEPS,
            f"The loss or its gradient is not finite at step {step - done.bad_steps + 1:,} "
            f"and the {done.bad_steps - 1} after it. None of them changed the weights. Use a lower "
            "Optimizer.learning_rate and a new --out, with --init if this run has a checkpoint.",
        )

    def _log(self, done: Progress, result: StepResult, rate: float, speed: _Speed) -> str:
        line: dict[str, Any] = {"step": done.step, "loss": done.nll / done.targets}
        if not done.bad_steps:
            line["gradient_norm"] = float(result.gradient_norm)
        self.record(line := line | speed.read() | {"learning_rate": rate})
        done.nll, done.targets = 0.0, 0
        share = f", {line['share_of_peak']:.0%} of peak" if "share_of_peak" in line else ""
        return f"loss {line['loss']:.3f}, {line['tokens_per_second']:,} tokens/s{share}"

    def _validate(self, params: Params, done: Progress, position: dict[str, Any]) -> None:
        scores, by = hosts.from_all(self.validate(params))[0], self.settings.best_by
        scores = {task: own for task, own in scores.items() if math.isfinite(own[LOSS])}
        by_part = {own["part"][0]: own["drawn"] for own in hosts.from_all(position)}
        drawn = collections.Counter[str]()
        for own in by_part.values():
            drawn.update(own)
        line = {
            "step": done.step,
            "validation_loss": {task: own[LOSS] for task, own in scores.items()},
            "examples_drawn": dict(drawn),
        }
        others = {task: {k: v for k, v in own.items() if k != LOSS} for task, own in scores.items()}
        self.record(line | ({"scores": others} if any(others.values()) else {}))
        if not scores:
            return
        values = {name: chosen_value(name, scores) for name in (LOSS, by)}
        shown = ", ".join(f"{name} {value:.3f}" for name, value in values.items())
        over = f", over {len(scores)} tasks" if len(scores) > 1 else ""
        log.info(f"Step {done.step:,}: validation {shown}{over}")
        if done.step:
            lower = by.rpartition("/")[2] in {LOSS, *LOWER_IS_BETTER}
            done.best.update(done.step, values[by], lower_is_better=lower)
        if done.is_out_of_patience(self.settings):
            log.info(f"Stopping early: {by} has not improved since step {done.best.step:,}.")
