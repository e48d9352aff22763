"""A model and its optimizer on the device mesh."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax

from t2t import sharding
from t2t.batch import Batch
from t2t.models.fresh import fresh_params
from t2t.models.losses import LossOptions
from t2t.models.transformer import Params, Transformer
from t2t.models.weights import parameter_count
from t2t.training.optimizers import Optimizer
from t2t.training.settings import Training
from t2t.training.step import (
    Knobs,
    StepResult,
    TrainState,
    make_train_step,
    state_shapes,
    trace_train_step,
    validation_step,
)
from t2t.training.tuning import NEVER, Tuning


def memory_of(compiled: Any) -> int:
    """The bytes that a compiled step needs on each device."""
    found = compiled.memory_analysis()
    kept = found.argument_size_in_bytes + found.output_size_in_bytes - found.alias_size_in_bytes
    return kept + found.temp_size_in_bytes


class Trainer:
    def __init__(
        self,
        model: Transformer,
        optimizer: Optimizer,
        settings: Training,
        rows: int,
        lengths: tuple[int, int],
        tuning: Tuning | None = None,
    ) -> None:
        assert model.execution.mesh is not None
        self.model, self.mesh = model, model.execution.mesh
        self._settings, self._rows, self._lengths = settings, rows, lengths
        self._starts = (tuning or Tuning()).starts(model.config)
        self._is_trained = jax.tree.map(lambda start: start < NEVER, self._starts)
        self._optimizer, self._optimizer_name = self._directions(optimizer), optimizer.name
        self.shapes = state_shapes(model, self._optimizer)
        self.shardings = sharding.weight_shardings(self.shapes, self.mesh)
        self.compiled = functools.cache(self._compile)

    def _directions(self, optimizer: Optimizer) -> optax.GradientTransformation:
        every = optimizer.directions()
        return every if jax.tree.all(self._is_trained) else optax.masked(every, self._is_trained)

    def describe(self) -> str:
        axes = ", ".join(f"{axis}={size}" for axis, size in self.mesh.shape.items() if size > 1)
        devices = f"{self.mesh.size} {jax.default_backend().upper()}" + f" ({axes})" * bool(axes)
        count = parameter_count(self.model.config)
        arrays = map(jax.tree.leaves, (self.shapes.params, self._is_trained))
        trained = sum(own.size * is_trained for own, is_trained in zip(*arrays, strict=True))
        part = f"{trained:,} of " * (trained < count)
        return f"{part}{count / 1e6:,.1f} M parameters with {self._optimizer_name} on {devices}"

    def trace(self, dropout: float) -> jax.stages.Traced:
        settings = self._settings
        options = LossOptions(settings.z_loss, settings.label_smoothing or 0.0)
        step = make_train_step(self.model, self._optimizer, options, dropout, self._starts)
        return trace_train_step(step, self.shapes, settings.accumulation, self._rows, self._lengths)

    def _compile(self, dropout: float) -> Any:
        # This order of operations frees memory sooner. It slows only a small model.
        frugal = sharding.on_cpu() and parameter_count(self.model.config) > 30e6
        options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
        return self.trace(dropout).lower().compile(options if frugal else None)

    def require_room(self, dropout: float) -> None:
        """On a CPU the system would kill the process without a word."""
        needed, room = memory_of(self.compiled(dropout)), sharding.device_memory()
        if needed > room:
            raise MemoryError(
                f"a step needs {needed / 1e9:,.1f} GB, and a device has {room / 1e9:,.1f}"
            )

    def step(
        self,
        state: TrainState,
        batch: Batch,
        number: int,
        learning_rate: float,
        dropout: float,
        progress: float = 1.0,
    ) -> tuple[TrainState, StepResult]:
        """`batch` holds this host's rows. The result is ready only once it is read."""
        parts, where = self._settings.accumulation, sharding.split_rows(self.mesh, axis=1)
        rng = np.random.default_rng([self._settings.seed, number])
        seeds = rng.integers(2**32, size=parts, dtype=np.uint32)
        knobs = Knobs(np.float32(learning_rate), seeds, np.float32(progress))

        def place(x: np.ndarray) -> Any:
            own, whole = x.reshape(parts, -1, x.shape[1]), (parts, self._rows // parts, x.shape[1])
            if jax.process_count() == 1:
                return own
            return jax.make_array_from_process_local_data(where, own, whole)

        return self.compiled(dropout)(state, Batch(*map(place, batch)), knobs)

    def fresh_params(self) -> Params:
        return sharding.place_weights(
            fresh_params(self.model.config, self._settings.seed), self.mesh
        )

    def fresh_state(self, params: Params, settled: Optimizer | None = None) -> TrainState:
        """`settled` is the optimizer with the rates that depend on the run's length."""
        optimizer = self._directions(settled) if settled else self._optimizer
        start = jax.jit(optimizer.init, out_shardings=self.shardings.optimizer)
        return TrainState(params, start(params))

    def losses(self, params: Params, held_out: Mapping[str, Sequence[Batch]]) -> dict[str, float]:
        """Cross-entropy for each target token, in nats, by task. Every host has all the rows."""
        where = sharding.split_rows(self.mesh)

        def nll(batch: Batch) -> float:
            placed = (jax.make_array_from_callback(x.shape, where, x.__getitem__) for x in batch)
            return float(validation_step(self.model, params, Batch(*placed)))

        predicts = self.model.config.predicts
        return {
            name: sum(map(nll, batches)) / asked
            for name, batches in held_out.items()
            if (asked := sum(int(predicts(batch.targets).sum()) for batch in batches))
        }
