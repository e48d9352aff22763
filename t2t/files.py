"""Lines of users' text files, plain or compressed, with errors that say where."""

import codecs
import contextlib
import io
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import orjson
import platformdirs
from xopen import xopen

from t2t import storage
from t2t.errors import UserError, require

MAX_LINE_BYTES = 64 * 2**20
MAX_JSON_BYTES = 2**31
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_T = TypeVar("_T")


def plain_name(path: Path) -> Path:
    """`de.jsonl` for `corpus/de.jsonl.gz`."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED else path.name)


def file_format(path: Path) -> str:
    return plain_name(path).suffix.lower().removeprefix(".")


def require_file(path: Path) -> None:
    require(path.exists(), f"{path}: there is no such file.")
    require(path.is_file(), f"{path} is a folder or a pipe. Give a file, which can be read twice.")


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    require_file(path)
    try:
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as stream:
            yield stream
    except UserError:
        raise
    except Exception as error:  # Each decompressor has errors of its own, with no common base.
        raise UserError(f"{path} is unreadable, damaged or cut short: {error}") from None


def _marked(error: UnicodeError) -> tuple[str, int]:
    """No decoded text holds a lone surrogate, so one marks the line that has the bad byte."""
    assert isinstance(error, UnicodeDecodeError)
    return f"\udc00{error.object[error.start]:02x}", error.end


codecs.register_error("t2t.marked", _marked)


def _line_problem(line: str, encoding: str, is_first: bool) -> str | None:
    if len(line) > MAX_LINE_BYTES:
        return f"longer than {MAX_LINE_BYTES >> 20} MiB."
    if is_first and (
        line.startswith(("\udc00ff", "\udc00fe")) or line.count("\0") * 3 > len(line) > 1
    ):
        return "this looks like UTF-16. Add --encoding utf-16, or save the file as UTF-8."
    if byte := line.partition("\udc00")[2][:2]:
        return (
            f"byte 0x{byte} is not {encoding.upper()}. Save the file as UTF-8, or name its "
            "encoding, as in --encoding cp1252."
        )
    if is_first and not line.endswith("\n") and "\r" in line.rstrip("\r"):
        return "its lines end in carriage returns alone, as old Macs saved them. Use line feeds."
    return None


def decode_lines(
    stream: IO[bytes], name: object, first: int = 1, encoding: str = "utf-8"
) -> Iterator[str]:
    """Only a line feed ends a line. CRLF and a byte-order mark change nothing."""
    text = io.TextIOWrapper(stream, encoding, "t2t.marked", newline="\n")
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), first):
        is_suspect = number == 1 or "\udc00" in line or len(line) > MAX_LINE_BYTES
        if is_suspect and (problem := _line_problem(line, encoding, number == 1)):
            raise UserError(f"{name}, line {number}: {problem}")
        yield line.removeprefix("\ufeff").removesuffix("\n").rstrip("\r")


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from decode_lines(stream, path, encoding=encoding)


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """The same line of each file, unless it is blank in all."""
    for lines in itertools.zip_longest(*(read_lines(path, encoding) for path in paths)):
        if not any(map(str.strip, filter(None, lines))):
            continue
        if None in lines:
            counts = {sum(1 for _ in read_lines(path, encoding)): path for path in paths}
            (count, path), (other_count, other), *_ = counts.items()
            raise UserError(
                f"{path} has {count:,} lines but {other} has {other_count:,}. "
                "Each line must correspond to the same line of the other file."
            )
        yield lines


def read_json_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. Blank lines are passed over."""
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line or line.isspace():
            continue
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise UserError(f"{path}, line {number}: not valid JSON ({error.msg}).") from None
        if not isinstance(record, dict):
            raise UserError(f"{path}, line {number}: expected one JSON object on each line.")
        yield number, record


def read_json_value(path: Path, encoding: str = "utf-8") -> Any:
    """A whole file of JSON."""
    with open_bytes(path) as stream:
        blocks = iter(lambda: stream.read(2**20), b"")
        content = b"".join(itertools.islice(blocks, MAX_JSON_BYTES // 2**20 + 1))
    require(len(content) <= MAX_JSON_BYTES, f"{path} is over 2 GiB. Save it as JSON lines.")
    try:
        return json.loads(content.decode(encoding).removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None


def read_json(path: Path, *, format_version: int | None = None) -> dict[str, Any]:
    """A JSON object. One of ours is refused if it is newer than `format_version`."""
    content = read_json_value(path)
    require(isinstance(content, dict), f"{path} should hold a JSON object.")
    if format_version is not None:
        require(
            "format_version" in content, f"{path} has no format_version, so t2t did not write it."
        )
        require_known_format(path, content, format_version)
    return content


def require_known_format(path: Path, content: dict[str, Any], newest: int) -> None:
    found = content.get("format_version", 0)
    require(
        isinstance(found, int) and found <= newest,
        f"{path} has format version {found}, and this t2t reads up to {newest}. Upgrade t2t.",
    )


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False)
    storage.write_whole(path, f"{text}\n".encode(), durable=True)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A scratch folder that becomes `path` if all goes well. Existing files are never replaced."""
    require(
        not path.exists() or (path.is_dir() and not any(path.iterdir())),
        f"{path} already exists and is not empty. Choose another --out, or remove it.",
    )
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        (folder := Path(scratch, "new")).mkdir()
        yield folder
        os.replace(folder, path)


def cache_folder() -> Path:
    """Where t2t keeps what it can build again."""
    return Path(os.environ.get("T2T_CACHE") or platformdirs.user_cache_dir("t2t"))


def in_chunks(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk
