"""Hashes of overlapping runs of letters, for finding text that is nearly or partly the same.

Runs are counted in letters and not in words, so they work in scripts without spaces. Letter case,
spacing and punctuation change nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from t2t.corpus.characters import DENSE, SPACED, UNSPACED, letter_table

BANDS, BAND_ROWS = 14, 8  # Pages that share 75% of their runs match about three times in four.
_NEAR_LETTERS, _QUOTE_LETTERS = 24, 48  # About five words, and ten. A third of it in dense scripts.
_ODD = np.random.default_rng(0).integers(2**63, size=BANDS * BAND_ROWS, dtype=np.uint64) * 2 + 1


class _Runs(NamedTuple):
    hashes: np.ndarray  # uint64
    texts: np.ndarray  # The text that each is from, in rising order.


def _scrambled(bits: np.ndarray) -> np.ndarray:
    return (bits ^ (bits >> 29)) * _ODD[0]


def _runs(texts: Sequence[str], length: int) -> _Runs:
    """One from each word's start, if the text goes on long enough."""
    encoded = [text.encode("utf-16-le") + b"\0\0" for text in texts]
    entries = letter_table().take(np.frombuffer(b"".join(encoded), "<u2"))
    places = np.flatnonzero(entries)
    ends = np.searchsorted(places, np.cumsum([len(own) // 2 for own in encoded]))
    found = entries.take(places)
    letters, kinds = found.astype(np.uint8), (found >> 8).astype(np.uint8)
    follows_a_gap = entries.take(places - 1) >> 8 != SPACED
    # Where words cannot be seen, a quarter of the letters stand for their starts.
    starts = np.flatnonzero(
        np.where(kinds == UNSPACED, letters & 3 == 0, follows_a_gap | (kinds == DENSE))
    )
    lengths = np.where(kinds.take(starts) == DENSE, length // 3, length)
    owners = np.searchsorted(ends, starts, side="right")
    fits = starts + lengths <= ends[owners]
    starts, lengths, owners = starts[fits], lengths[fits], owners[fits]

    padded = np.append(letters, np.zeros(length + 8, np.uint8))
    eight_from = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes = np.zeros(len(starts), np.uint64)
    for offset in range(0, length, 8):
        hashes = _scrambled(hashes + eight_from[starts + offset] * (offset < lengths))
    return _Runs(hashes, owners)


def minhash_bands(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The texts long enough to have any, and their keys: [texts, BANDS]."""
    hashes, owners = _runs(texts, _NEAR_LETTERS)
    present, firsts = np.unique(owners, return_index=True)
    bits = (hashes >> 32).astype(np.uint32)
    keys = np.tile(np.arange(BANDS, dtype=np.uint64)[:, None], len(present))
    permuted = np.empty_like(bits)
    for number, factor in enumerate(_ODD.astype(np.uint32) if len(bits) else ()):
        least = np.minimum.reduceat(np.multiply(bits, factor, out=permuted), firsts)
        keys[number % BANDS] = _scrambled(_scrambled(keys[number % BANDS]) + least)
    return present, keys.T


def quote_hashes(texts: Sequence[str]) -> tuple[np.ndarray, int]:
    """For `quoting`, and how many of the texts are too short to be recognised."""
    hashes, owners = _runs(texts, _QUOTE_LETTERS)
    return np.unique(hashes), len(texts) - len(np.unique(owners))


def quoting(texts: Sequence[str], quotes: np.ndarray) -> set[int]:
    """Which texts share a run with the sorted `quotes`."""
    hashes, owners = _runs(texts, _QUOTE_LETTERS)
    order = np.argsort(hashes)  # Looking them up in order is much kinder to the cache.
    nearest = quotes.take(np.searchsorted(quotes, hashes[order]), mode="clip")
    return set(owners[order][nearest == hashes[order]].tolist())
