"""What the readers give."""

from typing import NamedTuple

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


def damaged(where: str) -> Unread:
    return Unread("damaged_record", where)


def oversized(where: str) -> Unread:
    return Unread("oversized_page", f"{where}: over {MAX_PAGE_BYTES >> 20} MiB")
