"""Work on a huge matrix a part at a time.

On a CPU, XLA writes out whatever it sums or multiplies. For mT5's 250,112 rows each such copy is
half a gigabyte. A block is every n-th row, so that it lies on all the devices that the matrix does.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from t2t import sharding

MOST_ROWS = 65_536


def split(matrix: jax.Array) -> jax.Array:  # [rows / blocks, blocks, ...]
    count = math.gcd(len(matrix), 32) if len(matrix) > MOST_ROWS and sharding.on_cpu() else 1
    return jnp.reshape(jnp.asarray(matrix), (-1, count, *matrix.shape[1:]))


def scan(work: Callable[[Any, Any], tuple[Any, Any]], carry: Any, count: int) -> tuple[Any, Any]:
    """Over the blocks' numbers."""
    if count > 1:
        return jax.lax.scan(work, carry, jnp.arange(count))
    carry, found = work(carry, 0)
    return carry, jax.tree.map(lambda x: x[None], found)


def each(work: Callable[..., Any], *matrices: jax.Array) -> Any:
    """`work` on each block of the matrices, stacked."""
    parts = [split(matrix) for matrix in matrices]
    return scan(lambda _, n: (None, work(*(x[:, n] for x in parts))), None, parts[0].shape[1])[1]
