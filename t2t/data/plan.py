"""Fits the batch shape and the mixture to the data, and says what a run will draw."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from t2t.console import log, table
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

    def stream(self, shares: Mapping[str, float], shape: BatchShape, seed: int) -> Stream:
        pools = {task.name: task.train for task in self.tasks}
        return Stream(pools, shares, shape, self.vocabulary, seed)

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

    def examples_per_batch(self, shape: BatchShape) -> float:
        stream, batches = self.stream(self.shares(), shape, seed=0), 8
        for _ in range(batches):
            next(stream)
        return sum(stream.drawn.values()) / batches

    def describe(self, shares: Mapping[str, float], budget: float, shape: BatchShape) -> None:
        rows, cut = [], 0
        for task in self.tasks:
            share = shares[task.name]
            too_long = (task.input_lengths > shape.input_length) | (
                task.target_lengths > shape.target_length
            )
            own_cut = (
                len(task.train) * too_long.any()
                if isinstance(task.train, Windows)
                else too_long.sum()
            )
            cut += int(own_cut)
            epochs = share * budget / task.size if task.size else 0
            counts = len(task.train), task.withheld, len(task.validation), own_cut
            rows.append((task.name, *(f"{n:,}" for n in counts), f"{share:.2%}", f"{epochs:.2f}"))
        log.info(
            table(("task", "examples", "held out", "validation", "cut", "share", "epochs"), rows)
        )
        if cut:
            log.warning(
                f"{cut:,} examples are cut to {shape.input_length} input and {shape.target_length} "
                "target tokens. Raise Training.max_length, or the lengths if you set them."
            )
        for task in self.tasks:
            if task.shards and not task.size:
                log.warning(f"{task.name} has no text to train on.")
            elif task.size and task.target_lengths.max() <= 1:
                log.warning(f"Every target of {task.name} is empty.")
            if unknowns := sum(shard.unknowns for shard in task.shards):
                log.warning(
                    f"The vocabulary lacks characters of {task.name}: {unknowns:,} runs of them "
                    "become the unknown token, which the model can neither read nor write."
                )
        if (epochs := budget / self.size) > 1.05 * (self.mixing.max_epochs or math.inf):
            log.warning(
                f"This run is {epochs:.1f} passes over its data, above Mixing.max_epochs "
                f"({self.mixing.max_epochs:g}), so tasks are drawn in proportion to their sizes."
            )
