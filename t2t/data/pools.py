"""Random access to a task's tokens, less what is held out."""

import atexit
import bisect
import functools
import itertools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from t2t.data.cache import Chunk, Shard, write_shard
from t2t.data.objectives import Objective
from t2t.data.packing import Example
from t2t.files import in_chunks


class Stretch(NamedTuple):
    shard: Shard
    start: int
    end: int


class Windows:
    """One language's documents joined end to end, and cut into windows. The last may be short."""

    def __init__(self, stretches: Sequence[Stretch], length: int, objective: Objective) -> None:
        self.objective = objective
        self.length = length
        self._stretches = [stretch for stretch in stretches if stretch.end > stretch.start]
        self._ends = list(itertools.accumulate(end - start for _, start, end in self._stretches))
        self.tokens = self._ends[-1] if self._ends else 0

    def __len__(self) -> int:
        return math.ceil(self.tokens / self.length)

    def get(self, index: int, epoch: int, column: int = 0) -> np.ndarray:
        """Column 1 is the tags, if the objective has any."""
        position, count = index * self.length, self.length
        at = bisect.bisect_right(self._ends, position)
        shard, _, end = self._stretches[at]
        left = self._ends[at] - position
        if count <= left:
            return shard.tokens(column)[end - left : end - left + count]
        parts = [shard.tokens(column)[end - left : end]]
        while (missing := count - sum(map(len, parts))) and (at := at + 1) < len(self._ends):
            shard, start, end = self._stretches[at]
            parts.append(shard.tokens(column)[start : min(end, start + missing)])
        return np.concatenate(parts)


class Pairs:
    """Some of the records of some shards."""

    def __init__(self, shards: Sequence[Shard], rows: np.ndarray | None = None) -> None:
        self.shards = shards
        self._starts = [0, *itertools.accumulate(shard.records for shard in shards)]
        self._rows = np.arange(self._starts[-1]) if rows is None else rows

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, index: int, epoch: int) -> Example:
        row = int(self._rows[index])
        at = bisect.bisect_right(self._starts, row) - 1
        shard, row = self.shards[at], row - self._starts[at]
        return Example(shard.record(row, 0), shard.record(row, 1))

    def select(self, which: np.ndarray) -> "Pairs":
        return Pairs(self.shards, self._rows[which])

    def keys(self) -> np.ndarray:  # [examples, 2]
        keys = [np.empty((0, 2), np.uint64), *(shard.keys() for shard in self.shards)]
        return np.concatenate(keys)[self._rows]

    def without(self, keys: np.ndarray) -> "Pairs":
        return self.select(np.flatnonzero(~np.isin(self.keys(), keys).any(axis=1)))

    def lengths(self, column: int) -> np.ndarray:
        lengths = (np.diff(shard.offsets(column)) for shard in self.shards)
        return np.concatenate([np.empty(0, int), *lengths])[self._rows]


class Joined:
    """Pairs as texts for an objective: each input, with its end token, and then its target."""

    def __init__(self, pairs: Pairs, objective: Objective) -> None:
        self._pairs, self.objective = pairs, objective

    def __len__(self) -> int:
        return len(self._pairs)

    def get(self, index: int, epoch: int) -> np.ndarray:
        return np.concatenate(self._pairs.get(index, epoch))[:-1]


class Draws:
    """A foreign task's output, drawn again for each epoch because it may be random.

    Its code has no fingerprint, so the draws go to a folder that lasts as long as the process.
    """

    def __init__(self, draw: Callable[[int, int], Iterator[Example]], vocabulary_size: int) -> None:
        self._draw = draw
        self._vocabulary_size = vocabulary_size
        self._scratch = tempfile.mkdtemp(prefix="t2t-draws-")
        atexit.register(shutil.rmtree, self._scratch, ignore_errors=True)
        self._kept: dict[int, Path] = {}

    def pairs(self, seed: int, passes: int = 1) -> Pairs:
        folder = Path(self._scratch, f"{seed}x{passes}")
        if folder.exists():
            return Pairs([Shard(folder)])
        if seed:  # The first draw stays: validation reads it. Of the others, the newest few do.
            self._kept[seed] = folder
            if len(self._kept) > 3:
                shutil.rmtree(self._kept.pop(next(iter(self._kept))))
        chunks = map(self._chunk, in_chunks(self._draw(seed, passes), 4096))
        return Pairs([write_shard(folder, chunks, 2, self._vocabulary_size)])

    @staticmethod
    def _chunk(examples: list[Example]) -> Chunk:
        keys = (xxhash.xxh3_64_intdigest(example.inputs.tobytes()) for example in examples)
        return Chunk(list(zip(*examples, strict=True)), [(key, key) for key in keys])


class Redrawn:
    """Serves `Draws` as epochs of equal size."""

    # Starting a tf.data pipeline is slow, so a small task draws several epochs at once.
    _LEAST_DRAW = 4096

    def __init__(self, draws: Draws, first: Pairs, held_out: np.ndarray) -> None:
        self._first = first
        self._passes = math.ceil(self._LEAST_DRAW / max(len(first), 1))
        self._drawn = functools.lru_cache(2)(
            lambda number: draws.pairs(number + 1, self._passes).without(held_out)
        )

    def __len__(self) -> int:
        return len(self._first)

    def get(self, index: int, epoch: int) -> Example:
        if epoch == 0:
            return self._first.get(index, 0)
        number, within = divmod(epoch - 1, self._passes)
        pairs = self._drawn(number)
        return pairs.get((within * len(self) + index) % len(pairs), 0)


Pool = Windows | Pairs | Joined | Redrawn
