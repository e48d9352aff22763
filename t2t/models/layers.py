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
    "silu": nn.silu,
}
OFFSET = "offset"  # The name of weights that start at zero.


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
    """Root-mean-square normalisation or LayerNorm, computed in float32."""

    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x, centres = x.astype(jnp.float32), self.config.norm == "layer"
        if centres:
            x -= x.mean(axis=-1, keepdims=True)
        mean_square = jnp.mean(x * x, axis=-1, keepdims=True)
        normed = x * jax.lax.rsqrt(mean_square + self.config.norm_epsilon)
        normed *= weights(self, "scale", x.shape[-1])
        if centres:
            normed += weights(self, OFFSET, x.shape[-1])
        return normed.astype(self.config.dtype)


def feed_forward(
    config: ModelConfig,
    project: Callable[[str, int, jax.Array], jax.Array],  # Given a name, a width and the input.
    x: jax.Array,
    dropout: Dropout | None,
) -> jax.Array:
    activation, hidden = _ACTIVATIONS[config.activation], project("up", config.d_ff, x)
    hidden = (
        hidden * activation(project("gate", config.d_ff, x)) if config.gated else activation(hidden)
    )
    return project("down", config.d_model, drop(hidden, dropout))


class FeedForward(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout | None) -> tuple[jax.Array, None]:
        def project(name: str, width: int, x: jax.Array) -> jax.Array:
            return Linear(width, name=name)(x)

        return feed_forward(self.config, project, x, dropout and dropout.within(*self.path)), None


class Adapter(nn.Module):
    """A small residual bottleneck (Houlsby et al. 2019), which at first changes nothing."""

    size: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        back = weights(self, OFFSET, self.size, x.shape[-1]) * self.size**-0.5
        return x + nn.relu(Linear(self.size, name="narrow")(x)) @ back.astype(x.dtype)
