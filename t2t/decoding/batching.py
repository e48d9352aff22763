"""Groups inputs of similar length into batches of few shapes, since each shape is compiled."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

_SHORTEST_BUCKET = 32


def bucket(length: int) -> int:
    """The power of two that `length` is padded to."""
    return max(_SHORTEST_BUCKET, 1 << (length - 1).bit_length())


def batches(
    lengths: Mapping[int, tuple[int, ...]], most_rows: Callable[..., int]
) -> Iterator[tuple[list[int], int, tuple[int, ...]]]:
    """For items with these lengths: each batch's items, its rows, and its padded lengths."""
    groups = collections.defaultdict(list)
    for item in sorted(lengths, key=lengths.__getitem__):
        groups[tuple(map(bucket, lengths[item]))].append(item)
    for shape, items in groups.items():
        rows = most_rows(*shape)
        while rows // 4 >= len(items):
            rows //= 4
        for start in range(0, len(items), rows):
            yield items[start : start + rows], rows, shape


def padded(sequences: Sequence[Sequence[int]], rows: int, length: int) -> np.ndarray:
    array = np.zeros((rows, length), np.int32)
    for row, sequence in zip(array, sequences, strict=False):
        row[: len(sequence)] = sequence
    return array
