"""Fits the batch shape and the mixture to the data."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from t2t.data.mixing import Mixing
from t2t.data.packing import BatchShape
from t2t.data.pools import Windows
from t2t.data.prepare import PreparedTask
from t2t.data.stream import Stream
from t2t.data.tasks import TaskGroup
from t2t.errors import require
from t2t.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Blend:
    """All the data of a run."""

    groups: Sequence[TaskGroup]
    tasks: Sequence[PreparedTask]
    vocabulary: Vocabulary
    mixing: Mixing

    @property
    def size(self) -> float:
        return sum(task.size for task in self.tasks)

    def shares(self, budget: float = 0) -> dict[str, float]:
        """Each task's share of the examples, if `budget` are drawn. 0 leaves epochs uncapped."""
        sizes = {task.name: task.size for task in self.tasks}
        totals = [sum(sizes[task.name] for task in group.tasks) for group in self.groups]
        shares: dict[str, float] = {}
        unlabelled = [all(getattr(t, "objective", None) for t in g.tasks) for g in self.groups]
        by_group = self.mixing.shares_beside_a_corpus(totals, unlabelled, budget)
        for group, share in zip(self.groups, by_group, strict=True):
            stated = group.rates(sizes)
            rates = {task.name: stated[task.name] * bool(sizes[task.name]) for task in group.tasks}
            require(sum(rates.values()) or not share, f"All rates of {list(rates)} are zero.")
            scale = float(share) / (sum(rates.values()) or 1)
            shares |= {name: scale * rate for name, rate in rates.items()}
        return shares

    def stream(
        self,
        shares: Mapping[str, float],
        shape: BatchShape,
        seed: int,
        part: tuple[int, int] = (0, 1),
    ) -> Stream:
        pools = {task.name: task.train for task in self.tasks}
        return Stream(pools, shares, shape, self.vocabulary, seed, part)

    def row_lengths(self, limit: int, *, packed: bool) -> tuple[int, int]:
        """Long enough for every example up to `limit`, and such that both sides fill together."""
        shares = self.shares()
        live = [task for task in self.tasks if shares[task.name]]
        sides = [[t.input_lengths for t in live], [t.target_lengths for t in live]]
        longest = np.array([max(lengths.max() for lengths in side) for side in sides])
        if all(isinstance(task.train, Windows) for task in live):
            return int(longest[0]), int(longest[1])
        wanted = np.minimum(longest, limit)
        if packed:
            weights = [shares[task.name] for task in live]
            means = np.array([np.dot(weights, [own.mean() for own in side]) for side in sides])
            # A row needs room for a few examples to be filled well.
            per_row = max((wanted / means).max(), min(3, 128 / means.max()))
            wanted = np.maximum(wanted, np.minimum(per_row * means, max(128, wanted.max())))
        inputs, targets = (min(8 * math.ceil(length / 8), limit) for length in wanted)
        return inputs, targets

    def examples_per_batch(self, shape: BatchShape, budget: float = 0) -> float:
        # Enough examples that the count is within about 1%.
        stream, batches = self.stream(self.shares(budget), shape, seed=0), 0
        while batches < 4 or sum(stream.drawn.values()) < 2000:
            next(stream)
            batches += 1
        return sum(stream.drawn.values()) / batches

    def examples_in(self, steps: int, shape: BatchShape) -> float:
        """Caps on epochs move the shares, and tasks differ in how many examples fill a batch."""
        budget = steps * self.examples_per_batch(shape)
        for _ in range(0 if self.shares(budget) == self.shares() else 12):
            before, budget = budget, steps * self.examples_per_batch(shape, budget)
            if abs(budget - before) < before / 200:
                break
        return budget
