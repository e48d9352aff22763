"""Ways from a first latent to a last. Each gives [count, size], ends included."""

import numpy as np


def line(first: np.ndarray, last: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.linspace(first, last, count)


def motion(first: np.ndarray, last: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Brownian motion, with a variance of 1 for each step. It has no goal."""
    steps = rng.standard_normal((count, *first.shape))
    return first + steps.cumsum(axis=0) - steps[0]


def bridge(first: np.ndarray, last: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Exact: Brownian motion, less the straight line to where it missed `last`.

    At step t of T the mean is on the line between the ends, and the variance is t (T - t) / T.
    """
    free = motion(first, last, count, rng)
    return free - line(np.zeros_like(last), free[-1] - last, count, rng)
