"""The token cache: each source is tokenised once into an immutable, memory-mapped shard.

A shard is a folder. For each column it has `N.tokens`, all records end to end, and `N.offsets`,
int64, where each record starts. `keys` holds two uint64 hashes for each record, by which text is
held out. `manifest.json` has the format version, the token type, counts and a digest.
"""

import contextlib
import functools
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from t2t import files
from t2t.batch import EOS_ID, UNK_ID
from t2t.console import progress
from t2t.data.sources import Record, Source
from t2t.data.tasks import TextTask
from t2t.vocabulary import Vocabulary

# Part of every shard's name, so a change to the layout or to the readers needs only a new number.
CACHE_FORMAT_VERSION = 1
_CHUNK_CHARACTERS = 2**21


class Chunk(NamedTuple):
    columns: Sequence[Sequence[Sequence[int] | np.ndarray]]  # [column][record][token]
    keys: Sequence[tuple[int, int]]


# A mapping holds a file descriptor, and a corpus may have more shards than a process has of those.
@functools.lru_cache(maxsize=192)
def _mapped(path: str, dtype: str) -> np.ndarray:
    if os.path.getsize(path) == 0:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, mode="r"))


class Shard:
    def __init__(self, folder: Path) -> None:
        manifest = files.read_json(folder / "manifest.json", format_version=CACHE_FORMAT_VERSION)
        self._folder = str(folder)
        self._dtype: str = manifest["dtype"]
        self.records: int = manifest["records"]
        self.unknowns: int = manifest["unknowns"]
        self.digest: str = manifest["digest"]

    def tokens(self, column: int = 0) -> np.ndarray:
        return _mapped(f"{self._folder}/{column}.tokens", self._dtype)

    def offsets(self, column: int = 0) -> np.ndarray:  # [records + 1]
        return _mapped(f"{self._folder}/{column}.offsets", "<i8")

    def keys(self) -> np.ndarray:  # [records, 2]
        return _mapped(f"{self._folder}/keys", "<u8").reshape(-1, 2)

    def record(self, index: int, column: int) -> np.ndarray:
        offsets = self.offsets(column)
        return self.tokens(column)[offsets[index] : offsets[index + 1]]


def write_shard(folder: Path, chunks: Iterable[Chunk], columns: int, vocabulary_size: int) -> Shard:
    """The folder appears whole or not at all."""
    dtype = "<u2" if vocabulary_size <= 2**16 else "<i4"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".building-") as scratch:
        (building := Path(scratch, "shard")).mkdir()
        digest, records, unknowns, ends = xxhash.xxh3_128(), 0, 0, [0] * columns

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
            for column, sequences in enumerate(chunk.columns):
                offsets = ends[column] + np.cumsum(list(map(len, sequences)), dtype="<i8")
                ends[column] = offsets[-1]
                append(f"{column}.offsets", offsets)
                tokens = np.fromiter(itertools.chain(*sequences), dtype)
                unknowns += int(np.count_nonzero(tokens == UNK_ID))
                append(f"{column}.tokens", tokens)
        manifest = {
            "records": records,
            "unknowns": unknowns,
            "dtype": dtype,
            "digest": digest.hexdigest(),
        }
        files.write_json(
            building / "manifest.json", {"format_version": CACHE_FORMAT_VERSION, **manifest}
        )
        with contextlib.suppress(OSError):  # Another process finished the same shard first.
            building.rename(folder)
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
    # A translation's target is a sentence that another task may have as its input. Other targets,
    # such as labels, do not identify an example.
    other = -1 if task.direction else 0
    return Chunk(columns, [(text_key(record[0]), text_key(record[other])) for record in records])


def cached_shard(task: TextTask, source: Source, vocabulary: Vocabulary) -> Shard:
    columns = 1 if task.objective else 2
    preprocessing = task.prefix, columns, bool(task.direction)
    identity = repr(
        (CACHE_FORMAT_VERSION, source.fingerprint(), preprocessing, vocabulary.fingerprint)
    )
    folder = files.cache_folder() / "tokens" / xxhash.xxh3_128_hexdigest(identity.encode())
    if folder.exists():
        return Shard(folder)
    records = progress(source, desc=f"Tokenising {task.name}", unit=" texts")
    chunks = (tokenise(task, chunk, vocabulary) for chunk in in_text_chunks(records))
    return write_shard(folder, chunks, columns, vocabulary.size)
