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


class Linear(nn.Module):
    """A projection with no bias. Its kernel starts with variance `scale` / inputs."""

    features: int
    scale: float = 1.0
    distribution: str = "normal"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        init = nn.initializers.variance_scaling(self.scale, "fan_in", self.distribution)  # type: ignore[arg-type]
        kernel = self.param("kernel", init, (x.shape[-1], self.features))
        # As a plain matrix product, whose gradient needs no transposed copy.
        flat = x.reshape(-1, x.shape[-1]) @ kernel.astype(x.dtype)
        return flat.reshape(*x.shape[:-1], self.features)


class Norm(nn.Module):
    """Root-mean-square normalisation, computed in float32."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, (x.shape[-1],))
        x = x.astype(jnp.float32)
        mean_square = jnp.mean(x * x, axis=-1, keepdims=True)
        normed = x * jax.lax.rsqrt(mean_square + self.config.norm_epsilon)
        return (normed * scale).astype(self.config.dtype)


class FeedForward(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout | None) -> jax.Array:
        config = self.config
        linear = functools.partial(Linear, distribution="truncated_normal")
        activation = _ACTIVATIONS[config.activation]
        hidden = linear(config.d_ff, name="up")(x)
        if config.gated:
            hidden *= activation(linear(config.d_ff, name="gate")(x))
        else:
            hidden = activation(hidden)
        return linear(config.d_model, name="down")(drop(hidden, dropout, *self.path))
