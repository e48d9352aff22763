"""Everything about a run that is known before its first step. `inspect` stops here."""

import dataclasses
import functools
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax

from t2t import hosts, sharding, storage
from t2t.console import log
from t2t.data.cache import SharedCache
from t2t.data.objectives import usual_input_length
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.stream import Stream
from t2t.data.tasks import Task, TaskGroup, TextTask, tasks_of
from t2t.errors import require
from t2t.jobs import recipe, starting
from t2t.jobs.validation import Validation
from t2t.models.architectures import network
from t2t.models.cost import row_flops
from t2t.models.fused import REFERENCE
from t2t.models.transformer import Params
from t2t.run_folder import RunFolder
from t2t.stored_model import ModelInfo
from t2t.training import attention_choice, timing
from t2t.training.trainer import Trainer

if TYPE_CHECKING:
    from t2t.jobs.train import TrainingJob


def _shared_cache(out: str) -> SharedCache | None:
    """Where the next machine, or another host, finds the token shards that this one builds."""
    named = os.environ.get("T2T_SHARED_CACHE")
    if not (named or storage.is_remote(out) or jax.process_count() > 1):
        return None
    folder = storage.as_path(named) if named else RunFolder(out).tokens
    return SharedCache(folder, jax.process_index(), jax.process_count(), hosts.together)


def _for_an_encoder(task: Task) -> Task:
    if not isinstance(task, TextTask):
        return task
    objective, joined_for = (
        own and own.for_an_encoder() for own in (task.objective, task.joined_for)
    )
    require(
        joined_for or not task.direction,
        f"An encoder-only model can label a text but not write one, as {task.name} needs.",
    )
    return dataclasses.replace(task, objective=objective, joined_for=joined_for)


def make_blend(job: "TrainingJob", groups: Sequence[TaskGroup], info: ModelInfo) -> Blend:
    training = job.training
    window = training.input_length or usual_input_length(info.config.d_model, info.vocabulary)
    limits = (
        training.input_length or training.max_length,
        training.target_length or training.max_length,
    )
    if "decoder" not in info.config.stacks:
        groups = [dataclasses.replace(g, tasks=list(map(_for_an_encoder, g.tasks))) for g in groups]
    prepared = prepare(tasks_of(groups), info.vocabulary, window, limits, _shared_cache(job.out))
    return Blend(groups, prepared, info.vocabulary, job.mixing)


