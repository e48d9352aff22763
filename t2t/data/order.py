"""The endless order in which a mixture's examples are drawn.

It is cut into blocks, each a pure function of its number, so any block costs the same to reach.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

BLOCK = 256  # Examples, give or take one for each task.
_ROUNDS = 6


class Draws(NamedTuple):
    tasks: list[int]
    examples: list[int]
    epochs: list[int]


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def shuffled(places: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """What stands at each place of the permutation of `size` things that its key names.

    A Feistel network permutes pairs of digits in a base whose square is just above the size. The
    few results that are too large go through it again.
    """
    bases = np.ceil(np.sqrt(sizes)).astype(np.uint64) + 1
    found, waiting = places.astype(np.uint64), np.arange(len(places))
    while len(waiting):
        base, key = bases[waiting], keys[waiting]
        high, low = np.divmod(found[waiting], base)
        for number in range(_ROUNDS):
            high, low = low, (high + _scrambled(key + low * _ROUNDS + number) % base) % base
        found[waiting] = high * base + low
        waiting = waiting[found[waiting] >= sizes[waiting]]
    return found


class Order:
    def __init__(self, sizes: Sequence[int], shares: Sequence[float], seed: int) -> None:
        self._sizes, self._shares = np.array(sizes, np.uint64), np.divide(shares, sum(shares))
        rng = np.random.default_rng(seed)
        self._keys = rng.integers(2**63, size=len(sizes), dtype=np.uint64)
        self._phases = rng.random(len(sizes))  # So that equal tasks do not come all at once.

    def block(self, number: int) -> Draws:
        """Each task's examples come at even intervals, in a fresh order every epoch."""
        edges = np.array([[number], [number + 1]]) * BLOCK * self._shares + self._phases
        first, end = edges.astype(np.int64)
        tasks = np.repeat(np.arange(len(first)), end - first)
        counts = np.arange(len(tasks)) + (end - np.cumsum(end - first))[tasks]
        in_time = np.argsort(
            (counts + 1 - self._phases[tasks]) / self._shares[tasks], kind="stable"
        )
        tasks, sizes = tasks[in_time], self._sizes[tasks[in_time]]
        epochs, places = np.divmod(counts[in_time].astype(np.uint64), sizes)
        examples = shuffled(places, sizes, _scrambled(self._keys[tasks] + epochs))
        return Draws(tasks.tolist(), examples.tolist(), epochs.tolist())
