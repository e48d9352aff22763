"""A model and its optimizer on the device mesh."""

import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from t2t import sharding
from t2t.batch import Batch
from t2t.models.config import ModelConfig
from t2t.models.losses import LossOptions
from t2t.models.transformer import Params, Transformer, initial_params, param_shapes
from t2t.training import timing
from t2t.training.checkpoints import Checkpoints
from t2t.training.optimizers import Optimizer
from t2t.training.settings import Training
from t2t.training.step import TrainState, TrainStep, make_train_step, make_validation_step


class Trainer:
    def __init__(
        self,
        config: ModelConfig,
        optimizer: Optimizer,
        settings: Training,
        held_out: Mapping[str, Sequence[Batch]],
    ) -> None:
        self._config, self._seed, self._optimizer_name = config, settings.seed, optimizer.name
        self._held_out = {name: batches for name, batches in held_out.items() if batches}
        self._optimizer = optimizer.directions()
        model, mesh = Transformer(config), sharding.make_mesh()
        self._everywhere = sharding.replicated(mesh)
        self._validation_step = make_validation_step(model, mesh)
        self._start_optimizer = jax.jit(self._optimizer.init, out_shardings=self._everywhere)
        options = LossOptions(settings.z_loss, settings.label_smoothing or 0.0)
        self._step = functools.cache(
            functools.partial(make_train_step, model, self._optimizer, options, mesh)
        )

    def describe(self) -> str:
        count = sum(shape.size for shape in jax.tree.leaves(param_shapes(self._config)))
        devices = f"{jax.device_count()} {jax.default_backend().upper()}"
        return f"{count / 1e6:,.1f} M parameters with {self._optimizer_name} on {devices}"

    def step(self, dropout: float | None) -> TrainStep:
        return self._step(dropout or 0.0)

    def place(self, params: Params | None) -> Params:
        """These weights on the mesh, or new ones if there are none."""
        if params is not None:
            return jax.device_put(params, self._everywhere)
        draw = functools.partial(initial_params, self._config)
        return jax.jit(draw, out_shardings=self._everywhere)(np.uint32(self._seed))

    def fresh_state(self, params: Params) -> TrainState:
        return TrainState(params, self._start_optimizer(params))

    def restore(self, checkpoints: Checkpoints) -> tuple[TrainState, dict[str, Any]]:
        shapes = jax.eval_shape(self.fresh_state, param_shapes(self._config))
        return checkpoints.restore(shapes, self._everywhere)

    def validate(self, params: Params) -> dict[str, float]:
        """Cross-entropy for each target token, in nats, by task."""
        return {
            name: sum(float(self._validation_step(params, batch)) for batch in batches)
            / sum(int(np.count_nonzero(batch.target_segments)) for batch in batches)
            for name, batches in self._held_out.items()
        }

    def fit_steps(
        self, params: Params, batches: Iterator[Batch], settings: Training, deadline: float
    ) -> tuple[int, Params]:
        """How many steps end by `deadline`. The weights come back as they were."""
        held_out = [batch for own in self._held_out.values() for batch in own]
        # The first call compiles.
        times = [
            timing.seconds_of(lambda: float(self._validation_step(params, held_out[0])))
            for _ in range(3 if held_out else 0)
        ]
        per_validation = min(times, default=0) * len(held_out)
        step = self.step(settings.dropout)
        per_step, state = timing.seconds_per_step(step, self.fresh_state(params), batches, settings)
        left = deadline - time.monotonic()
        return timing.steps_that_fit(left, per_step, per_validation, settings), state.params
