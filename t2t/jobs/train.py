"""`t2t pretrain` and `t2t finetune`. They differ only in their defaults."""

import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from t2t import storage
from t2t.console import log, table
from t2t.data.mixing import Mixing
from t2t.data.objectives import Objective, SpanCorruption, usual_input_length
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.stream import validation_batches
from t2t.data.tasks import TaskGroup, tasks_of
from t2t.data.vocabulary_training import VocabularySettings
from t2t.gin_text import gin_text
from t2t.jobs import recipe, starting
from t2t.jobs.resuming import Plan, plain_settings
from t2t.jobs.selection import Data
from t2t.models.config import ModelConfig
from t2t.models.transformer import Params
from t2t.run_folder import RunFolder
from t2t.stored_model import ModelInfo
from t2t.training.checkpoints import Checkpoints, latest_step
from t2t.training.loop import Loop
from t2t.training.optimizers import Optimizer
from t2t.training.schedules import Schedule
from t2t.training.settings import Training
from t2t.training.trainer import Trainer


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TrainingJob:
    pretraining: ClassVar[bool]

    out: str
    init: str | None = None  # A model to start from. It brings its own shape and vocabulary.
    objective: Objective = dataclasses.field(default_factory=SpanCorruption)  # For the corpus.
    data: Data = dataclasses.field(default_factory=Data)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    vocabulary: VocabularySettings = dataclasses.field(default_factory=VocabularySettings)
    mixing: Mixing = dataclasses.field(default_factory=Mixing)
    training: Training = dataclasses.field(default_factory=Training)
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    schedule: Schedule = dataclasses.field(default_factory=Schedule)

    def run(self) -> dict[str, Any]:
        """Trains, or resumes the run in `out`. Returns each task's share and validation loss."""
        run = RunFolder(self.out)
        run.require_ours_or_empty()
        job = self._absolute()
        groups = job.data.for_training(job.objective)
        done = latest_step(run.checkpoints)
        if done is None:
            job._begin(run, groups)
        else:
            job._resume(run, groups, done)
        return _summary(run)

    def _with(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def _absolute(self) -> Self:
        def whole(name: str | None) -> str | None:
            return os.path.abspath(name) if name and os.path.exists(name) else name

        return self._with(
            out=os.path.abspath(self.out),
            init=whole(self.init),
            data=self.data.absolute(),
            vocabulary=dataclasses.replace(self.vocabulary, file=whole(self.vocabulary.file)),
        )

    def _blend(self, groups: Sequence[TaskGroup], info: ModelInfo) -> Blend:
        training = self.training
        window = training.input_length or usual_input_length(info.config.d_model, info.vocabulary)
        limits = (
            training.input_length or training.max_length,
            training.target_length or training.max_length,
        )
        prepared = prepare(tasks_of(groups), info.vocabulary, window, limits)
        return Blend(groups, prepared, info.vocabulary, self.mixing)

    def _trainer(self, blend: Blend, shape: BatchShape) -> Trainer:
        held_out = {
            t.name: validation_batches(t.validation, shape, blend.vocabulary) for t in blend.tasks
        }
        return Trainer(self.model, self.optimizer, self.training, held_out)

    def _begin(self, run: RunFolder, groups: Sequence[TaskGroup]) -> None:
        info, weights = starting.start(self.init, self.model, self.vocabulary, tasks_of(groups))
        if self.init:
            log.info(f"Starting from {self.init}, with a fresh optimizer and schedule.")
        job = self._with(
            model=info.config,
            mixing=recipe.complete_mixing(self.mixing, pretraining=self.pretraining),
            training=recipe.complete_training(self.training, info, pretraining=self.pretraining),
            optimizer=recipe.with_optimizer(self.optimizer, info),
        )
        blend = job._blend(groups, info)
        deadline = time.monotonic() + 60 * (job.training.minutes or 0)
        shape = recipe.batch_shape(job.training, blend)
        per_step = blend.examples_per_batch(shape)
        trainer = job._trainer(blend, shape)
        params = trainer.place(weights)
        del weights  # Else a second copy of a loaded model stays in memory for the whole run.

        def count_steps(training: Training) -> int:
            nonlocal params
            if training.steps or not training.minutes:
                usual = recipe.default_steps(blend.size / per_step, pretraining=self.pretraining)
                return training.steps or usual
            batches = blend.stream(blend.shares(), shape, training.seed)
            steps, params = trainer.fit_steps(params, batches, training, deadline)
            return steps

        steps = count_steps(job.training)
        training = recipe.fill(job.training, dropout=recipe.dropout(steps * per_step / blend.size))
        if training.dropout and not job.training.dropout:
            steps = count_steps(training)  # With dropout it is another, slower step.
        job = job._with(
            training=dataclasses.replace(training, steps=steps),
            optimizer=recipe.with_learning_rate(job.optimizer, info, steps, new=not self.init),
        )

        shares = blend.shares(steps * per_step)
        blend.describe(shares, steps * per_step, shape)
        log.info(
            f"Training {trainer.describe()} for {steps:,} steps of {shape.rows} rows, each "
            f"{shape.input_length} input and {shape.target_length} target tokens."
        )
        run.write_info(info)
        job._train(run, trainer, blend, shape, shares, params)

    def _resume(self, run: RunFolder, groups: Sequence[TaskGroup], done: int) -> None:
        plan, info = Plan.read(run), run.read_info()
        job = self._with(
            model=starting.resumed_config(self.init, self.model, self.vocabulary, info),
            **{
                name: plan.completed(getattr(self, name))
                for name in ("mixing", "training", "optimizer")
            },
        )
        plan.require_same_settings(job, run)
        blend, shape = job._blend(groups, info), BatchShape(**plan.shape)
        plan.require_same_data(_digests(blend), run)
        if done >= (job.training.steps or 0):
            log.info(f"{run.path} is already trained for {done:,} steps. To go on, raise --steps.")
            return
        log.info(f"Resuming {run.path} at step {done:,} of {job.training.steps:,}.")
        job._train(run, job._trainer(blend, shape), blend, shape, plan.shares, params=None)

    def _train(
        self,
        run: RunFolder,
        trainer: Trainer,
        blend: Blend,
        shape: BatchShape,
        shares: dict[str, float],
        params: Params | None,
    ) -> None:
        """From `params` at step 0, or without them from the newest checkpoint."""
        training, peak = self.training, self.optimizer.learning_rate
        steps = training.steps
        assert steps and peak
        storage.write_whole(run.config, gin_text(self).encode())
        Plan(plain_settings(self), _digests(blend), shares, vars(shape)).write(run)
        stream = blend.stream(shares, shape, training.seed)
        with Checkpoints(run.checkpoints, keep=training.keep_checkpoints) as checkpoints:
            if params is None:
                state, progress = trainer.restore(checkpoints)
                stream.set_state(progress["stream"])
            else:
                state = trainer.fresh_state(params)
            done = checkpoints.latest_step() or 0
            run.rewind_log(done)
            Loop(
                settings=training,
                steps=steps,
                train_step=trainer.step(training.dropout),
                learning_rate=lambda step: peak * self.schedule.factor(step, steps),
                stream=stream,
                validate=trainer.validate,
                checkpoints=checkpoints,
                record=run.log,
            ).run(state, done)

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        rows = [
            (
                name,
                *(f"{task[key]:.2%}" for key in ("share", "drawn")),
                *(
                    "-" if task[k] is None else f"{task[k]:.3f}"
                    for k in ("first_loss", "last_loss")
                ),
            )
            for name, task in result["tasks"].items()
        ]
        header = ("task", "share", "drawn", "validation loss before", "after")
        return f"{table(header, rows)}\n\nThe model is in {result['run']}."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretrain(_TrainingJob):
    pretraining = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finetune(_TrainingJob):
    pretraining = False


def _digests(blend: Blend) -> dict[str, list[str]]:
    return {task.name: [shard.digest for shard in task.shards] for task in blend.tasks}


def _summary(run: RunFolder) -> dict[str, Any]:
    checks = [line for line in run.read_log() if "validation_loss" in line]
    first, last = checks[0], checks[-1]
    drawn = last["examples_drawn"]
    tasks = {
        name: {
            "share": share,
            "drawn": drawn[name] / max(sum(drawn.values()), 1),
            "first_loss": first["validation_loss"].get(name),
            "last_loss": last["validation_loss"].get(name),
        }
        for name, share in Plan.read(run).shares.items()
    }
    return {"run": str(run.path), "steps": last["step"], "tasks": tasks}
