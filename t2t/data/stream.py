"""The endless, resumable stream of training batches.

Each task is shuffled and repeated, then all are mixed. An example is a pure function of its place
in that mixture, so the stream's whole state is a few such places and resuming replays nothing.
"""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import grain
import numpy as np

from t2t.batch import Batch
from t2t.data.packing import BatchShape, Example, cut_to_fit, fill_batch, pack_all
from t2t.data.pools import Pool, Windows
from t2t.vocabulary import Vocabulary

# Objectives run on this many places at once, with noise keyed by the block's number.
_BLOCK = 256
# How many batches' worth of examples the packer may choose from.
_LOOKAHEAD = 2
# grain permutes 2**16 numbers or more and skips those out of range, which is slow for a small task.
_LEAST_FOR_GRAINS_SHUFFLE = 2**14

_Draw = tuple[int, int, int]  # Task, example, epoch.


def _materialise(
    pools: Sequence[Pool], draws: Sequence[_Draw], rng: np.random.Generator, vocabulary: Vocabulary
) -> list[Example]:
    found: list[Any] = [pools[task].get(index, epoch) for task, index, epoch in draws]
    alike = collections.defaultdict(list)
    for place, (task, _, _) in enumerate(draws):
        if isinstance(pool := pools[task], Windows):
            alike[pool.objective, len(found[place])].append(place)
    for (objective, _), places in alike.items():
        made = objective({"tokens": np.stack([found[p] for p in places])}, rng, vocabulary)
        for place, inputs, targets in zip(places, made["inputs"], made["targets"], strict=True):
            found[place] = Example(inputs, targets)
    return found


def validation_batches(pool: Pool, shape: BatchShape, vocabulary: Vocabulary) -> list[Batch]:
    """With the same noise each time, so that losses can be compared."""
    draws = [(0, index, 0) for index in range(len(pool))]
    examples = _materialise([pool], draws, np.random.default_rng(0), vocabulary)
    return list(pack_all([cut_to_fit(example, shape) for example in examples], shape))


def _endless(task: int, size: int, seed: int) -> grain.MapDataset:
    # grain shuffles epoch e with seed + e, so neighbouring seeds would share orders.
    own_seed = int(np.random.default_rng([seed, task]).integers(2**32))
    indices = grain.MapDataset.range(size)
    if size >= _LEAST_FOR_GRAINS_SHUFFLE:
        shuffled = indices.shuffle(own_seed).repeat()
        return shuffled.map_with_index(lambda count, index: (task, index, count // size))

    @functools.lru_cache(2)
    def order(epoch: int) -> list[int]:
        return np.random.default_rng([own_seed, epoch]).permutation(size).tolist()

    return indices.repeat().map_with_index(lambda n, i: (task, order(n // size)[i], n // size))


class Stream:
    def __init__(
        self,
        pools: Mapping[str, Pool],
        shares: Mapping[str, float],
        shape: BatchShape,
        vocabulary: Vocabulary,
        seed: int,
    ) -> None:
        self._shape, self._vocabulary, self._seed = shape, vocabulary, seed
        # grain rejects a weight of zero, and rounds the others by up to 1%.
        self._names = sorted(name for name in pools if shares[name] > 0)
        self._pools = [pools[name] for name in self._names]
        self._mixture = grain.MapDataset.mix(
            [_endless(task, len(pool), seed) for task, pool in enumerate(self._pools)],
            [shares[name] for name in self._names],
        )
        self._block = functools.lru_cache(2)(self._make_block)
        self._next = 0
        self._waiting: dict[int, tuple[int, Example]] = {}
        self._waiting_tokens = 0
        self.drawn = dict.fromkeys(pools, 0)  # Examples of each task in the batches so far.

    def _make_block(self, number: int) -> list[tuple[int, Example]]:
        draws: list[Any] = [self._mixture[number * _BLOCK + i] for i in range(_BLOCK)]
        rng = np.random.default_rng([self._seed, number, _BLOCK])
        examples = _materialise(self._pools, draws, rng, self._vocabulary)
        return [(d[0], cut_to_fit(e, self._shape)) for d, e in zip(draws, examples, strict=True)]

    def _room_taken(self, example: Example) -> int:
        shape = self._shape
        if shape.packed:
            return len(example.inputs) + len(example.targets)
        return shape.input_length + shape.target_length

    def _admit(self, place: int) -> None:
        _, example = self._waiting[place] = self._block(place // _BLOCK)[place % _BLOCK]
        self._waiting_tokens += self._room_taken(example)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Batch:
        while self._waiting_tokens < _LOOKAHEAD * self._shape.tokens:
            self._admit(self._next)
            self._next += 1
        places = list(self._waiting)
        batch, used = fill_batch([example for _, example in self._waiting.values()], self._shape)
        for index in used:
            task, example = self._waiting.pop(places[index])
            self._waiting_tokens -= self._room_taken(example)
            self.drawn[self._names[task]] += 1
        return batch

    def get_state(self) -> dict[str, Any]:
        return {"next": self._next, "waiting": list(self._waiting), "drawn": dict(self.drawn)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._next, self.drawn = state["next"], dict(state["drawn"])
        self._waiting, self._waiting_tokens = {}, 0
        for place in state["waiting"]:
            self._admit(place)
