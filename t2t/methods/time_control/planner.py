"""Gives sentences their latents, and draws the latents of a text that is yet to be written."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from t2t import storage
from t2t.errors import UserError
from t2t.methods.time_control import paths
from t2t.methods.time_control.latents import through
from t2t.models.conditions import condition_tokens
from t2t.models.transformer import Params

NO_LATENT = "no_latent"
_FILE = "planner.safetensors"
_RANDOM_PATHS = {"time_control": paths.bridge, "brownian_motion": paths.motion}


def _calibrated(network: Params, documents: Sequence[np.ndarray], *, is_bridge: bool) -> Params:
    """Scaled so that real documents stray from their mean path as far as drawn ones do.

    A contrastive loss does not settle that, and the decoder would get latents unlike any it knows.
    """

    def strays(latents: np.ndarray) -> np.ndarray:
        t, whole = np.arange(1, len(latents) - 1)[:, None], len(latents) - 1
        share = t / whole * is_bridge
        expected = (1 - share) * latents[0] + share * latents[-1]
        return (latents[1:-1] - expected) / np.sqrt(t * (1 - share))

    found = np.concatenate([strays(through(network, own)) for own in documents])
    variances, axes = np.linalg.eigh(found.T @ found / len(found))
    whitening = axes / np.sqrt(variances + 1e-4 * variances.max() + 1e-12)
    last = f"layer_{len(network) - 1}"
    return network | {last: {k: np.float32(own @ whitening) for k, own in network[last].items()}}


@dataclasses.dataclass(frozen=True)
class Planner:
    variant: str
    network: Params
    # Each is [2, size]: the mean and standard deviation of all latents, of first and of last ones.
    every: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def fitted(cls, variant: str, network: Params, documents: Sequence[np.ndarray]) -> "Planner":
        if variant in _RANDOM_PATHS:
            network = _calibrated(network, documents, is_bridge=variant == "time_control")
        found = [through(network, own) for own in documents]
        sets = np.concatenate(found), *(np.array([own[end] for own in found]) for end in (0, -1))
        return cls(variant, network, *(np.stack([own.mean(0), own.std(0) + 1e-6]) for own in sets))

    @classmethod
    def blank(cls, size: int) -> "Planner":
        return cls(NO_LATENT, {}, *[np.ones((2, size), np.float32)] * 3)

    def latents(self, features: np.ndarray) -> np.ndarray:
        if self.variant == NO_LATENT:
            return np.zeros((len(features), self.every.shape[1]))
        return through(self.network, features)

    def path(
        self,
        count: int,
        rng: np.random.Generator,
        first: np.ndarray | None = None,  # An end that is not given is drawn.
        last: np.ndarray | None = None,
    ) -> np.ndarray:
        first = rng.normal(*self.first) if first is None else first
        last = rng.normal(*self.last) if last is None else last
        return _RANDOM_PATHS.get(self.variant, paths.line)(first, last, count, rng)

    def tokens(self, latents: np.ndarray) -> np.ndarray:
        """What the decoder is given."""
        return condition_tokens((latents - self.every[0]) / self.every[1] * bool(self.network))

    def save(self, folder: Path) -> None:
        arrays = flatten_dict({k: v for k, v in vars(self).items() if k != "variant"}, sep="/")
        arrays = {name: np.ascontiguousarray(own) for name, own in arrays.items()}
        storage.write_whole(folder / _FILE, safetensors.numpy.save(arrays), durable=True)

    @classmethod
    def read(cls, variant: str, folder: Path) -> "Planner":
        try:
            arrays = safetensors.numpy.load((folder / _FILE).read_bytes())
        except safetensors.SafetensorError as error:
            raise UserError(f"{folder / _FILE} is damaged: {error}") from None
        return cls(variant, **{"network": {}} | unflatten_dict(arrays, sep="/"))
