"""What the readers give."""

from typing import Any, NamedTuple

MAX_PAGE_BYTES = 16 * 2**20


class Page(NamedTuple):
    text: str
    url: str = ""
    date: str = ""  # ISO 8601.
    label: str = ""  # The language that the input states.


class Unread(NamedTuple):
    """A record that gave no page."""

    reason: str
    where: str = ""  # With what is wrong. Empty for what is merely no web page.


class Raw(NamedTuple):
    """A record that is found but not yet parsed. Parsing is the work that can be shared out."""

    kind: str
    content: bytes
    about: Any  # Its place, or a WARC record's headers.


def damaged(where: str) -> Unread:
    return Unread("damaged_record", where)


def oversized(where: str) -> Unread:
    return Unread("oversized_page", f"{where}: over {MAX_PAGE_BYTES >> 20} MiB")
