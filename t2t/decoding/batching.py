"""Rounds lengths and row counts up to few shapes, since each shape is compiled."""

from collections.abc import Sequence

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


def padded(sequences: Sequence[Sequence[int]], rows: int, length: int) -> np.ndarray:
    array = np.zeros((rows, length), np.int32)
    for row, sequence in zip(array, sequences, strict=False):
        row[: len(sequence)] = sequence
    return array
