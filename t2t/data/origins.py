"""Finds a benchmark's data: its own files under `--data`, or a set that TFDS has prepared."""

import dataclasses
import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from t2t import files
from t2t.data.sources import Record, stamp
from t2t.errors import UserError, require
from t2t.languages import closest_tags, find_language
from t2t.metrics.answers import Case

Row = dict[str, Any]
# Files -> rows shaped as TFDS has them, each with its place, such as "line 3".
Reader = Callable[..., Iterable[tuple[str, Row]]]
Format = Callable[[Row], Case | None]  # None leaves a row out.

_LANGUAGE_IN_NAME = re.compile(r"\{([\w-]+)\}")


@dataclasses.dataclass(frozen=True)
class Place:
    """Where the user said to look."""

    paths: tuple[Path, ...] = ()
    download: bool = False
    splits: tuple[str, ...] = ()  # The job needs one of these. A file of any name is the first.
    alone: bool = True  # With one task, a folder of any name may be its own.

    @classmethod
    def from_environment(cls) -> "Place":
        names = os.environ.get("T2T_DATA", "").split(os.pathsep)
        return cls(tuple(Path(name).expanduser() for name in names if name), alone=False)

    @functools.cached_property
    def folders(self) -> list[list[Path]]:
        """Those given, then those inside them, and those inside these."""
        levels = [[path.absolute() for path in self.paths if path.is_dir()]]
        for _ in range(2):
            levels.append([Path(f) for path in levels[-1] for f in _glob(path, "*/")])
        return levels


class Stored(Protocol):
    """Rows on disk."""

    def rows(self) -> Iterable[tuple[str, Row]]: ...

    def paths(self) -> Sequence[Path]: ...


class Library(Protocol):
    """A split in tensorflow-datasets. `seqio_bridge` provides these."""

    @property
    def name(self) -> str: ...

    def find(self, place: Place) -> Sequence[Stored]: ...

    def download(self, place: Place) -> None: ...


@dataclasses.dataclass(frozen=True)
class _Files:
    found: tuple[Path, ...]
    read: Reader = dataclasses.field(repr=False)

    def rows(self) -> Iterable[tuple[str, Row]]:
        return self.read(*self.found)

    def paths(self) -> Sequence[Path]:
        return self.found


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where one split of a benchmark comes from."""

    format: Format
    version: str  # Changes whenever `format` or `read` may have.
    read: Reader
    # One file, or several that are read together. A name may hold `*`, which makes each match a
    # shard, or `{de}` for any spelling of that language.
    names: tuple[str, ...] = ()
    library: Library | None = None
    page: str = ""  # Where to get the files.
    every_reference: bool = False  # Train on each reference, and not only on the first.

    def sources(self, place: Place, split: str) -> list["BenchmarkSource"]:
        """Nothing, if the data is not there."""
        found = _find(self.names, place, split) if self.names else []
        stored: Sequence[Stored] = [_Files(paths, self.read) for paths in found]
        if not stored and self.library:
            stored = self.library.find(place)
        return [BenchmarkSource(self, part) for part in stored]

    def advice(self) -> str:
        ways = []
        if self.names:
            names = " and ".join(_LANGUAGE_IN_NAME.sub(r"<\1>", name) for name in self.names)
            ways.append(f"get it from {self.page} and give --data the folder that holds {names}")
        if self.library:
            ways.append(f"add --download to let tensorflow-datasets prepare {self.library.name}")
        advice = ", or ".join(ways)
        return f"{advice[0].upper()}{advice[1:]}."


@dataclasses.dataclass(frozen=True)
class BenchmarkSource:
    origin: Origin
    stored: Stored

    def cases(self) -> Iterator[Case]:
        where = "at its start"
        try:
            for where, row in self.stored.rows():  # noqa: B007  The error below names it.
                if case := self.origin.format(row):
                    yield case
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            if isinstance(error, UserError):
                raise
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{self.stored.paths()[0]}, {where}: not in this benchmark's format: {problem}."
            ) from None

    def __iter__(self) -> Iterator[Record]:
        for case in self.cases():
            targets = case.references if self.origin.every_reference else case.references[:1]
            yield from ((case.input, target) for target in targets if case.holds)

    def __str__(self) -> str:
        return self.stored.paths()[0].name

    def fingerprint(self) -> str:
        return stamp((self.origin.version, self.stored), *self.stored.paths())


def _glob(folder: Path, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(str(folder)), pattern)))


def _matching(folder: Path, name: str) -> list[Path]:
    """Compressed or not."""
    pattern = _LANGUAGE_IN_NAME.sub("*", name)
    found = [Path(f) for suffix in ("", *files.COMPRESSED) for f in _glob(folder, pattern + suffix)]
    # A file beside its compressed copy is one file.
    plain = {path.parent / files.plain_name(path): path for path in found[::-1] if path.is_file()}
    if not (wanted := _LANGUAGE_IN_NAME.search(name)):
        return [plain[path] for path in sorted(plain)]
    before, _, after = map(re.escape, Path(name).name.partition(wanted[0]))
    spelt = re.compile(f"{before}([^.]+){after}".replace(r"\*", ".*"))
    spellings = (spelt.fullmatch(path.name) for path in plain)
    tags = [find_language(found[1]) if found else None for found in spellings]
    return [list(plain.values())[place] for place in closest_tags(tags, wanted[1])]


def _in_folder(folder: Path, names: tuple[str, ...]) -> list[tuple[Path, ...]]:
    """One entry, or one for each shard."""
    found = [_matching(folder, name) for name in names]
    if len(names) > 1 and all(found):
        for own in found:
            require(len(own) == 1, f"{own[0]} and {own[-1]} both fit. Give --data only one.")
    return list(zip(*found, strict=False))


def _find(names: tuple[str, ...], place: Place, split: str) -> list[tuple[Path, ...]]:
    given = [path.absolute() for path in place.paths if path.is_file()]
    depth = names[0].count("/")
    for folder in dict.fromkeys(path.parent.joinpath(*[".."] * depth) for path in given):
        fitting = _in_folder(Path(os.path.normpath(folder)), names)
        if named := [paths for paths in fitting if set(paths) <= set(given)]:
            return named
    if place.alone and place.splits[:1] == (split,) and len(given) == len(names):
        return [tuple(given)]

    # A folder that was given may be the task's own: `SST-2` for `SST-2/dev.tsv`.
    own = [f for f in place.folders[0] if place.alone or f.name == Path(names[0]).parent.name]
    searches = [(folders, names) for folders in place.folders]
    for folders, wanted in [*searches, (own, tuple(Path(name).name for name in names))]:
        if hits := [hit for folder in folders if (hit := _in_folder(folder, wanted))]:
            first, last = hits[0][0][0], hits[-1][0][0]
            require(first == last, f"{first} and {last} both fit. Give --data only one of them.")
            return hits[0]
    return []
