"""The layers that act on each position alone."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(nn.gelu, approximate=True),
}


def weights(module: nn.Module, name: str, *shape: int) -> jax.Array:
    """Modules only declare shapes. `fresh` draws the values."""
    return module.param(name, lambda _: jnp.zeros(shape))


class Linear(nn.Module):
    """A projection with no bias."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = weights(self, "kernel", x.shape[-1], self.features)
        # As a plain matrix product, whose gradient needs no transposed copy.
        flat = x.reshape(-1, x.shape[-1]) @ kernel.astype(x.dtype)
        return flat.reshape(*x.shape[:-1], self.features)


class Norm(nn.Module):
    """Root-mean-square normalisation, computed in float32."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = weights(self, "scale", x.shape[-1])
        x = x.astype(jnp.float32)
        mean_square = jnp.mean(x * x, axis=-1, keepdims=True)
        normed = x * jax.lax.rsqrt(mean_square + self.config.norm_epsilon)
        return (normed * scale).astype(self.config.dtype)


class FeedForward(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout | None) -> jax.Array:
        config = self.config
        activation = _ACTIVATIONS[config.activation]
        hidden = Linear(config.d_ff, name="up")(x)
        if config.gated:
            hidden *= activation(Linear(config.d_ff, name="gate")(x))
        else:
            hidden = activation(hidden)
        return Linear(config.d_model, name="down")(drop(hidden, dropout, *self.path))
