"""The jitted steps, over a device mesh."""

import functools
from collections.abc import Callable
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


class Tally(NamedTuple):
    nll: Any  # Summed over the targets, with no smoothing or z-loss.
    inputs: Any  # Tokens, padding aside.
    targets: Any


class StepResult(NamedTuple):
    nll: Any
    gradient_norm: Any
    inputs: Any
    targets: Any


def state_shapes(model: Transformer, optimizer: optax.GradientTransformation) -> TrainState:
    params = param_shapes(model.config)
    return TrainState(params, jax.eval_shape(optimizer.init, params))


def _transformer_loss(
    model: Transformer,
    options: LossOptions,
    dropout_rate: float,
    params: Params,
    batch: Batch,
    seed: jax.Array,
) -> tuple[jax.Array, Tally]:
    dropout = Dropout(dropout_rate, seed) if dropout_rate else None
    loss, nll = batch_loss(params, model, batch, dropout, options)
    counted = batch.input_segments > 0, model.config.predicts(batch.targets)
    return loss, Tally(nll, *map(jnp.sum, counted))


def train_step(
    loss: Callable[[Params, Any, jax.Array], tuple[jax.Array, Tally]],  # Given a dropout seed.
    optimizer: optax.GradientTransformation,
    starts: Any,
    state: TrainState,
    batches: Any,
    knobs: Knobs,
) -> tuple[TrainState, StepResult]:
    def differentiate(index: jax.Array | int) -> tuple[Params, Tally]:
        batch, seed = jax.tree.map(lambda x: x[index], (batches, knobs.dropout_seeds))
        gradients, tally = jax.grad(loss, has_aux=True)(state.params, batch, seed)
        # The compiler then leaves out all the work that only frozen weights' gradients need.
        wanted = jax.tree.map(
            lambda at, own: own if at < NEVER else jnp.zeros_like(own), starts, gradients
        )
        return wanted, tally

    if len(knobs.dropout_seeds) == 1:
        gradients, (nll, inputs, targets) = differentiate(0)
    else:
        gradients, (nll, inputs, targets) = jax.lax.fori_loop(
            0,
            len(knobs.dropout_seeds),
            lambda index, total: jax.tree.map(jnp.add, total, differentiate(index)),
            (optax.tree.zeros_like(state.params), Tally(jnp.zeros(()), 0, 0)),
        )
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
    loss = functools.partial(_transformer_loss, model, options, dropout_rate)
    return jax.jit(
        functools.partial(train_step, loss, optimizer, starts),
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
