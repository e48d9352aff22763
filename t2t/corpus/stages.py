"""The stages of cleaning. Each is a function of one parcel, piece or partition.

A stage reads and writes only files, and gives the same bytes whenever and wherever it runs.
"""

import collections
import dataclasses
import itertools
import marshal
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson
from zlib_ng import gzip_ng

from t2t import storage
from t2t.corpus import dedup, shingles
from t2t.corpus.bad_words import WordLists
from t2t.corpus.buckets import read_bucket, write_buckets
from t2t.corpus.cleaning import Cleaner, Document
from t2t.corpus.inputs import Input
from t2t.corpus.pages import Page, Raw, Unread
from t2t.corpus.readers import parse, read_records
from t2t.corpus.settings import Rules

# In characters. A piece is what a task holds in memory, and a batch what fits the CPU's cache.
PIECE, _BATCH = 2**23, 2**18
_LOST_PAGE = {"url": "duplicate_url", "near": "near_duplicate"}
_RECORDS: tuple[Any, ...] = Page, Raw, Unread
_Text = TypeVar("_Text", bound=tuple)

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Job:
    """What every stage of one job is told."""

    rules: Rules
    languages: Sequence[str]
    bad_words: WordLists
    quotes: Path | None  # Sorted hashes of evaluation text.

    def cleaner(self) -> Cleaner:
        return Cleaner(self.rules, self.languages, self.bad_words)


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """Where the rounds of dedup keep their files."""

    folder: Path
    pieces: int
    partitions: dict[str, int]  # By round, in order.

    def keys(self, round: str, piece: int) -> Path:
        return self.folder / f"{round}.keys.{piece}"

    def losers(self, round: str, partition: int) -> Path:
        return self.folder / f"{round}.losers.{partition}"

    def lost(self, round: str, piece: int) -> np.ndarray:
        paths = (self.losers(round, partition) for partition in range(self.partitions[round]))
        return read_bucket(paths, piece, dedup.KEY)


def _sized(items: Iterable[_Text], characters: int) -> Iterator[list[_Text]]:
    """Runs of items that start with their text, or for a raw record with its kind and then that."""
    run, size = [], 0
    for item in items:
        run.append(item)
        if (size := size + len(item[isinstance(item, Raw)]) + 200) >= characters:
            yield run
            run, size = [], 0
    if run:
        yield run


def _save(path: Path, rows: Iterable[tuple]) -> None:
    with storage.writing_whole(path) as stream:
        stream.writelines(orjson.dumps(tuple(row)) + b"\n" for row in rows)


def _load(path: Path) -> Iterator[list]:
    with path.open("rb") as stream:
        yield from map(orjson.loads, stream)


def split(stem: Path, source: Input) -> Result:
    """Cuts one large file into parts that can be parsed and filtered side by side."""
    parts = 0
    for parts, records in enumerate(_sized(read_records(source.path), PIECE), 1):
        plain = [(_RECORDS.index(type(record)), *record) for record in records]
        storage.write_whole(storage.beside(stem, parts), marshal.dumps(plain))
    return {"parts": parts}


def _pages(source: Input, part: Path | None, cleaner: Cleaner, job: Job) -> Iterator[Document]:
    records = read_records(source.path)
    if part:
        records = (_RECORDS[kind](*fields) for kind, *fields in marshal.loads(part.read_bytes()))
    label = source.named_language() if job.rules.trust_labels else ""
    for record in records:
        if isinstance(page := parse(record, source.path.name), Unread):
            cleaner.tally.add_unread(page)
        else:
            yield cleaner.filter(
                page if page.label else page._replace(label=label), source.language
            )


def _untainted(filtered: Iterable[Document], cleaner: Cleaner, job: Job) -> Iterator[Document]:
    quotes = np.frombuffer(job.quotes.read_bytes(), "<u8") if job.quotes else None
    for batch in _sized((own for own in filtered if own.text or own.url), _BATCH):
        tainted = () if quotes is None else shingles.quoting([own.text for own in batch], quotes)
        for number, document in enumerate(batch):
            if number in tainted:
                cleaner.drop(document, "evaluation_text")
            else:
                yield document


