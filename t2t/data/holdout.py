"""Chooses validation data where the user gave none.

The choice follows a hash of the text, so it is the same on every run, and text that is held out
of one task is held out of all.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from t2t.data.cache import Shard, text_key
from t2t.data.pools import Pairs, Stretch

# A floor and a cap for each task. Between them 1% is held out, and never more than a tenth.
EXAMPLES = (50, 1000)
TOKENS = (4096, 32768)
_T = TypeVar("_T")


def _quota(available: int, bounds: tuple[int, int]) -> int:
    floor, cap = bounds
    return min(max(available // 100, floor), cap, available // 10)


def split_by_hash(
    items: Sequence[_T],
    text: Callable[[_T], str],
    shares: Mapping[str, float],
    most: int,
    rest: str,
) -> dict[str, list[_T]]:
    """Shuffled, with each split's share up to `most` distinct texts. Copies stay together."""
    keys = np.array([text_key(text(item)) for item in items], np.uint64)
    distinct, ranks = np.unique(keys, return_inverse=True)
    ends = np.cumsum([min(int(np.ceil(own * len(distinct))), most) for own in shares.values()])
    names = [*shares, rest]
    found: dict[str, list[_T]] = {name: [] for name in names}
    for place in np.random.default_rng(0).permutation(len(items)).tolist():
        found[names[ends.searchsorted(ranks[place], "right")]].append(items[place])
    return found


def choose_pairs(pairs: Pairs) -> Pairs:
    keys = pairs.keys()
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    # Holding out a sentence as common as "Yes." would take all its examples from training.
    rare = counts[inverse].reshape(keys.shape).max(axis=1) <= max(4, len(pairs) // 500)
    candidates = np.flatnonzero(rare)
    # The smaller key, so that a direction and its reverse choose the same pairs.
    order = np.argsort(keys[candidates].min(axis=1), kind="stable")
    return pairs.select(candidates[order[: _quota(len(pairs), EXAMPLES)]])


def choose_documents(shards: Sequence[Shard]) -> dict[int, Stretch]:
    """Whole documents by key, and then the start of one more to reach the quota."""
    left = _quota(sum(len(shard.tokens()) for shard in shards), TOKENS)
    candidates = []
    for shard in shards:
        keys, offsets = shard.keys()[:, 0], shard.offsets()
        for row in np.argsort(keys)[:left].tolist():
            candidates.append((int(keys[row]), Stretch(shard, *offsets[row : row + 2].tolist())))
        candidates = sorted(candidates, key=lambda candidate: candidate[0])[:left]
    chosen = {}
    for key, (shard, start, end) in candidates:
        if left and key not in chosen:
            chosen[key] = Stretch(shard, start, min(end, start + left))
            left -= chosen[key].end - start
    return chosen


def remaining_stretches(
    shards: Iterable[Shard], held_out: dict[int, Stretch], held_out_sentences: np.ndarray
) -> list[Stretch]:
    """All tokens but those held out, wherever a copy of the document stands."""
    unwanted = np.concatenate([np.array(list(held_out), np.uint64), held_out_sentences])
    stretches = []
    for shard in shards:
        keys, offsets, position = shard.keys()[:, 0], shard.offsets(), 0
        for row in np.flatnonzero(np.isin(keys, unwanted)):
            start, end = offsets[row : row + 2].tolist()
            stretches.append(Stretch(shard, position, start))
            part = held_out.get(int(keys[row]))
            position = end if part is None else min(end, start + part.end - part.start)
        stretches.append(Stretch(shard, position, len(shard.tokens())))
    return stretches
