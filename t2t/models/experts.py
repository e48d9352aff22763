"""The Switch layer (Fedus et al. 2021): each token goes through one of several feed-forwards.

No token is dropped for want of capacity. If one were, it would depend on the tokens after it and on
the other examples of its batch.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout
from t2t.models.layers import Linear, feed_forward, weights


class _Kernels(nn.Module):
    """Each expert's matrices are arrays of their own, as optimizers and meshes expect."""

    experts: int

    @nn.compact
    def __call__(self, rows: int, columns: int) -> jax.Array:
        return jnp.stack([weights(self, f"kernel_{n}", rows, columns) for n in range(self.experts)])


class Switch(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout | None) -> tuple[jax.Array, jax.Array]:
        """The update, and the router's probabilities [batch, length, experts]."""
        experts = self.config.experts or 1
        routes = jax.nn.softmax(Linear(experts, name="router")(x.astype(jnp.float32)))
        chosen = routes.argmax(axis=-1).ravel()
        order, sizes = jnp.argsort(chosen), jnp.bincount(chosen, length=experts)

        def project(name: str, width: int, x: jax.Array) -> jax.Array:
            kernels = _Kernels(experts, name=name)(x.shape[-1], width)
            return jax.lax.ragged_dot(x, kernels.astype(x.dtype), sizes)

        grouped = x.reshape(-1, x.shape[-1])[order]
        update = feed_forward(self.config, project, grouped, dropout and dropout.within(*self.path))
        update = update[jnp.argsort(order)].reshape(x.shape)
        return update * routes.max(axis=-1, keepdims=True).astype(x.dtype), routes


def imbalance(
    routes: jax.Array,  # [layers, batch, length, experts]
    is_real: jax.Array,  # [batch, length]
) -> jax.Array:
    """Summed over the layers. A layer's is 1 if its experts are equally busy, and else more."""
    experts, share = routes.shape[-1], is_real / jnp.maximum(is_real.sum(), 1)
    load, belief = (
        jnp.sum(own * share[..., None], axis=(1, 2))
        for own in (jax.nn.one_hot(routes.argmax(axis=-1), experts), routes)
    )
    return experts * jnp.sum(load * belief)
