"""The keys by which copies are found, and the choice of the copy that stays."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from t2t.corpus import published, shingles
from t2t.corpus.cleaning import Document

# Of equal keys, the one with the least rank stays, and of equal ranks the first in the input.
# `item` is 0 for a whole page, or else twice a line's number, or twice a span's and one more.
KEY = np.dtype(
    [("key", "<u8"), ("rank", "<u8"), ("piece", "<u4"), ("page", "<u4"), ("item", "<u4")]
)
# Each round sees only the pages that those before it kept, so no page loses to one that is gone.
ROUNDS = {"url": ("url",), "near": ("near",), "text": ("line", "span")}

_SPAN = 3
_LEAST_SPAN_BYTES = 100  # Less is a run of abbreviations, or of words like "Yes."
_SENTENCE_END = re.compile(r"""(\n|[.!?]["')”’»]*(?: +|\n)|[。！？।॥؟۔።။។][”」』）]*(?:\n| *))""")
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _sentences(line: str) -> list[str]:
    """Each with its end and the space after it."""
    parts = _SENTENCE_END.split(f"{line}\n")
    return list(map(str.__add__, parts[::2], parts[1::2]))


def _records(keys: object, pages: object, items: object = 0, ranks: object = 0) -> np.ndarray:
    hashes = np.asarray(keys, np.uint64)
    records = np.zeros(len(hashes), KEY)
    records["key"], records["page"], records["item"], records["rank"] = hashes, pages, items, ranks
    return records


def _numbered(groups: Sequence[Sequence[bytes]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each member's hash, its group, and its number in that group."""
    sizes = np.array(list(map(len, groups)), int)
    hashes = np.fromiter(map(xxh3_64_intdigest, itertools.chain(*groups)), np.uint64, sizes.sum())
    owners = np.repeat(np.arange(len(groups)), sizes)
    return hashes, owners, np.arange(len(hashes)) - (np.cumsum(sizes) - sizes)[owners]


def _url_keys(documents: Sequence[Document]) -> np.ndarray:
    def age(date: str) -> int:
        return 10**14 - int(re.sub("[^0-9]", "", date)[:14].ljust(14, "0"))

    pages = [page for page, document in enumerate(documents) if document.url]
    keys = [xxh3_64_intdigest(published.url_key(documents[page].url).encode()) for page in pages]
    return _records(keys, pages, ranks=[age(documents[page].date) for page in pages])


def _near_keys(texts: Sequence[str]) -> np.ndarray:
    pages, bands = shingles.minhash_bands(texts)
    return _records(bands.ravel(), np.repeat(pages, bands.shape[1]))


def _line_keys(lowered: Sequence[str]) -> np.ndarray:
    groups = [
        list(map(bytes.strip, text.encode().split(b"\n"))) if text else [] for text in lowered
    ]
    hashes, pages, numbers = _numbered(groups)
    return _records(hashes, pages, 2 * numbers)


def _span_keys(lowered: Sequence[str]) -> np.ndarray:
    groups = [list(map(str.encode, _SENTENCE_END.split(f"{text}\n")[:-1:2])) for text in lowered]
    hashes, pages, numbers = _numbered(groups)
    sizes = np.fromiter(map(len, itertools.chain(*groups)), int, len(hashes))
    count = max(len(hashes) - _SPAN + 1, 0)
    keys, size = np.zeros(count, np.uint64), np.zeros(count, int)
    for offset in range(_SPAN):
        keys = keys * _ODD + hashes[offset : offset + count]
        size += sizes[offset : offset + count]
    whole = np.flatnonzero((pages[:count] == pages[_SPAN - 1 :]) & (size >= _LEAST_SPAN_BYTES))
    return _records(keys[whole], pages[whole], 2 * numbers[whole] + 1)


def keys_of(
    documents: Sequence[Document], kinds: Collection[str], *, as_published: bool
) -> dict[str, np.ndarray]:
    """By round."""
    texts = [document.text for document in documents]
    found = {name: np.empty(0, KEY) for name in ROUNDS}
    if "url" in kinds:
        found["url"] = _url_keys(documents)
    if "near" in kinds:
        found["near"] = _near_keys(texts)
    if makers := [
        own for kind, own in (("line", _line_keys), ("span", _span_keys)) if kind in kinds
    ]:
        lowered = list(map(str.lower, texts))
        found["text"] = np.concatenate([make(lowered) for make in makers])
    if as_published:
        ranks = np.array([published.md5(document.url) >> 64 for document in documents], np.uint64)
        found["text"]["rank"] = ranks[found["text"]["page"]]
    return found


def losers(records: np.ndarray) -> np.ndarray:
    """Of records in input order, all but the best for each key."""
    keys = np.sort(records["key"])
    repeated = np.unique(keys[1:][keys[1:] == keys[:-1]])
    rivals = records[np.isin(records["key"], repeated)]
    rivals = rivals[np.lexsort((rivals["rank"], rivals["key"]))]
    return rivals[1:][rivals["key"][1:] == rivals["key"][:-1]]


def without(text: str, items: Sequence[int]) -> tuple[str, dict[str, list[str]]]:
    """The text without the lines and spans that lost, and what was taken, by reason."""
    lost_lines = {item // 2 for item in items if not item % 2}
    lost_sentences = {item // 2 + offset for item in items if item % 2 for offset in range(_SPAN)}
    removed: dict[str, list[str]] = {}
    kept, first = [], 0
    for number, line in enumerate(text.split("\n")):
        sentences = _sentences(line) if lost_sentences else [line]
        lost = lost_sentences.intersection(range(first, first + len(sentences)))
        if number in lost_lines:
            removed.setdefault("duplicate_line", []).append(line)
        elif lost and (taken := "".join(sentences[n - first] for n in sorted(lost))):
            removed.setdefault("duplicate_span", []).append(taken)
            kept.append("".join(s for n, s in enumerate(sentences, first) if n not in lost).strip())
        else:
            kept.append(line)
        first += len(sentences)
    return "\n".join(filter(None, kept)), removed