@dataclasses.dataclass
class Setup:
    job: "TrainingJob"  # With its choices filled in, as far as they are made.
    info: ModelInfo
    blend: Blend
    shape: BatchShape
    _params: Params | None = None
    budget: float = 0  # Examples in the whole run, once it is settled.

    @classmethod
    def begin(cls, job: "TrainingJob", groups: Sequence[TaskGroup]) -> "Setup":
        mesh_for = functools.partial(job.devices.make_mesh, training=True)
        info, params = starting.start(
            job.init,
            job.model,
            job.vocabulary,
            job.tuning,
            job.training.seed,
            tasks_of(groups),
            mesh_for,
        )
        job = job.changed(
            model=info.config,
            mixing=recipe.complete_mixing(job.mixing, pretraining=job.pretraining),
            training=recipe.complete_training(job.training, info, pretraining=job.pretraining),
            optimizer=recipe.with_optimizer(job.optimizer, info),
        )
        blend = make_blend(job, groups, info)
        shape = recipe.batch_shape(job.training, blend, sharding.row_parts(mesh_for(info.config)))
        needed = sum(shape.lengths) if list(job.model.stacks) == ["decoder"] else max(shape.lengths)
        require(
            job.model.positions != "learned" or needed <= job.model.max_positions,
            f"Rows have {needed:,} tokens, more than ModelConfig.max_positions.",
        )
        return cls(job, info, blend, shape, params)

    @functools.cached_property
    def trainer(self) -> Trainer:
        job, rows, lengths = self.job, self.shape.rows, self.shape.lengths
        execution = job.devices.for_training(job.model, rows // job.training.accumulation, lengths)
        if execution.attention == sharding.AUTOMATIC:
            execution = execution._replace(attention=hosts.on_lead(self._fastest_attention))
        model = network(job.model, execution)
        trainer = Trainer(model, job.optimizer, job.training, rows, lengths, job.tuning)
        parts = sharding.row_parts(trainer.mesh) * job.training.accumulation
        require(
            not rows % parts,
            f"The run's batches have {rows} rows, which cannot be split in {parts}: the mesh's "
            "data and fsdp axes, times Training.accumulation. Change those: --mesh tensor=2, say.",
        )
        return trainer

    def _fastest_attention(self) -> str:
        if jax.default_backend() != "gpu":
            return REFERENCE
        training = self.job.training
        rows = -(-self.shape.rows // training.accumulation // jax.device_count())
        # Dropout that is still undecided may yet be needed.
        rate = 0.1 if training.dropout is None else training.dropout
        found = attention_choice.trials(self.job.model, rows, max(self.shape.lengths), rate)
        log.info(f"Seconds for a layer's attention: {found}")
        return attention_choice.fastest(found)

    @property
    def step_flops(self) -> int:
        return self.shape.rows * row_flops(self.job.model, *self.shape.lengths)

    @functools.cached_property
    def validation(self) -> Validation:
        return Validation(self.trainer, self.info, self.blend, self.shape, self.job.training)

    def stream(self, shares: dict[str, float]) -> Stream:
        part = hosts.data_part(self.trainer.mesh)
        return self.blend.stream(shares, self.shape, self.job.training.seed, part)

    def take_params(self) -> Params:
        """The first weights. The step consumes them, so no second copy may stay here."""
        params, self._params = self._params or self.trainer.fresh_params(), None
        return params

    def weight_bytes_held(self) -> int:
        return sum(weights.nbytes for weights in jax.tree.leaves(self._params))

    def time_it(self) -> tuple[float, float]:
        """Seconds for a step, and for a validation."""
        training = self.job.training
        self.trainer.require_room(training.dropout or 0.0)
        state = self.trainer.fresh_state(self.take_params())
        per_validation = self.validation.seconds(state.params)
        batches = self.stream(self.blend.shares())
        per_step, state = timing.seconds_per_step(self.trainer, state, batches, training)
        self._params = state.params
        return per_step, per_validation

    def _count_steps(self, deadline: float) -> int:
        training, blend = self.job.training, self.blend
        if training.steps:
            return training.steps
        if training.flops:
            return max(round(training.flops / self.step_flops), 1)
        if not training.minutes:
            epoch = blend.size / blend.examples_per_batch(self.shape, blend.size)
            return recipe.default_steps(epoch, pretraining=self.job.pretraining)
        seconds = self.time_it()
        return timing.steps_that_fit(deadline - time.monotonic(), *seconds, training)

    def _change(self, **parts: Any) -> None:
        self.job = self.job.changed(**parts)

    def settle(self) -> None:
        """Makes the choices that depend on the run's length."""
        deadline = time.monotonic() + 60 * (self.job.training.minutes or 0)
        steps, before = self._count_steps(deadline), self.job.training
        self.budget = self.blend.examples_in(steps, self.shape)
        epochs = self.budget / self.blend.size
        self._change(training=recipe.fill(before, dropout=recipe.dropout(epochs)))
        if self.job.training.dropout and not (before.dropout or before.steps):
            steps = self._count_steps(deadline)  # With dropout it is another, slower step.
            self.budget = self.blend.examples_in(steps, self.shape)
        job = self.job
        self._change(
            training=dataclasses.replace(job.training, steps=steps),
            optimizer=recipe.with_learning_rate(
                job.optimizer, self.info, steps, job.tuning, new=not job.init
            ),
            schedule=recipe.fill(job.schedule, warmup_steps=job.schedule.warmup(steps)),
        )
