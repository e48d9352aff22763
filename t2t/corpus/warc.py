"""Finds the records of a WARC file.

FastWARC trusts each record's stated length, so one wrong length or broken header costs the sound
records after it too, in silence. Here a length must lead to the next record, or it is not used.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from t2t.corpus.pages import MAX_PAGE_BYTES
from t2t.corpus.salvage import Stretch

_HEADER_BYTES, _BLOCK = 2**15, 2**18
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*WARC/\d\.\d+\r?\n((?:[^\r\n]+\r?\n)+)\r?\n")
_AFTER_A_RECORD = re.compile(rb"\r\n\r\n|[\r\n]*(?:WARC/|\Z)")
_START = re.compile(rb"WARC/\d\.\d+\r?\n(?:WARC|Content)-")


class Record(NamedTuple):
    headers: dict[str, str]  # By lower-case name.
    block: bytes | None  # None if it is too large to hold.
    problem: str = ""


class _Window:
    """The part of a stream that has been read and not yet used."""

    def __init__(self, stream: Stretch) -> None:
        self._stream = stream
        self.data = bytearray()

    def fill(self, size: int) -> bool:
        while len(self.data) < size and (more := self._stream.read(_BLOCK)):
            self.data += more
        return len(self.data) >= size

    def take(self, size: int) -> bytes:
        taken = bytes(self.data[:size])
        del self.data[:size]
        return taken

    def take_to_next_record(self, start: int) -> bytes | None:
        is_held = True
        while not (found := _START.search(self.data, start)):
            if len(self.data) > MAX_PAGE_BYTES:
                del self.data[:-32]
                is_held = False
            start, size = max(start, len(self.data) - 32) * is_held, len(self.data)
            if not self.fill(size + 1):
                break
        taken = self.take(found.start() if found else len(self.data))
        return taken if is_held else None


def records(stream: Stretch) -> Iterator[Record]:
    window = _Window(stream)
    while window.fill(_HEADER_BYTES) or window.data:
        if not (found := _HEADER.match(bytes(window.data[:_HEADER_BYTES]))):
            junk = window.take_to_next_record(start=1)
            if junk is None or junk.strip():
                yield Record({}, b"", "its header cannot be read")
            continue
        fields = (line.partition(":") for line in found[1].decode(errors="replace").split("\n"))
        headers = {name.lower(): value.strip() for name, _, value in fields}
        window.take(found.end())
        stated = headers.get("content-length", "")
        length = int(stated) if stated.isdecimal() and len(stated) < 20 else 2**63
        if length <= MAX_PAGE_BYTES:
            window.fill(length + 32)
            if len(window.data) >= length and _AFTER_A_RECORD.match(window.data, length):
                yield Record(headers, window.take(length))
                continue
        block = window.take_to_next_record(start=0)
        # An editor that changed the line ends has changed every length by about a byte a line.
        if block and b"\r" not in found[0] and len(block) + block.count(b"\n") >= length:
            yield Record(headers, block.rstrip(b"\r\n"))
        else:
            yield Record(headers, block, "cut short, or not of the length that it states")
