"""The token cache: each source is tokenised once into an immutable, memory-mapped shard.

A shard is a folder. For each column it has `N.tokens`, all records end to end, and `N.offsets`,
int64, where each record starts. `keys` holds two uint64 hashes for each record, by which text is
held out. `sample.json` has a little of the raw text, and `manifest.json` the format version, the
token type, counts and a digest. For an objective that needs tags, they are a second column.
"""

import contextlib
import functools
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import xxhash

from t2t import files, storage
from t2t.batch import EOS_ID, UNK_ID
from t2t.console import progress
from t2t.data.sources import Documents, Record, Source
from t2t.data.tasks import TextTask
from t2t.errors import UserError
from t2t.vocabulary import Vocabulary

# Part of every shard's name, so a change to the layout or to the readers needs only a new number.
CACHE_FORMAT_VERSION = 1
_CHUNK_CHARACTERS = 2**21
_ABANDONED_SECONDS = 2 * 86400
_MANIFEST = "manifest.json"


class Chunk(NamedTuple):
    columns: Sequence[Sequence[Sequence[int] | np.ndarray]]  # [column][record][token]
    keys: Sequence[tuple[int, int]]
    texts: Sequence[Record] = ()


# A mapping holds a file descriptor, and a corpus may have more shards than a process has of those.
@functools.lru_cache(maxsize=192)
def _mapped(path: str, dtype: str) -> np.ndarray:
    if os.path.getsize(path) == 0:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


class Shard:
    def __init__(self, folder: Path) -> None:
        manifest = files.read_json(folder / _MANIFEST, format_version=CACHE_FORMAT_VERSION)
        self._folder = str(folder)
        self._token_files = [f"{folder}/{column}.tokens" for column in range(2)]
        self._dtype: str = manifest["dtype"]
        self.records: int = manifest["records"]
        # For each column: unknown tokens, and records that have any.
        self.unknowns: list[list[int]] = manifest["unknowns"]
        self.digest: str = manifest["digest"]
        self.source: str = manifest["source"]
        self.sizes: dict[str, int] = manifest["sizes"]  # Of its files.

    def tokens(self, column: int = 0) -> np.ndarray:
        return _mapped(self._token_files[column], self._dtype)

    def offsets(self, column: int = 0) -> np.ndarray:  # [records + 1]
        return _mapped(f"{self._folder}/{column}.offsets", "<i8")

    def keys(self) -> np.ndarray:  # [records, 2]
        return _mapped(f"{self._folder}/keys", "<u8").reshape(-1, 2)

    def sample(self) -> list[list[str]]:
        return files.read_json_value(Path(self._folder, "sample.json"))

    def record(self, index: int, column: int) -> np.ndarray:
        offsets = self.offsets(column)
        return self.tokens(column)[offsets[index] : offsets[index + 1]]


class _Sample:
    """The openings of some records, from all through a source, in random order."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._lots = size, np.random.default_rng(0), np.empty(0)
        self.records: list[Sequence[str]] = []

    def add(self, records: Sequence[Record]) -> None:
        lots, both = (
            np.append(self._lots, self._rng.random(len(records))),
            [*self.records, *records],
        )
        drawn = np.argsort(lots)[: self._size]
        self._lots = lots[drawn]
        self.records = [[text[:1000] for text in both[index]] for index in drawn]


@contextlib.contextmanager
def _building(folder: Path) -> Iterator[Path]:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in folder.parent.glob(".building-*"):
        with contextlib.suppress(OSError):
            if time.time() - abandoned.stat().st_mtime > _ABANDONED_SECONDS:
                storage.remove(abandoned)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".building-") as scratch:
        (building := Path(scratch, "shard")).mkdir()
        yield building
        with contextlib.suppress(OSError):  # Another process finished the same shard first.
            building.rename(folder)


def write_shard(
    folder: Path, chunks: Iterable[Chunk], columns: int, vocabulary_size: int, source: str = ""
) -> Shard:
    dtype = "<u2" if vocabulary_size <= 2**16 else "<i4"
    with _building(folder) as building:
        digest, records, ends = xxhash.xxh3_128(), 0, [0] * columns
        unknowns, sample = np.zeros((columns, 2), int), _Sample(1000 if columns == 2 else 100)

        def append(name: str, values: np.ndarray) -> None:
            digest.update(values.tobytes())
            with open(building / name, "ab") as stream:
                stream.write(values.tobytes())

        append("keys", np.empty(0))
        for column in range(columns):
            append(f"{column}.tokens", np.empty(0))
            append(f"{column}.offsets", np.zeros(1, "<i8"))
        for chunk in chunks:
            records += len(chunk.keys)
            append("keys", np.array(chunk.keys, "<u8"))
            sample.add(chunk.texts)
            for column, sequences in enumerate(chunk.columns):
                offsets = ends[column] + np.cumsum(list(map(len, sequences)), dtype="<i8")
                append(f"{column}.offsets", offsets)
                tokens = np.fromiter(itertools.chain(*sequences), dtype)
                places = ends[column] + np.flatnonzero(tokens == UNK_ID)
                unknowns[column] += len(places), len(set(np.searchsorted(offsets, places, "right")))
                ends[column] = offsets[-1]
                append(f"{column}.tokens", tokens)
        files.write_json(building / "sample.json", sample.records)
        manifest = {
            "source": source,
            "sizes": {path.name: path.stat().st_size for path in building.iterdir()},
            "records": records,
            "unknowns": unknowns.tolist(),
            "dtype": dtype,
            "digest": digest.hexdigest(),
        }
        files.write_json(building / _MANIFEST, {"format_version": CACHE_FORMAT_VERSION, **manifest})
    return Shard(folder)


def in_text_chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Enough text at a time for SentencePiece to use every core, in bounded memory."""
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        characters += 16 + sum(map(len, record))
        if characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def text_key(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.strip().encode())


