"""Adafactor (Shazeer and Stern 2018), as T5X has it.

optax's, whose state this keeps, makes four temporary copies of each matrix. For mT5's embeddings
those outweigh the whole model.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from t2t.models import blocks

_TINY = 1e-30


def _factored(
    gradient: jax.Array, rows: jax.Array, columns: jax.Array, decay: jax.Array
) -> tuple[jax.Array, ...]:
    """The step, its mean square, and the new running means of squares by row and by column."""
    by_row, by_column = blocks.each(lambda g: ((g * g).mean(1), (g * g).mean(0)), gradient)
    rows = decay * rows + (1 - decay) * (by_row.T.ravel() + _TINY)
    columns = decay * columns + (1 - decay) * (by_column.mean(0) + _TINY)

    def step(gradient: jax.Array, rows: jax.Array) -> jax.Array:
        return gradient * rows[:, None] ** -0.5 * (columns / columns.mean()) ** -0.5

    square = blocks.each(lambda *own: jnp.mean(step(*own) ** 2), gradient, rows).mean()
    return step(gradient, rows), square, rows, columns


def adafactor(least_rms: Callable[[Any], Any]) -> optax.GradientTransformation:
    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        [old] = state
        decay = 1 - (old.count + 1.0) ** -0.8

        def one(
            gradient: jax.Array, weights: jax.Array, least: float, *moments: jax.Array
        ) -> tuple:
            short, long, whole = moments  # Along the shorter side, the longer, or of each weight.
            if whole.shape == gradient.shape:
                whole = decay * whole + (1 - decay) * (gradient**2 + _TINY)
                step = gradient * whole**-0.5
                square = jnp.mean(step**2)
            elif len(gradient) > gradient.shape[1]:
                step, square, long, short = _factored(gradient, long, short, decay)
            else:
                step, square, short, long = _factored(gradient, short, long, decay)
            rms = blocks.each(lambda own: jnp.mean(own**2), weights).mean() ** 0.5
            scale = jnp.maximum(rms, least) / jnp.maximum(square**0.5, 1)
            return step * scale, short, long, whole

        found = jax.tree.map(one, gradients, params, least_rms(params), old.v_row, old.v_col, old.v)
        steps, *moments = jax.tree.transpose(jax.tree.structure(params), None, found)
        return steps, (optax.FactoredState(old.count + 1, *moments),)

    return optax.GradientTransformation(optax.chain(optax.scale_by_factored_rms()).init, update)
