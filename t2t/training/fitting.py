"""Trains any small network on any loss, with a transformer's step, loop and checkpoints."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from t2t.models.transformer import Params
from t2t.training.checkpoints import Checkpoints, Saver
from t2t.training.loop import Loop, Progress
from t2t.training.optimizers import Optimizer
from t2t.training.schedules import Schedule
from t2t.training.settings import Training
from t2t.training.step import Knobs, StepResult, Tally, TrainState, train_step
from t2t.training.stopping import LOSS

MeanLoss = Callable[[Params, Any], jax.Array]  # Of weights and a batch.
Draw = Callable[[np.random.Generator], Any]  # Gives a batch: arrays whose shapes never change.


@dataclasses.dataclass
class _Drawn:
    draw: Draw
    seed: int
    count: int

    def __next__(self) -> Any:
        self.count += 1
        return self.draw(np.random.default_rng([self.seed, self.count]))

    def get_state(self) -> dict[str, Any]:
        return {"part": (0, 1), "drawn": {}}


class _Stepper:
    def __init__(self, loss: MeanLoss, optimizer: Optimizer, params: Params) -> None:
        def tallied(params: Params, batch: Any, _: jax.Array) -> tuple[jax.Array, Tally]:
            value = loss(params, batch)
            return value, Tally(value, 0, 1)

        directions, starts = optimizer.directions(), jax.tree.map(lambda _: 0, params)
        self.start = TrainState(params, jax.jit(directions.init)(params))
        self._step = jax.jit(functools.partial(train_step, tallied, directions, starts))

    def step(
        self,
        state: TrainState,
        batch: Any,
        number: int,
        learning_rate: float,
        dropout: float,
        progress: float = 1.0,
    ) -> tuple[TrainState, StepResult]:
        knobs = Knobs(np.float32(learning_rate), np.zeros(1, np.uint32))
        return self._step(state, jax.tree.map(lambda x: x[None], batch), knobs)


def fit(
    params: Params,
    loss: MeanLoss,
    draw: Draw,
    validate: Callable[[Params], float],
    training: Training,
    optimizer: Optimizer,
    folder: Path,  # For checkpoints. A second call resumes from them.
) -> Params:
    """The weights that did best in validation."""
    steps, peak, schedule = training.steps, optimizer.learning_rate, Schedule()
    assert steps and peak
    stepper, checkpoints = _Stepper(loss, optimizer, params), Checkpoints(folder)
    state, done, shapes = stepper.start, Progress(), jax.eval_shape(lambda: stepper.start)
    if saved := checkpoints.steps():
        _, state, progress = checkpoints.restore(saved[::-1], shapes)
        done = Progress.read(progress[0])
    with Saver(checkpoints, keep=1).finishing() as saver:
        Loop(
            settings=training,
            steps=steps,
            trainer=stepper,
            learning_rate=lambda step: peak * schedule.factor(step, steps),
            stream=_Drawn(draw, training.seed, done.step),
            validate=lambda params: {"held out": {LOSS: validate(params)}},
            saver=saver,
            record=lambda line: None,
            flush=lambda: None,
        ).run(state, done)
    return checkpoints.restore([done.best.step], shapes).tree.params
