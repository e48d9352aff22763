"""Pages from JSON lines, plain text and WET files."""

import dataclasses
import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastwarc.warc import ArchiveIterator, WarcRecordType

from t2t import files
from t2t.console import log
from t2t.errors import UserError, require

# Plain text with no blank lines is cut into pages of about this many characters.
TEXT_PAGE_CHARACTERS = 20_000


@dataclasses.dataclass(frozen=True)
class Page:
    text: str
    url: str | None = None
    damaged: bool = False  # The record was cut short, or could not be read.


def _json_pages(path: Path) -> Iterator[Page]:
    for record in files.read_json_documents(path):
        url = record.get("url")
        yield Page(record["text"], url if isinstance(url, str) else None)


def _text_pages(path: Path) -> Iterator[Page]:
    """A blank line ends a page."""
    lines: list[str] = []
    size = 0
    for line in files.read_lines(path):
        blank = not line.strip()
        if lines and (blank or size > TEXT_PAGE_CHARACTERS):
            yield Page("\n".join(lines))
            lines, size = [], 0
        if not blank:
            lines.append(line)
            size += len(line)
    if lines:
        yield Page("\n".join(lines))


def _wet_pages(path: Path) -> Iterator[Page]:
    pages = 0
    try:
        with files.open_bytes(path) as stream:
            for record in ArchiveIterator(stream, WarcRecordType.conversion, parse_http=False):
                url, expected = record.headers.get("WARC-Target-URI"), record.content_length
                content = record.reader.read(min(expected, files.MAX_LINE_BYTES))
                pages += 1
                if len(content) < expected:
                    log.warning(f"{path}: page {pages:,} ({url}) is cut short or oversized.")
                # WET is UTF-8 by definition. A rule drops the lines where it is not.
                yield Page(content.decode(errors="replace"), url, damaged=len(content) < expected)
    except UserError as error:
        if not pages:
            raise
        log.warning(f"{error} The {pages:,} pages before that were read.")
        yield Page("", damaged=True)
    require(pages, f"{path} holds no extracted text. Give the crawl's WET files.")


def read_pages(path: Path) -> Iterator[Page]:
    with files.open_bytes(path) as stream:
        is_warc = stream.read(5) == b"WARC/"
    kind = files.file_format(path)
    if is_warc or kind == "wet":
        return _wet_pages(path)
    if kind in ("jsonl", "json", "ndjson"):
        return _json_pages(path)
    require(
        kind not in ("html", "htm", "xml", "parquet", "csv", "tsv", "pdf", "zip", "tar"),
        f"{path}: `t2t clean` reads JSON lines, plain text and WET, not {kind}.",
    )
    return _text_pages(path)


def find_inputs(names: Sequence[str]) -> list[Path]:
    """The files that paths, folders and patterns name, each once, in a stable order."""
    found: list[Path] = []
    for name in names:
        matches = [name] if Path(name).exists() else sorted(glob.glob(name, recursive=True))
        require(matches, f"{name}: there is no such file or folder.")
        for path in map(Path, matches):
            if path.is_dir():
                inside = glob.glob("**", root_dir=path, recursive=True)  # Skips hidden files.
                found += [path / file for file in sorted(inside) if (path / file).is_file()]
            else:
                found.append(path)
    require(found, f"There are no files in {', '.join(names)}.")
    return list({path.resolve(): path for path in found}.values())
