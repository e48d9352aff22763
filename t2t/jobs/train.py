"""`t2t pretrain` and `t2t finetune`. They differ only in their defaults."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from t2t import hosts, locking, storage
from t2t.console import log, table
from t2t.data.mixing import Mixing
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.packing import BatchShape
from t2t.data.tasks import TaskGroup
from t2t.data.vocabulary_training import VocabularySettings
from t2t.devices import TRAINING_ADVICE, Devices, explaining_failures
from t2t.gin_text import gin_text
from t2t.jobs import preview, starting
from t2t.jobs.resuming import Plan
from t2t.jobs.selection import Data
from t2t.jobs.setup import Setup, make_blend
from t2t.loading import absolute_name
from t2t.models.config import ModelConfig
from t2t.run_folder import RunFolder
from t2t.run_log import RunLog
from t2t.training.checkpoints import Checkpoints, Saver
from t2t.training.loop import Loop, Progress
from t2t.training.optimizers import Optimizer
from t2t.training.schedules import Schedule
from t2t.training.settings import Training
from t2t.training.step import TrainState
from t2t.training.tuning import Tuning


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingJob:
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
    tuning: Tuning = dataclasses.field(default_factory=Tuning)
    devices: Devices = dataclasses.field(default_factory=Devices)

    def run(self) -> dict[str, Any] | None:
        """Trains, or resumes the run in `out`. The first host gets each task's share and loss."""
        return self.train()

    def train(self, made: Sequence[TaskGroup] = ()) -> dict[str, Any] | None:
        """`made` stands in for `data`, for a method that makes its own examples."""
        self.devices.join()
        job, run = self.absolute(), RunFolder(self.out)
        with explaining_failures(TRAINING_ADVICE), contextlib.ExitStack() as held:
            groups = made or hosts.together(lambda: job.data.for_training(job.objective))
            hosts.on_lead(run.require_ours_or_empty)
            hosts.on_lead(lambda: held.enter_context(locking.exclusive(run.path)))
            if steps := hosts.on_lead(Checkpoints(run.checkpoints).steps):
                job._resume(run, groups, steps)
            else:
                job._begin(run, groups)
        return _summary(run) if hosts.is_lead() else None

    def changed(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def absolute(self) -> Self:
        """The same job from any folder and on any launch."""
        file = self.vocabulary.file
        return self.changed(
            out=storage.absolute(self.out),
            init=self.init and absolute_name(self.init),
            data=self.data.absolute(),
            vocabulary=dataclasses.replace(self.vocabulary, file=file and storage.absolute(file)),
            devices=self.devices.alone(),
        )

    def _begin(self, run: RunFolder, groups: Sequence[TaskGroup]) -> None:
        setup = Setup.begin(self, groups)
        if self.init:
            log.info(f"Starting from {self.init}, with a fresh optimizer and schedule.")
        findings = preview.examine(setup)
        preview.require_writable_targets(findings, setup)
        setup.settle()
        shares = setup.blend.shares(setup.budget)
        preview.announce(findings, setup, shares)
        setup.trainer.require_room(setup.job.training.dropout or 0.0)

        def write() -> None:
            run.write_info(setup.info)
            run.write(run.samples, {"tasks": preview.held_out_samples(setup)})
            Checkpoints(run.checkpoints).set_aside_after(0, "unused")

        hosts.on_lead(write)
        state = setup.trainer.fresh_state(setup.take_params(), setup.job.optimizer)
        _train(run, setup, shares, state, Progress(), streams=[])

    def _resume(self, run: RunFolder, groups: Sequence[TaskGroup], saved: list[int]) -> None:
        plan, info = Plan.read(run), run.read_info()
        parts = "mixing", "training", "optimizer", "schedule"
        job = self.changed(
            model=starting.resumed_config(self.init, self.model, self.vocabulary, info),
            **{name: plan.completed(getattr(self, name)) for name in parts},
        )
        plan.require_same_settings(job, run)
        setup = Setup(job, info, make_blend(job, groups, info), BatchShape(**plan.shape))
        hosts.together(lambda: plan.require_same_data(setup.blend, run))

        steps, planned = job.training.steps or 0, plan.settings["Training.steps"]
        stable = job.schedule.last_stable_step(planned)
        redoes_decay = steps > planned and stable is not None and saved[0] <= stable < saved[-1]
        usable = [step for step in saved[::-1] if not redoes_decay or step <= (stable or 0)]
        checkpoints, trainer = Checkpoints(run.checkpoints), setup.trainer
        step, state, progress = checkpoints.restore(usable, trainer.shapes, trainer.shardings)
        done = Progress.read(progress[0])
        if step >= steps or done.is_out_of_patience(job.training):
            lever = "--steps" if step >= steps else "--patience"
            log.info(f"{run.path} is already trained for {step:,} steps. To go on, raise {lever}.")
            return
        trainer.require_room(job.training.dropout or 0.0)
        why = ", from before its decay" * redoes_decay
        log.info(f"Resuming {run.path} at step {step:,} of {steps:,}{why}.")
        hosts.on_lead(lambda: checkpoints.set_aside_after(step, "decayed" if why else "damaged"))
        _train(run, setup, plan.shares, state, done, [own["stream"] for own in progress])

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
class Pretrain(TrainingJob):
    pretraining = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finetune(TrainingJob):
    pretraining = False


def _train(
    run: RunFolder,
    setup: Setup,
    shares: dict[str, float],
    state: TrainState,
    done: Progress,
    streams: Sequence[dict[str, Any]],
) -> None:
    job, stream = setup.job, setup.stream(shares)
    steps, peak = job.training.steps, job.optimizer.learning_rate
    assert steps and peak
    if streams:
        stream.set_state(streams)
    saver = Saver(Checkpoints(run.checkpoints), job.training.keep_checkpoints)
    with contextlib.ExitStack() as stack:
        logs: list[RunLog] = []  # Only the first host has one.

        def write() -> None:
            if job.data.is_given:  # Else only the method's own job could run it again.
                storage.write_whole(run.config, gin_text(job).encode(), durable=True)
            Plan.of(job, setup.blend, shares, setup.shape).write(run)
            logs.append(stack.enter_context(RunLog(run, done.step)))

        hosts.on_lead(write)
        Loop(
            settings=job.training,
            steps=steps,
            trainer=setup.trainer,
            learning_rate=lambda step: peak * job.schedule.factor(step, steps),
            stream=stream,
            validate=setup.validation,
            saver=stack.enter_context(saver.finishing()),
            record=logs[0].record if logs else lambda line: None,
            flush=logs[0].flush if logs else lambda: None,
            step_flops=setup.step_flops,
            kept_step=job.schedule.last_stable_step(steps),
        ).run(state, done)


def _summary(run: RunFolder) -> dict[str, Any]:
    checks = [line for line in run.read_log() if "validation_loss" in line]
    unlogged: dict[str, Any] = {"step": None, "validation_loss": {}, "examples_drawn": {}}
    first, last = (checks or [unlogged])[0], (checks or [unlogged])[-1]
    drawn = last["examples_drawn"]
    tasks = {
        name: {
            "share": share,
            "drawn": drawn.get(name, 0) / max(sum(drawn.values()), 1),
            "first_loss": first["validation_loss"].get(name),
            "last_loss": last["validation_loss"].get(name),
        }
        for name, share in Plan.read(run).shares.items()
    }
    return {"run": str(run.path), "steps": last["step"], "tasks": tasks}
