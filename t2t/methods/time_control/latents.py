"""From a sentence's frozen features to its latent: the network, and the four losses for it."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from t2t.batch import EOS_ID
from t2t.data.packing import cut
from t2t.decoding import reading
from t2t.errors import require
from t2t.inference import Model
from t2t.models.layers import OFFSET
from t2t.models.transformer import Params
from t2t.training.fitting import fit
from t2t.training.optimizers import Optimizer
from t2t.training.settings import Training

_WIDTH, _BATCH, _VALIDATION_BATCHES = 128, 64, 32
_MOST_TOKENS = 256
_OPTIMIZER = Optimizer(name="adamw", learning_rate=0.01)


def features(encoder: Model, sentences: Sequence[str]) -> np.ndarray:
    """The mean of the frozen encoder's states."""
    require("encoder" in encoder.info.config.stacks, "The sentence encoder has no encoder stack.")
    encoded = encoder.vocabulary.encode_all(sentences)
    inputs = [cut(np.array([*tokens, EOS_ID]), _MOST_TOKENS) for tokens in encoded]
    targets = [[EOS_ID]] * len(inputs)
    return np.concatenate(encoder.runner.read_in_order(reading.mean_input_states, inputs, targets))


class Draws(NamedTuple):
    features: Any  # [draws, 4, width]: three sentences in order, and the one after the first.
    times: Any  # [draws, 3]
    noise: Any  # [draws, size]


def _network(widths: Sequence[int], rng: np.random.Generator) -> Params:
    return {
        f"layer_{n}": {
            "kernel": rng.standard_normal((inputs, outputs), np.float32) * (2 / inputs) ** 0.5,
            OFFSET: np.zeros(outputs, np.float32),
        }
        for n, (inputs, outputs) in enumerate(itertools.pairwise(widths))
    }


def through(network: Params, x: Any) -> Any:
    for n in range(len(network)):
        x = (x * (x > 0) if n else x) @ network[f"layer_{n}"]["kernel"] + network[f"layer_{n}"][
            OFFSET
        ]
    return x


def _contrast(scores: jax.Array) -> jax.Array:
    """Each row's own sentence is on the diagonal. The others' are its negatives."""
    return -jnp.diagonal(jax.nn.log_softmax(scores)).mean()


def _gaussian_contrast(means: jax.Array, variances: jax.Array, found: jax.Array) -> jax.Array:
    return _contrast(-jnp.sum((found - means[:, None]) ** 2, axis=-1) / (2 * variances[:, None]))


def _bridge(params: Params, draws: Draws) -> jax.Array:
    first, middle, last = through(params["encoder"], draws.features[:, :3]).swapaxes(0, 1)
    t, whole = (draws.times[:, n] - draws.times[:, 0] for n in (1, 2))
    means = first + (t / whole)[:, None] * (last - first)
    return _gaussian_contrast(means, t * (whole - t) / whole, middle)


def _motion(params: Params, draws: Draws) -> jax.Array:
    first, later = through(params["encoder"], draws.features[:, :2]).swapaxes(0, 1)
    return _gaussian_contrast(first, draws.times[:, 1] - draws.times[:, 0], later)


def _infonce(params: Params, draws: Draws) -> jax.Array:
    first, following = through(params["encoder"], draws.features[:, ::3]).swapaxes(0, 1)
    return _contrast(first @ following.T)


def _vae(params: Params, draws: Draws) -> jax.Array:
    """It rebuilds the features, with a standard normal prior."""
    wanted = draws.features[:, 1]
    mean, log_variance = through(params["encoder"], wanted), through(params["spread"], wanted) / 8
    rebuilt = through(params["decoder"], mean + jnp.exp(log_variance / 2) * draws.noise)
    divergence = mean**2 + jnp.exp(log_variance) - log_variance - 1
    return (jnp.sum((rebuilt - wanted) ** 2) + divergence.sum()) / (2 * len(wanted))


LOSSES = {"time_control": _bridge, "brownian_motion": _motion, "infonce": _infonce, "vae": _vae}


class _Triples:
    def __init__(self, documents: Sequence[np.ndarray], size: int) -> None:
        self._features, self._size = np.concatenate(documents), size
        self._lengths = np.array(list(map(len, documents)))
        self._starts = self._lengths.cumsum() - self._lengths

    def __call__(self, rng: np.random.Generator) -> Draws:
        chosen = rng.choice(len(self._lengths), _BATCH, p=self._lengths / self._lengths.sum())
        places = np.arange(self._lengths.max())
        lots = rng.random((_BATCH, len(places))) + (places >= self._lengths[chosen, None])
        times = np.sort(np.argpartition(lots, 2)[:, :3])
        rows = self._starts[chosen, None] + np.append(times, times[:, :1] + 1, axis=1)
        noise = rng.standard_normal((_BATCH, self._size), np.float32)
        return Draws(self._features[rows], times.astype(np.float32), noise)


def train_network(
    variant: str,
    train: Sequence[np.ndarray],  # Each document's features, of three sentences or more.
    held_out: Sequence[np.ndarray],
    size: int,
    training: Training,
    folder: Path,
) -> Params:
    every, rng = np.concatenate(train), np.random.default_rng(training.seed)
    mean, spread = every.mean(axis=0), every.std(axis=0) + 1e-6
    widths = [len(mean), *[_WIDTH] * 3, size]
    params = {"encoder": _network(widths, rng)}
    if variant == "vae":
        params |= {"spread": _network(widths, rng), "decoder": _network(widths[::-1], rng)}
    draw, draw_held_out = (
        _Triples([(own - mean) / spread for own in split], size) for split in (train, held_out)
    )
    batches = [draw_held_out(rng) for _ in range(_VALIDATION_BATCHES)]
    loss = jax.jit(LOSSES[variant])

    def validate(params: Params) -> float:
        return float(np.mean(list(map(functools.partial(loss, params), batches))))

    found = fit(params, loss, draw, validate, training, _OPTIMIZER, folder)["encoder"]
    # The first layer takes over the scaling of the features.
    kernel = found["layer_0"]["kernel"] / spread[:, None]
    return found | {"layer_0": {"kernel": kernel, OFFSET: found["layer_0"][OFFSET] - mean @ kernel}}
