"""The jitted steps, over a device mesh."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from t2t import sharding
from t2t.batch import Batch
from t2t.models.dropout import Dropout
from t2t.models.losses import LossOptions, batch_loss, target_nll
from t2t.models.transformer import Params, Transformer


class TrainState(NamedTuple):
    params: Params
    optimizer: Any


class Knobs(NamedTuple):
    """What may differ between steps without compiling again."""

    learning_rate: np.float32
    dropout_seeds: Any  # [microbatches] of uint32


class StepResult(NamedTuple):
    nll: jax.Array  # Summed over the targets, with no smoothing or z-loss.
    gradient_norm: jax.Array


TrainStep = Callable[[TrainState, Batch, Knobs], tuple[TrainState, StepResult]]


def make_train_step(
    model: Transformer,
    optimizer: optax.GradientTransformation,
    options: LossOptions,
    mesh: Mesh,
    dropout_rate: float,
) -> TrainStep:
    """The step takes arrays of [microbatches, rows, length], and consumes its state."""

    def step(state: TrainState, batches: Batch, knobs: Knobs) -> tuple[TrainState, StepResult]:
        def differentiate(index: jax.Array | int) -> tuple[Params, jax.Array]:
            batch = jax.tree.map(lambda x: x[index], batches)
            dropout = Dropout(dropout_rate, knobs.dropout_seeds[index]) if dropout_rate else None
            return jax.grad(batch_loss, has_aux=True)(state.params, model, batch, dropout, options)

        if len(batches.targets) == 1:
            gradients, nll = differentiate(0)
        else:
            gradients, nll = jax.lax.fori_loop(
                0,
                len(batches.targets),
                lambda index, total: jax.tree.map(jnp.add, total, differentiate(index)),
                (optax.tree.zeros_like(state.params), jnp.zeros(())),
            )
        tokens = jnp.maximum(jnp.sum(batches.target_segments > 0), 1)
        gradients = optax.tree.scale(1 / tokens, gradients)
        directions, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
        params = optax.tree.add_scale(state.params, -knobs.learning_rate, directions)
        return TrainState(params, optimizer_state), StepResult(nll, optax.tree.norm(gradients))

    everywhere = sharding.replicated(mesh)
    return jax.jit(
        step,
        in_shardings=(everywhere, sharding.split_rows(mesh, axis=1), everywhere),
        out_shardings=everywhere,
        donate_argnums=0,
    )


def make_validation_step(model: Transformer, mesh: Mesh) -> Callable[[Params, Batch], jax.Array]:
    """The step gives a batch's summed cross-entropy."""
    return jax.jit(
        lambda params, batch: target_nll(model, params, batch).sum(),
        in_shardings=(sharding.replicated(mesh), sharding.split_rows(mesh)),
    )
