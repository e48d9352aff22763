"""Where a task's text comes from. A source is the unit of the token cache."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

import orjson
import xxhash

from t2t import files, storage
from t2t.errors import UserError
from t2t.tables import Direction, Reading, Wanted, read_table

# A document, or an input and its target.
Record = tuple[str, ...]


class Source(Protocol):
    def __iter__(self) -> Iterator[Record]: ...

    def fingerprint(self) -> str:
        """Changes whenever the records do."""


def stamp(source: object, *paths: Path) -> str:
    """A fingerprint without reading."""
    for path in paths:
        files.require_file(path)
    return repr((source, list(map(storage.stamp, paths))))


@dataclasses.dataclass(frozen=True)
class Documents:
    """A table with a `text` column, or plain text with a document on each line."""

    path: Path
    language: str | None = None
    reading: Reading = Reading()

    def __iter__(self) -> Iterator[Record]:
        return self.read(entities=False)

    def read(self, *, entities: bool) -> Iterator[Record]:
        """With `entities`, a document that is annotated has its mentions after it, as JSON."""
        if files.file_format(self.path) == "txt":
            lines = files.read_lines(self.path, self.reading.encoding)
            return ((line,) for line in lines if line.strip())
        languages = tuple(filter(None, [self.language]))
        return read_table(self.path, Wanted(1, languages, self.reading, entities))

    def __str__(self) -> str:
        return self.path.name

    def fingerprint(self) -> str:
        return stamp(self, self.path)


def _trimmed(pairs: Iterator[Record], direction: Direction | None) -> Iterator[Record]:
    """Around a sentence, a space is a slip. In other tasks, such as code, it may be meant."""
    return ((a.strip(" \t"), b.strip(" \t")) for a, b in pairs) if direction else pairs


@dataclasses.dataclass(frozen=True)
class AlignedLines:
    """Two files whose lines correspond."""

    inputs: Path
    targets: Path
    direction: Direction | None = None
    reading: Reading = Reading()

    def __iter__(self) -> Iterator[Record]:
        pairs = files.read_aligned([self.inputs, self.targets], self.reading.encoding)
        return _trimmed(pairs, self.direction)

    def __str__(self) -> str:
        return self.targets.name

    def fingerprint(self) -> str:
        return stamp(self, self.inputs, self.targets)


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    direction: Direction | None = None
    reading: Reading = Reading()

    def __iter__(self) -> Iterator[Record]:
        pairs = read_table(self.path, Wanted(2, self.direction or (), self.reading))
        return _trimmed(pairs, self.direction)

    def __str__(self) -> str:
        return self.path.name

    def fingerprint(self) -> str:
        return stamp(self, self.path)


@dataclasses.dataclass(frozen=True)
class Reversed:
    """Translations in the other direction."""

    forward: Source

    def __iter__(self) -> Iterator[Record]:
        return (pair[::-1] for pair in self.forward)

    def __str__(self) -> str:
        return f"{self.forward}, reversed"

    def fingerprint(self) -> str:
        return f"reversed {self.forward.fingerprint()}"


@dataclasses.dataclass(frozen=True)
class Generated:
    """Pairs from a function, which must give the same ones each time."""

    pairs: Callable[[], Iterable[tuple[str, str]]]
    name: str

    def __iter__(self) -> Iterator[Record]:
        for number, pair in enumerate(self.pairs(), 1):
            if not (isinstance(pair, tuple | list) and list(map(type, pair)) == [str, str]):
                raise UserError(
                    f"{self.name}, example {number}: expected (input, target), both strings, "
                    f"but got {pair!r:.80}."
                )
            yield tuple(pair)

    def __str__(self) -> str:
        return self.name

    def fingerprint(self) -> str:
        # Nothing short of running a function tells whether its output has changed.
        digest = xxhash.xxh3_128()
        for record in self:
            digest.update(orjson.dumps(record))
        return digest.hexdigest()