def filter_pages(stem: Path, job: Job, inputs: Sequence[Input], part: Path | None) -> Result:
    """Applies the rules, and writes what passes as pieces, each with its keys for dedup."""
    cleaner, rules, pieces = job.cleaner(), job.rules, []  # type: ignore[var-annotated]
    filtered = (page for source in inputs for page in _pages(source, part, cleaner, job))
    for documents in _sized(_untainted(filtered, cleaner, job), PIECE):
        piece, first = storage.beside(stem, len(pieces)), 0
        keys = collections.defaultdict(list)
        for batch in _sized(documents, _BATCH):
            found = dedup.keys_of(batch, rules.dedup or (), as_published=rules.as_published)
            for round, records in found.items():
                records["page"] += first
                keys[round].append(records.tobytes())
            first += len(batch)
        _save(piece, documents)
        for round, own in keys.items():
            storage.write_whole(storage.beside(piece, round), b"".join(own))
        pieces.append({round: sum(map(len, own)) for round, own in keys.items()})
    return {"pieces": pieces, "tally": cleaner.tally.as_json()}


def scatter(stem: Path, shuffle: Shuffle, round: str, number: int, piece: Path) -> Result:
    """Deals the keys of a piece's remaining pages into partitions."""
    records = np.frombuffer(storage.beside(piece, round).read_bytes(), dedup.KEY).copy()
    records["piece"] = number
    for earlier in itertools.takewhile(round.__ne__, shuffle.partitions):
        records = records[~np.isin(records["page"], shuffle.lost(earlier, number)["page"])]
    count = shuffle.partitions[round]
    write_buckets(shuffle.keys(round, number), records, (records["key"] >> 20) % count, count)
    return {}


def resolve(stem: Path, shuffle: Shuffle, round: str, partition: int) -> Result:
    """Finds a partition's repeated keys, and tells each piece which of its own lost."""
    paths = (shuffle.keys(round, piece) for piece in range(shuffle.pieces))
    lost = dedup.losers(read_bucket(paths, partition, dedup.KEY))
    write_buckets(shuffle.losers(round, partition), lost, lost["piece"], shuffle.pieces)
    return {}


def finish(stem: Path, job: Job, shuffle: Shuffle, number: int, piece: Path) -> Result:
    """Takes out what lost, and compresses the rest, one language after another."""
    lost_pages: dict[int, str] = {}
    lost_items = collections.defaultdict(list)
    for round in shuffle.partitions:
        lost = shuffle.lost(round, number)
        if round in _LOST_PAGE:
            lost_pages |= dict.fromkeys(lost["page"].tolist(), _LOST_PAGE[round])
        else:
            for page, item in zip(lost["page"].tolist(), lost["item"].tolist(), strict=True):
                lost_items[page].append(item)
    cleaner, lines = job.cleaner(), collections.defaultdict(list)
    for page, document in enumerate(itertools.starmap(Document, _load(piece))):
        if not document.text:
            continue
        if page in lost_pages:
            cleaner.drop(document, lost_pages[page])
            continue
        items = lost_items.get(page)
        text, removed = dedup.without(document.text, items) if items else (document.text, {})
        if kept := cleaner.finish(document, text, removed):
            lines[kept.language].append(orjson.dumps({"text": kept.text, "url": kept.url}) + b"\n")
    members = {tag: gzip_ng.compress(b"".join(own), 2, mtime=0) for tag, own in lines.items()}
    storage.write_whole(stem, b"".join(members.values()))
    sizes = {language: len(member) for language, member in members.items()}
    return {"sizes": sizes, "tally": cleaner.tally.as_json()}


def join(stem: Path, shard: Path, parts: Sequence[tuple[Path, int, int]]) -> Result:
    """gzip members end to end are one gzip file."""
    with storage.writing_whole(shard, durable=True) as stream:
        stream.writelines(storage.read_range(*part) for part in parts)
    return {}
