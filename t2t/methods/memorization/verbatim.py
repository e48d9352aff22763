"""Finds the stretches of some samples that stand word for word in a corpus of any size."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence

import ahocorasick_rs
import numpy as np

from t2t.data.cache import in_text_chunks

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FILTER_BITS = 26

Documents = Callable[[], Iterable[str]]


def _plain(text: str) -> bytes:
    """Vocabularies differ in the white space that they keep."""
    return " ".join(text.split()).encode()


def _blocks(documents: Documents) -> Iterator[bytes]:
    for chunk in in_text_chunks((text,) for text in documents()):
        yield b"\n".join(_plain(text) for [text] in chunk)


def _hashes(text: bytes, size: int) -> np.ndarray:
    """Of each stretch of `size` bytes, which is at least 8."""
    count = max(len(text) - size + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for offset in [*range(0, size - 8, 8), size - 8] if count else ():
        hashes = (hashes ^ np.ndarray((count,), "<u8", text, offset, (1,))) * _ODD
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _surroundings(
    wanted: np.ndarray, documents: Documents, size: int, reach: int
) -> dict[int, tuple[bytes, bytes]]:
    """For each hash that the corpus has: the text before its first place, and from there on."""
    shift, may_be = np.uint64(64 - _FILTER_BITS), np.zeros(2**_FILTER_BITS, bool)
    may_be[wanted >> shift] = True
    found: dict[int, tuple[bytes, bytes]] = {}
    for block in _blocks(documents):
        hashes = _hashes(block, size)
        places = np.flatnonzero(may_be[hashes >> shift])
        new, _, first = np.intersect1d(wanted, hashes[places], return_indices=True)
        wanted = np.setdiff1d(wanted, new)
        for key, at in zip(new.tolist(), places[first].tolist(), strict=True):
            found[key] = block[max(at - reach, 0) : at], block[at : at + reach]
    return found


def _shared_start(first: bytes, second: bytes) -> int:
    size = min(len(first), len(second))
    return next((at for at in range(size) if first[at] != second[at]), size)


def verbatim(samples: Sequence[str], documents: Documents, size: int) -> list[list[str]]:
    """For each sample, its longest stretches of at least `size` bytes that a document has too."""
    texts = list(map(_plain, samples))
    hashes = [_hashes(text, size) for text in texts]
    around = _surroundings(np.concatenate(hashes), documents, size, max(map(len, texts)))

    def stretches(text: bytes, keys: np.ndarray) -> Iterator[str]:
        spans, end = list[tuple[int, int]](), 0
        for at, key in enumerate(keys.tolist()):
            if at + size > end and key in around:
                before, after = around[key]
                if (ahead := _shared_start(text[at:], after)) >= size:
                    start, end = at - _shared_start(text[:at][::-1], before[::-1]), at + ahead
                    spans = [own for own in spans if own[0] < start] + [(start, end)]
        return (text[start:end].decode(errors="ignore").strip() for start, end in spans)

    return [list(filter(None, stretches(*own))) for own in zip(texts, hashes, strict=True)]


def copies(texts: Sequence[str], documents: Documents) -> list[int]:
    """How often the corpus has each."""
    searcher = ahocorasick_rs.BytesAhoCorasick([text.encode() for text in texts])
    found = collections.Counter[int]()
    for block in _blocks(documents) if texts else ():
        found.update(own[0] for own in searcher.find_matches_as_indexes(block, overlapping=True))
    return [found[number] for number in range(len(texts))]
