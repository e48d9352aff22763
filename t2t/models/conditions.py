"""A vector as the first tokens of an input, so that caches, packing and search carry it unawares.

Each of its numbers is one of 256 levels from -4 to 4. Every vocabulary has ids for that many.
"""

import jax
import numpy as np

from t2t.batch import UNK_ID

_FIRST_ID, _STEPS, _REACH = UNK_ID + 1, 255, 4.0


def condition_tokens(vectors: np.ndarray) -> np.ndarray:
    """For numbers with a mean of about 0 and a standard deviation of about 1."""
    shares = np.clip((vectors + _REACH) / (2 * _REACH), 0, 1)
    return _FIRST_ID + np.rint(shares * _STEPS).astype(np.int32)


def condition_values(tokens: jax.Array) -> jax.Array:
    return (tokens - _FIRST_ID) * (2 * _REACH / _STEPS) - _REACH
