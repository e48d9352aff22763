"""The endless, resumable stream of training batches.

An example is a pure function of its place in the mixture's order, so the stream's whole state is a
few such places and resuming replays nothing. Hosts take that order's blocks in turn.
"""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from t2t.batch import Batch
from t2t.console import log
from t2t.data.order import BLOCK, Draws, Order
from t2t.data.packing import BatchShape, Example, cut_to_fit, fill_batch, pack_in_turn
from t2t.data.pools import Joined, Pool, Windows
from t2t.vocabulary import Vocabulary

# How many batches' worth of examples the packer may choose from.
_LOOKAHEAD = 2

_Place = tuple[int, int]  # A block, and an example's number in it.
_Drawn = tuple[int, Example, int]  # Its task, the example, and the room that it takes.


def _materialise(
    pools: Sequence[Pool], draws: Draws, rng: np.random.Generator, vocabulary: Vocabulary
) -> list[Example]:
    """Objectives run on all the windows of one length at once."""
    found: list[Any] = [pools[task].get(n, epoch) for task, n, epoch in zip(*draws, strict=True)]
    objectives = [pool.objective if isinstance(pool, Windows | Joined) else None for pool in pools]
    kinds = [objectives.index(objective) for objective in objectives]
    alike = collections.defaultdict(list)
    for place, task in enumerate(draws.tasks):
        if objectives[task]:
            alike[kinds[task], len(found[place])].append(place)
    for (kind, _), places in alike.items():
        objective: Any = objectives[kind]
        features = {"tokens": np.array([found[p] for p in places])}
        if objective.tagging:
            owners: list[Any] = [(pools[draws.tasks[p]], draws.examples[p]) for p in places]
            features["tags"] = np.array([pool.get(index, 0, column=1) for pool, index in owners])
        made = objective(features, rng, vocabulary)
        for place, example in zip(
            places, map(Example, made["inputs"], made["targets"]), strict=True
        ):
            found[place] = example
    return found


def examples_at(pool: Pool, places: list[int], vocabulary: Vocabulary) -> list[Example]:
    """With the same noise each time, so that losses can be compared."""
    draws = Draws([0] * len(places), places, [0] * len(places))
    return _materialise([pool], draws, np.random.default_rng(0), vocabulary)


def first_examples(pool: Pool, count: int, vocabulary: Vocabulary) -> list[Example]:
    return examples_at(pool, list(range(min(count, len(pool)))), vocabulary)


def validation_batches(pool: Pool, shape: BatchShape, vocabulary: Vocabulary) -> list[Batch]:
    examples = [cut_to_fit(own, shape) for own in first_examples(pool, len(pool), vocabulary)]
    return [batch for batch, _ in pack_in_turn(examples, shape)]


class Stream:
    def __init__(
        self,
        pools: Mapping[str, Pool],
        shares: Mapping[str, float],
        shape: BatchShape,
        vocabulary: Vocabulary,
        seed: int,
        part: tuple[int, int] = (0, 1),  # Which part of each batch this is, and of how many.
    ) -> None:
        self._shape = dataclasses.replace(shape, rows=shape.rows // part[1])
        self._vocabulary, self._seed, self._part = vocabulary, seed, part
        self._names = sorted(name for name in pools if shares[name] > 0)
        self._pools = [pools[name] for name in self._names]
        self._order = Order(list(map(len, self._pools)), [shares[n] for n in self._names], seed)
        self._block = functools.lru_cache(2)(self._make_block)
        self._next: _Place = part[0], 0
        self._waiting: dict[_Place, _Drawn] = {}
        self.drawn = dict.fromkeys(pools, 0)  # Examples of each task in the batches so far.

    def _make_block(self, number: int) -> list[_Drawn]:
        draws, rng = self._order.block(number), np.random.default_rng([self._seed, number, BLOCK])
        shape = self._shape
        examples = _materialise(self._pools, draws, rng, self._vocabulary)
        sizes = (
            np.array([list(map(len, side)) for side in zip(*examples, strict=True)])
            .reshape(2, -1)
            .T
        )
        for place in np.flatnonzero((sizes > shape.lengths).any(axis=1)):
            examples[place] = cut_to_fit(examples[place], shape)
        rooms = np.where(shape.packed, np.minimum(sizes, shape.lengths), shape.lengths).sum(axis=1)
        return list(zip(draws.tasks, examples, rooms.tolist(), strict=True))

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Batch:
        (block, number), waiting = self._next, self._waiting
        missing = _LOOKAHEAD * self._shape.tokens - sum(own[2] for own in waiting.values())
        drawn = self._block(block)
        while missing > 0:
            if number < len(drawn):
                waiting[block, number] = drawn[number]
                missing -= drawn[number][2]
                number += 1
            else:
                block, number = block + self._part[1], 0
                drawn = self._block(block)
        self._next, places = (block, number), list(waiting)
        batch, used = fill_batch([own[1] for own in waiting.values()], self._shape)
        for index in used:
            self.drawn[self._names[waiting.pop(places[index])[0]]] += 1
        return batch

    def get_state(self) -> dict[str, Any]:
        places = {"next": self._next, "waiting": list(self._waiting)}
        return {"part": self._part, **places, "drawn": dict(self.drawn)}

    def set_state(self, states: Sequence[Mapping[str, Any]]) -> None:
        """From the states of all the hosts that there were."""
        by_part = {tuple(state["part"]): state for state in states}
        self._waiting = {}
        if (count := self._part[1]) == len(by_part):
            own = by_part[self._part]
            self._next, self.drawn = (own["next"][0], own["next"][1]), dict(own["drawn"])
            self._waiting = {(block, n): self._block(block)[n] for block, n in own["waiting"]}
            return
        unused = 1 + max(state["next"][0] for state in states)
        self._next = unused + self._part[0], 0
        totals = {name: sum(own["drawn"][name] for own in by_part.values()) for name in self.drawn}
        self.drawn = totals if self._part[0] == 0 else dict.fromkeys(totals, 0)
        log.warning(
            f"The data was read in {len(by_part)} parts and is now read in {count}, so its order "
            "differs from an unbroken run's. Nothing is repeated. Up to "
            f"{max(unused * BLOCK - sum(totals.values()), 0):,} examples of the run so far were "
            "passed over, and come again in their next epoch."
        )
