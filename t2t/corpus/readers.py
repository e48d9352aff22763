"""Pages from any input file. What cannot be read is counted, and the rest is still read."""

import io
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from t2t import files
from t2t.corpus.pages import MAX_PAGE_BYTES, Page, Raw, Unread, damaged, oversized
from t2t.corpus.salvage import Stretch, stretches
from t2t.corpus.web import html_page, warc_page, warc_records
from t2t.errors import UserError, require

# Plain text with no blank lines is cut into pages of about this many characters.
TEXT_PAGE_CHARACTERS = 20_000

_TEXT, _HTML = ("text", "content", "raw_content"), ("html",)
_URL = "url", "warc-target-uri"
_DATE = "timestamp", "date", "warc-date"
_LABEL = "language", "lang", "label"
_NESTED = "metadata", "meta", "warc_headers"
_NO_TEXT = "xml csv tsv pdf zip tar doc docx xlsx png jpg jpeg gif webp wat".split()

Pages = Iterator[Page | Raw | Unread]


def _first(record: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    return next((record[name] for name in names if isinstance(record.get(name), str)), None)


def _record_page(record: Any, where: str) -> Page | Unread:
    """As C4, OSCAR, datatrove and Dolma write their records."""
    if not isinstance(record, dict):
        return damaged(f"{where}: not a JSON object")
    record = {name.strip().lower(): value for name, value in record.items()}
    if (text := _first(record, _TEXT)) is not None:
        page = Page(text) if len(text) <= MAX_PAGE_BYTES else oversized(where)
    elif html := record.get("html"):
        page = html_page(html, where) if isinstance(html, str | bytes) else damaged(where)
    else:
        return damaged(f'{where}: no "text" among {", ".join(list(record)[:8])}')
    if isinstance(page, Unread):
        return page
    about = {"lang": None, **record, "label": None}  # At the top, a label is seldom a language.
    for name in _NESTED:
        if isinstance(own := record.get(name), dict):
            found = own.get("identification")
            about = own | about | (found if isinstance(found, dict) else {})
    return Page(page.text, *(_first(about, names) or "" for names in (_URL, _DATE, _LABEL)))


def _lines(stream: Stretch, numbers: Iterator[int]) -> Iterator[tuple[str, bytes | None]]:
    """None for a line that is too long to hold."""
    buffered = io.BufferedReader(stream, 2**18)
    while line := buffered.readline(MAX_PAGE_BYTES + 1):
        is_whole = len(line) <= MAX_PAGE_BYTES
        while not (is_whole or not line or line.endswith(b"\n")):
            line = buffered.readline(2**20)
        yield f"line {next(numbers)}", line.removeprefix(b"\xef\xbb\xbf") if is_whole else None
    buffered.detach()


def _json_page(line: bytes, where: str) -> Page | Unread:
    try:
        return _record_page(orjson.loads(line), where)
    except orjson.JSONDecodeError as error:
        return damaged(f"{where}: not a line of valid JSON ({error.msg})")


def _json_records(lines: Iterator[tuple[str, bytes | None]]) -> Pages:
    for where, line in lines:
        if line is None:
            yield oversized(where)
        elif not line.isspace():
            yield Raw("json", line, where)


def _text_pages(lines: Iterator[tuple[str, bytes | None]]) -> Pages:
    """A blank line ends a page."""
    page: list[str] = []
    size = 0
    for where, raw in lines:
        try:
            text = (raw or b"").decode()
        except UnicodeDecodeError:
            yield damaged(f"{where}: not UTF-8")
            continue
        for line in map(str.strip, text.rstrip("\r\n").split("\r")):
            if page and (not line or size > TEXT_PAGE_CHARACTERS):
                yield Page("\n".join(page))
                page, size = [], 0
            if line:
                page.append(line)
                size += len(line)
        if raw is None:
            yield oversized(where)
    if page:
        yield Page("\n".join(page))


def _parquet_pages(path: Path) -> Pages:
    from t2t.parquet import read_rows  # pyarrow is slow to import.

    for number, row in read_rows(path, (*_TEXT, *_HTML, *_URL, *_DATE, *_LABEL, *_NESTED)):
        where = f"row {number}"
        yield damaged(f"{where}: {row}") if isinstance(row, str) else _record_page(row, where)


def _kind(path: Path, opening: bytes) -> str:
    kind, is_wide = files.file_format(path), opening.startswith((b"\xff\xfe", b"\xfe\xff"))
    require(not is_wide or kind.startswith("htm"), "it is UTF-16. Save it as UTF-8")
    opening = opening.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if opening.startswith(b"warc/") or kind in ("warc", "wet"):
        return "warc"
    if kind in ("jsonl", "json", "ndjson") or opening.startswith(b'{"'):
        return "json"
    is_html = kind in ("html", "htm", "xhtml") or opening.startswith((b"<!doctype html", b"<html"))
    return "html" if is_html else "text"


def _parsed(record: Page | Raw | Unread) -> Page | Unread:
    if not isinstance(record, Raw):
        return record
    return (_json_page if record.kind == "json" else warc_page)(record.content, record.about)


def _stream_pages(path: Path) -> Pages:
    kind, numbers = None, itertools.count(1)
    pages: Pages
    page: Page | Raw | Unread | None
    for stream in stretches(path):
        kind, page = kind or _kind(path, stream.peek()), None
        if kind == "warc":
            pages = warc_records(stream)
        elif kind == "html":
            pages = iter(
                [html_page(io.BufferedReader(stream).read(MAX_PAGE_BYTES + 1), "its page")]
            )
        else:
            pages = (_json_records if kind == "json" else _text_pages)(_lines(stream, numbers))
        for following in pages:
            yield from [page] if page else ()
            page = following
        page = _parsed(page) if page and stream.damage else page
        # A record that the damage itself cut short is not counted twice.
        if stream.damage and isinstance(page, Unread) and page.reason == "damaged_record":
            yield damaged(f"{page.where}; the file is {stream.damage}")
        else:
            yield from filter(None, (page, stream.damage and damaged(stream.damage)))


def require_readable_kind(path: Path) -> None:
    kind = files.file_format(path)
    require(
        kind not in _NO_TEXT,
        f"{path}: `t2t clean` reads WET, WARC, HTML, JSON lines, Parquet and text, not {kind}. "
        "Name the files with a pattern, such as 'crawl/*.warc.gz'.",
    )


def read_records(path: Path) -> Pages:
    try:
        yield from (
            _parquet_pages(path) if files.file_format(path) == "parquet" else _stream_pages(path)
        )
    except UserError as error:
        yield damaged(str(error))


def parse(record: Page | Raw | Unread, file_name: str) -> Page | Unread:
    page = _parsed(record)
    return (
        Unread(page.reason, f"{file_name}, {page.where}")
        if isinstance(page, Unread) and page.where
        else page
    )


def read_pages(path: Path) -> Iterator[Page | Unread]:
    return (parse(record, path.name) for record in read_records(path))