def tokenise(task: TextTask, records: Sequence[Record], vocabulary: Vocabulary) -> Chunk:
    columns = [vocabulary.encode_all([task.prefix + record[0] for record in records])]
    if task.objective is None:
        columns.append(vocabulary.encode_all([record[1] for record in records]))
        for ids in itertools.chain(*columns):
            ids.append(EOS_ID)
    elif tagging := task.objective.tagging:
        notes = [(text, orjson.loads(rest[0])) if rest else None for text, *rest in records]
        both = zip(columns[0], notes, strict=True)
        columns.append([tagging(ids, vocabulary, task.language, own).tolist() for ids, own in both])
    # A translation's target is a sentence that another task may have as its input. Other targets,
    # such as labels, do not identify an example.
    other = -1 if task.direction else 0
    return Chunk(
        columns, [(text_key(record[0]), text_key(record[other])) for record in records], records
    )


class SharedCache(NamedTuple):
    """A folder that all hosts can reach. Each builds some shards, and copies the rest from it."""

    folder: Path
    host: int
    hosts: int
    together: Callable[[Callable[[], object]], object]  # Does work, and waits for all hosts.


def _whole_shard(folder: Path) -> Shard | None:
    """A power cut may have left a shard's files short. It is then built again."""
    if not folder.exists():
        return None
    with contextlib.suppress(UserError, OSError, KeyError):
        shard = Shard(folder)
        if all((folder / name).stat().st_size == size for name, size in shard.sizes.items()):
            return shard
    storage.remove(folder)
    _mapped.cache_clear()
    return None


def _copy_shard(source: Path, target: Path) -> None:
    for name in [*Shard(source).sizes, _MANIFEST]:  # The manifest last, as the sign of a whole one.
        storage.copy(source / name, target / name)


def _shard(task: TextTask, source: Source, vocabulary: Vocabulary, shared: Path | None) -> Shard:
    tagging = task.objective and task.objective.tagging
    columns = 1 if task.objective and not tagging else 2
    preprocessing: tuple = task.prefix, columns, bool(task.direction)
    if tagging:
        preprocessing += tagging, type(tagging.tagger).__module__, task.language
    identity = repr(
        (CACHE_FORMAT_VERSION, source.fingerprint(), preprocessing, vocabulary.fingerprint)
    )
    folder = files.cache_folder() / "tokens" / xxhash.xxh3_128_hexdigest(identity.encode())
    is_shared = shared and storage.exists_now(shared / folder.name / _MANIFEST)
    if shared and is_shared and not _whole_shard(folder):
        with _building(folder) as building:
            _copy_shard(shared / folder.name, building)
    if not (shard := _whole_shard(folder)):
        read: Iterable[Record] = source
        if tagging and tagging.tagger and isinstance(source, Documents):
            read = source.read(entities=True)
        elif tagging:
            read = (record[:1] for record in source)
        records = progress(read, desc=f"Tokenising {task.name}", unit=" texts")
        chunks = (tokenise(task, chunk, vocabulary) for chunk in in_text_chunks(records))
        shard = write_shard(folder, chunks, columns, vocabulary.size, str(source))
    if shared and not is_shared:
        _copy_shard(folder, shared / folder.name)
    return shard


def cached_shards(
    sources: Sequence[tuple[TextTask, Source]], vocabulary: Vocabulary, shared: SharedCache | None
) -> list[Shard]:
    def get(wanted: Sequence[tuple[TextTask, Source]]) -> list[Shard]:
        return [_shard(*own, vocabulary, shared.folder if shared else None) for own in wanted]

    if shared and shared.hosts > 1:
        shared.together(lambda: get(sources[shared.host :: shared.hosts]))
    return get(sources)
