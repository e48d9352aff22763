"""New weights, drawn as T5 draws them.

NumPy draws them a block of rows at a time. So a host draws only its own parts, every mesh gets the
same values, and nothing is compiled, which would take longer than compiling a small model's step.
"""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from t2t.models.config import ModelConfig
from t2t.models.layers import OFFSET
from t2t.models.positions import local_table
from t2t.models.transformer import Params
from t2t.models.weights import param_shapes

_ROWS = 64
_TRUNCATED_STD = 0.8796  # Of a standard normal that is cut at 2.

_Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


def _normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _truncated(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    values = _normal(rng, shape)
    while (far := abs(values) > 2).any():
        values[far] = _normal(rng, (far.sum(),))
    return values / _TRUNCATED_STD


@dataclasses.dataclass(frozen=True)
class _Matrix:
    """It is sliced as an array is."""

    shape: tuple[int, int]
    seed: tuple[int, int]
    std: float
    draw: _Draw = _normal
    ndim = 2

    def __getitem__(self, region: tuple[slice, slice]) -> np.ndarray:
        start, stop, _ = region[0].indices(self.shape[0])
        numbers = range(start // _ROWS, (stop - 1) // _ROWS + 1)
        rngs = (np.random.default_rng([*self.seed, number]) for number in numbers)
        rows = np.concatenate(
            [self.draw(rng, (_ROWS, self.shape[1]))[:, region[1]] for rng in rngs]
        )
        return self.std * rows[start % _ROWS :][: stop - start]


def fresh_params(config: ModelConfig, seed: int) -> Params:
    """For `sharding.place_weights`."""

    def make(path: tuple[Any, ...], array: Any) -> Any:
        names, shape = [step.key for step in path], array.shape
        own = seed, zlib.crc32("/".join(names).encode())
        if names[-1] == "scale":
            return np.ones(shape, np.float32)
        if names[-1] == OFFSET:
            return np.zeros(shape, np.float32)
        if names[-1] == "table" and config.local_start:
            return local_table(config, causal=config.is_causal(names[0]))
        if names[-1] == "table":
            return np.random.default_rng(own).uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5
        if not names[-1].startswith("kernel"):
            return _Matrix(shape, own, 1.0 if names[-1] == "embedding" else config.d_model**-0.5)
        # T5 does not divide attention logits by the square root of d_kv. It starts queries smaller.
        inputs = shape[0] * (config.d_kv if names[-2] == "query" else 1)
        return _Matrix(shape, own, inputs**-0.5, _truncated if "feed_forward" in names else _normal)

    return jax.tree.map_with_path(make, param_shapes(config))
