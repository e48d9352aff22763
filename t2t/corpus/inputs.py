"""Finds the input files, and deals them into parcels of work."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from t2t import files, storage
from t2t.corpus.readers import require_readable_kind
from t2t.errors import require
from t2t.languages import find_language

PARCEL_BYTES = 4 * 2**20  # On disk. Smaller files are taken together up to this.
_LEAST_PARCELS = 16


class Input(NamedTuple):
    path: Path
    size: int
    stamp: str
    language: str = ""  # As the user gave it, with `qu=PATH`.

    def named_language(self) -> str:
        """Of `qu.txt` or `qu/part.txt`."""
        names = files.plain_name(self.path).stem, self.path.parent.name
        return next(filter(None, map(find_language, names)), "")


def _files(name: str) -> list[Path]:
    path = storage.as_path(name)
    is_pattern = any(mark in name for mark in "*?[") and (
        storage.is_remote(name) or not path.exists()
    )
    matches = storage.expand(name) if is_pattern else [path] * path.exists()
    require(matches, f"{name}: there is no such file or folder.")
    found = []
    for match in matches:
        found += [own for own, _ in storage.files_under(match)] if match.is_dir() else [match]
    return found


def find_inputs(names: Sequence[str], out: Path) -> list[Input]:
    """Each file once, in a stable order, without what an earlier try wrote to `out`."""
    found: dict[str, Input] = {}
    for name in names:
        label, _, rest = name.partition("=")
        language = find_language(label) if rest and not Path(name).exists() else None
        for path in _files(storage.absolute(rest if language else name)):
            if not str(path).startswith(f"{out}/"):
                files.require_file(path)
                require_readable_kind(path)
                stamp = storage.stamp(path)
                found.setdefault(stamp, Input(path, path.stat().st_size, stamp, language or ""))
    require(found, f"There are no files in {', '.join(names)}.")
    return list(found.values())


class Parcel(NamedTuple):
    inputs: list[Input]
    is_outsized: bool  # One file that would keep a worker busy long after the others.


def parcels(inputs: Sequence[Input]) -> Iterator[Parcel]:
    """They depend on the files alone, so that the output does not depend on the workers."""
    share = sum(own.size for own in inputs) / _LEAST_PARCELS
    taken: list[Input] = []
    size = 0
    for own in inputs:
        if taken and size + own.size > PARCEL_BYTES:
            yield Parcel(taken, size > max(share, PARCEL_BYTES))
            taken, size = [], 0
        taken.append(own)
        size += own.size
    yield Parcel(taken, size > max(share, PARCEL_BYTES))
