"""Pages from HTML, and from a crawl's WARC and WET files."""

import collections
import re
from collections.abc import Iterator
from typing import Any

from fastwarc.warc import WarcRecord
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import detect_encoding
from resiliparse.parse.html import HTMLTree

from t2t.corpus.pages import MAX_PAGE_BYTES, Page, Raw, Unread, damaged, oversized
from t2t.corpus.salvage import Stretch
from t2t.corpus.warc import records

MAX_DEPTH = 4000  # Parsing takes time in the square of the nesting.
_TAG = re.compile(rb"<(/?)([a-z][a-z0-9-]*)")
# These have no content, or end where the next one starts.
_FLAT = frozenset(b"a area br col dd dt hr img input li link meta option p path td th tr".split())
_HTML = "text/html", "application/xhtml+xml"
_PAGE_RECORDS = "conversion", "response", "resource"


def _is_too_deep(html: bytes) -> bool:
    if html.count(b"<") - html.count(b"</") <= MAX_DEPTH:
        return False
    unclosed, depth = collections.Counter[bytes](), 0
    for closes, name in _TAG.findall(html.lower()):
        if name not in _FLAT and (unclosed[name] or not closes):
            unclosed[name] += -1 if closes else 1
            if (depth := depth + (-1 if closes else 1)) > MAX_DEPTH:
                return True
    return False


def html_page(html: bytes | str, where: str, charset: str | None = None) -> Page | Unread:
    """The main content, with a line for each paragraph."""
    raw = html.encode() if isinstance(html, str) else html
    if len(raw) > MAX_PAGE_BYTES:
        return oversized(where)
    if _is_too_deep(raw):
        return Unread("oversized_page", f"{where}: nested over {MAX_DEPTH:,} deep")
    if isinstance(html, str):
        tree = HTMLTree.parse(html)
    else:
        encoding = charset or detect_encoding(raw, from_html_meta=True)
        tree = HTMLTree.parse_from_bytes(raw, str(encoding))
    text = extract_plain_text(
        tree, main_content=True, list_bullets=False, alt_texts=False, comments=False
    )
    return Page(text)


def _response(block: bytes, url: str) -> Page | Unread:
    def parsed(decoding: Any) -> tuple[WarcRecord, bytes]:
        record = WarcRecord()
        record.is_http = True
        record.set_bytes_content(block)
        record.parse_http(auto_decode=decoding, quirks_mode=True)
        return record, record.reader.read(MAX_PAGE_BYTES + 1)

    try:
        record, body = parsed("all")
    except OSError:  # Older Common Crawl files hold the decoded body under the original headers.
        record, body = parsed("none")
    if record.http_headers.status_code != 200:
        return Unread("http_error")
    if (record.http_content_type or "").lower() not in _HTML:
        return Unread("not_html")
    return html_page(body, url, record.http_charset)


def warc_page(block: bytes, headers: dict[str, str]) -> Page | Unread:
    header, url = headers.get, _url(headers)
    kind = header("content-type", "").partition(";")[0].lower()
    try:
        if header("warc-type") == "conversion":
            # WET is UTF-8 by definition. A rule drops the lines where it is not.
            page: Page | Unread = Page(block.decode(errors="replace"))
        elif kind == "application/http":
            page = _response(block, url)
        else:
            page = html_page(block, url) if kind in _HTML else Unread("not_html")
    except (OSError, ValueError) as error:
        return damaged(f"{url}: {error}")
    if isinstance(page, Unread):
        return page
    label = header("warc-identified-content-language", "").partition(",")[0]
    return Page(page.text, url, header("warc-date", ""), label)


def _url(headers: dict[str, str]) -> str:
    return headers.get("warc-target-uri", "").strip("<>")


def warc_records(stream: Stretch) -> Iterator[Raw | Unread]:
    for headers, block, problem in records(stream):
        if headers.get("warc-type", "response") not in _PAGE_RECORDS:
            continue
        where = _url(headers) or "a record"
        if block is None:
            yield oversized(where)
        else:
            yield damaged(f"{where}: {problem}") if problem else Raw("warc", block, headers)
