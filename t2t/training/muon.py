"""Muon's orthogonalisation (Jordan et al. 2024), for all the matrices of one shape at once."""

import collections
from typing import Any

import jax
import jax.numpy as jnp

# Each row maps a singular value s to a*s + b*s**3 + c*s**5. Together they bring everything from
# about 0.02 to 1 near 1. Muon's usual five steps would cost a small model a fifth of its time.
POLYNOMIALS = ((4.0848, -6.8946, 2.9270), (3.7418, -5.5913, 2.3037), (2.8366, -3.0525, 1.2012))
_TINY = 1e-20


def _total_square(x: jax.Array) -> jax.Array:
    return jnp.sum(x * x, axis=(1, 2), keepdims=True) + _TINY


def _orthogonalise(x: jax.Array) -> jax.Array:  # [matrices, rows, columns], rows <= columns
    x *= _total_square(x) ** -0.5
    for step, (a, b, c) in enumerate(POLYNOMIALS):
        gram = x @ x.mT
        squared = gram @ gram
        if step == 0:
            # A far tighter bound on the largest singular value than the norm above, for free.
            bound = _total_square(squared) ** 0.125
            x, gram, squared = x / bound, gram / bound**2, squared / bound**4
        x = a * x + (b * gram + c * squared) @ x
    return x * (_total_square(x) / x[0].size) ** -0.5


def orthogonalise(matrices: Any) -> Any:
    """Each matrix of a tree with its singular values made about equal, and an RMS of 1."""
    leaves, structure = jax.tree.flatten(matrices)
    wide = [leaf.T if leaf.shape[0] > leaf.shape[1] else leaf for leaf in leaves]
    alike = collections.defaultdict(list)
    for index, leaf in enumerate(wide):
        alike[leaf.shape].append(index)
    for indices in alike.values():
        done = _orthogonalise(jnp.stack([wide[index] for index in indices]))
        for index, leaf in zip(indices, done, strict=True):
            leaves[index] = leaf if leaf.shape == leaves[index].shape else leaf.T
    return jax.tree.unflatten(structure, leaves)
