"""The jitted steps, over a device mesh."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from t2t import sharding
from t2t.batch import Batch
from t2t.models.dropout import Dropout
from t2t.models.losses import LossOptions, batch_loss, target_nll
from t2t.models.transformer import Params, Transformer
from t2t.models.weights import param_shapes
from t2t.training.tuning import NEVER, Tuning


class TrainState(NamedTuple):
    params: Params
    optimizer: Any


class Knobs(NamedTuple):
    """What may differ between steps without compiling again."""

    learning_rate: np.float32
    dropout_seeds: Any  # [microbatches] of uint32
    progress: np.float32 = np.float32(1)  # The share of the run that is done.


class StepResult(NamedTuple):
    nll: Any  # Summed over the targets, with no smoothing or z-loss.
    gradient_norm: Any
    inputs: Any  # Tokens, padding aside.
    targets: Any


def state_shapes(model: Transformer, optimizer: optax.GradientTransformation) -> TrainState:
    params = param_shapes(model.config)
    return TrainState(params, jax.eval_shape(optimizer.init, params))


def _step(
    model: Transformer,
    optimizer: optax.GradientTransformation,
    options: LossOptions,
    dropout_rate: float,
    starts: Any,
    state: TrainState,
    batches: Batch,
    knobs: Knobs,
) -> tuple[TrainState, StepResult]:
    def differentiate(index: jax.Array | int) -> tuple[Params, jax.Array]:
        batch = jax.tree.map(lambda x: x[index], batches)
        dropout = Dropout(dropout_rate, knobs.dropout_seeds[index]) if dropout_rate else None
        gradients, nll = jax.grad(batch_loss, has_aux=True)(
            state.params, model, batch, dropout, options
        )
        # The compiler then leaves out all the work that only frozen weights' gradients need.
        wanted = jax.tree.map(
            lambda at, own: own if at < NEVER else jnp.zeros_like(own), starts, gradients
        )
        return wanted, nll

    if len(batches.targets) == 1:
        gradients, nll = differentiate(0)
    else:
        gradients, nll = jax.lax.fori_loop(
            0,
            len(batches.targets),
            lambda index, total: jax.tree.map(jnp.add, total, differentiate(index)),
            (optax.tree.zeros_like(state.params), jnp.zeros(())),
        )
    inputs, targets = jnp.sum(batches.input_segments > 0), jnp.sum(batches.is_asked)
    norm = optax.tree.norm(gradients) / jnp.maximum(targets, 1)
    # No optimizer here minds the scale, so the gradient stays a sum over the targets, as in T5X.
    directions, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    rates = jax.tree.map(lambda at: knobs.learning_rate * (knobs.progress >= at), starts)
    params = optax.tree.sub(state.params, optax.tree.mul(rates, directions))
    updated = optax.tree.where(jnp.isfinite(nll + norm), TrainState(params, optimizer_state), state)
    return updated, StepResult(nll, norm, inputs, targets)


def make_train_step(
    model: Transformer,
    optimizer: optax.GradientTransformation,
    options: LossOptions,
    dropout_rate: float,
    starts: Any = None,  # From `Tuning`. None trains all the weights.
) -> Any:
    """The step takes arrays of [microbatches, rows, length], and consumes its state.

    If the loss or a gradient is not finite, the state comes back as it was.
    """
    mesh = model.execution.mesh
    assert mesh is not None
    state = sharding.weight_shardings(state_shapes(model, optimizer), mesh)
    starts = starts or Tuning().starts(model.config)
    everywhere = sharding.replicated(mesh)
    return jax.jit(
        functools.partial(_step, model, optimizer, options, dropout_rate, starts),
        in_shardings=(state, sharding.split_rows(mesh, axis=1), everywhere),
        out_shardings=(state, everywhere),
        donate_argnums=0,
    )


def trace_train_step(
    step: Any, state: TrainState, parts: int, rows: int, lengths: tuple[int, int]
) -> jax.stages.Traced:
    """From shapes alone, so that nothing is allocated."""
    inputs, targets = (jax.ShapeDtypeStruct((parts, rows // parts, n), np.int32) for n in lengths)
    knobs = Knobs(np.float32(0), np.zeros(parts, np.uint32))
    return step.trace(state, Batch(inputs, inputs, targets, targets), knobs)


@functools.partial(jax.jit, static_argnums=0)
def validation_step(model: Transformer, params: Params, batch: Batch) -> jax.Array:
    """A batch's summed cross-entropy."""
    return target_nll(model, params, batch).sum()
