"""Rounds lengths and row counts up to few shapes, since each shape is compiled."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

_SHORTEST_BUCKET = 32


def bucket(length: int, per_doubling: int = 1) -> int:
    """What `length` is padded to: with 1 step for each doubling, a power of two."""
    whole = max(_SHORTEST_BUCKET, 1 << (length - 1).bit_length())
    step = max(whole // 2 // per_doubling, 8) if per_doubling > 1 else whole
    return -(-length // step) * step


def fewer_rows(rows: int, items: int) -> int:
    """`rows`, quartered as often as `items` still fit."""
    while rows // 4 >= items:
        rows //= 4
    return rows


def batches(
    lengths: Mapping[int, tuple[int, ...]], most_rows: Callable[..., int]
) -> Iterator[tuple[list[int], int, tuple[int, ...]]]:
    """For items with these lengths: each batch's items, its rows, and its padded lengths."""
    groups = collections.defaultdict(list)
    for item in sorted(lengths, key=lengths.__getitem__):
        groups[tuple(map(bucket, lengths[item]))].append(item)
    for shape, items in groups.items():
        rows = fewer_rows(most_rows(*shape), len(items))
        for start in range(0, len(items), rows):
            yield items[start : start + rows], rows, shape


def padded(sequences: Sequence[Sequence[int]], rows: int, length: int) -> np.ndarray:
    array = np.zeros((rows, length), np.int32)
    for row, sequence in zip(array, sequences, strict=False):
        row[: len(sequence)] = sequence
    return array
