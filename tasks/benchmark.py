"""What the benchmark families share: declaring a task, and reading the usual kinds of file."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import xxhash

from t2t import files
from t2t.data.origins import Format, Origin, Reader, Row
from t2t.data.tasks import TextTask
from t2t.metrics.answers import Case
from t2t.seqio_bridge.registry import register_task
from t2t.seqio_bridge.tfds import TfdsSplit

Rows = Iterator[tuple[str, Row]]


@dataclasses.dataclass(frozen=True)
class Split:
    file: str | tuple[str, ...] | None = None  # Several are read together.
    tfds: tuple[str, str] | None = None  # The set and its split.
    read: Reader | None = None  # These two, where they differ from the task's.
    format: Format | None = None


@functools.cache
def _code_digest() -> str:
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return xxhash.xxh3_64_hexdigest(code)


def add_benchmark(
    name: str,
    splits: Mapping[str, Split],
    *,
    format: Format,
    read: Reader,
    page: str,
    every_reference: bool = False,
    **task: Any,
) -> str:
    """`read` gives a file's rows as TFDS has them, so that one `format` serves both."""
    origins = {
        split: Origin(
            format=own.format or format,
            version=f"{name} {split} {_code_digest()}",
            names=(own.file,) if isinstance(own.file, str) else own.file or (),
            read=own.read or read,
            library=own.tfds and TfdsSplit(*own.tfds, by_shard="objective" in task),
            page=page,
            every_reference=every_reference,
        )
        for split, own in splits.items()
    }
    task = {"language": "en", "family": name.partition("_")[0], **task}
    return register_task(TextTask(name=name, splits={}, origins=origins, **task)).name


def usual_splits(pattern: str, names: Mapping[str, str], tfds: str | None) -> dict[str, Split]:
    """Files named by `pattern`, such as `RTE/{}.tsv`, and TFDS's splits of the same names."""
    return {
        split: Split(pattern.format(name), (tfds, split) if tfds else None)
        for split, name in names.items()
    }


def label_number(value: Any, labels: Sequence[str]) -> int | None:
    """TFDS has a number, and files a number, a name or a truth value. Test sets may have none."""
    if value in (None, -1, ""):
        return None
    if value in labels:
        return labels.index(value)
    if isinstance(value, bool) or str(value) in map(str, range(len(labels))):
        return int(value)
    raise ValueError(f"the label {value!r} is none of {', '.join(labels)}")


def join_fields(prefix: str, row: Row, fields: Sequence[str]) -> str:
    """T5's layout: `rte sentence1: A sentence2: B`."""
    return " ".join([prefix, *(f"{field}: " + row[field] for field in fields)])


@dataclasses.dataclass(frozen=True)
class Classify:
    prefix: str
    fields: Sequence[str]
    labels: Sequence[str]

    def __call__(self, row: Row) -> Case:
        number = label_number(row.get("label"), self.labels)
        references = [] if number is None else [self.labels[number]]
        return Case(join_fields(self.prefix, row, self.fields), references)


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    return ((f"line {number}", line) for number, line in enumerate(files.read_lines(path), 1))


def blocks(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Runs of lines between blank ones."""
    start, block = "", list[str]()
    for where, line in numbered_lines(path):
        if line.strip():
            start = start if block else where
            block.append(line)
        elif block:
            yield start, block
            block = []
    if block:
        yield start, block


def json_lines(path: Path) -> Rows:
    return ((f"line {number}", row) for number, row in files.read_json_lines(path))


def tsv(path: Path, header: Sequence[str] = (), **renamed: str) -> Rows:
    """Quotes are ordinary characters. `renamed` gives the columns that TFDS names otherwise."""
    names = {theirs: ours for ours, theirs in renamed.items()}
    for where, line in numbered_lines(path):
        if not line.strip():
            continue
        cells = line.split("\t")
        if not header:
            header = [names.get(cell, cell) for cell in cells]
        else:
            # A short row must not pass for an unlabelled one.
            missing = dict.fromkeys(header[len(cells) :], ...)
            yield where, dict(zip(header, cells, strict=False)) | missing
