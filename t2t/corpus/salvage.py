"""Reads all that can be read of a compressed file, in bounded memory.

Ordinary readers stop at the first damage and lose what they had buffered. A crawl's gzip files
have a member for each record, so everything after a damaged one can be read too.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen
from zlib_ng import zlib_ng

# Text compresses about fivefold. This is judged on each stretch of so many bytes that come out.
MAX_RATIO, _RATIO_BYTES = 200, 2**27
_BLOCK = 2**18
_UNVERIFIED_BYTES = 2**23  # So much of a member waits for its checksum.
_GZIP = b"\x1f\x8b\x08"


class Damage(str):
    """What went wrong at this point of a file."""


def _gzip_blocks(raw: IO[bytes]) -> Iterator[bytes | Damage]:
    pending = b""

    def find_member() -> bool:
        nonlocal pending
        while (start := pending.find(_GZIP)) < 0:
            if not (more := raw.read(_BLOCK)):
                return False
            pending = pending[-2:] + more
        pending = pending[start:]
        return True

    def is_followed_by_junk() -> bool:
        nonlocal pending
        pending += raw.read(_BLOCK) if len(pending) < len(_GZIP) else b""
        return bool(pending.strip(b"\0")) and not pending.startswith(_GZIP)

    is_lost = False  # While so, what looks like a member's start may be chance.
    while find_member():
        member, held, size, taken = zlib_ng.decompressobj(31), [], 0, []
        try:
            while not member.eof and (pending := pending or raw.read(_BLOCK)):
                taken.append(pending)
                held.append(member.decompress(pending, _BLOCK))
                pending = member.unused_data if member.eof else member.unconsumed_tail
                taken[-1] = taken[-1][: len(taken[-1]) - len(pending)]
                if (size := size + len(held[-1])) > _UNVERIFIED_BYTES:
                    yield from held
                    held, taken, is_lost = [], [], False
            if not member.eof:
                held.append(member.flush())
                raise EOFError("the file ends early")
        except (EOFError, zlib_ng.error) as error:  # type: ignore[misc]
            # Garbage may have been decoded far past the member's real end.
            pending = (b"".join(taken[:-1]) + (pending or b"".join(taken[-1:])))[1:]
            if not is_lost:
                yield from () if find_member() and size < _BLOCK * 4 else held
                yield Damage(f"damaged or cut short ({error})")
            is_lost = True
        else:
            yield from held
            if is_lost := is_followed_by_junk():
                yield Damage("damaged (a gzip member has no header)")


def _other_blocks(raw: IO[bytes]) -> Iterator[bytes | Damage]:
    try:
        stream: Any = xopen(raw, "rb", threads=0)
        read = getattr(stream, "read1", stream.read)
        yield from iter(lambda: read(_BLOCK), b"")
    except Exception as error:  # Each decompressor has errors of its own, with no common base.
        if isinstance(error, OSError) and error.errno:  # The disk or the network, not the data.
            raise
        yield Damage(f"damaged or cut short ({error})")


def _blocks(path: Path) -> Iterator[bytes | Damage]:
    with path.open("rb") as raw:
        is_gzip = raw.read(len(_GZIP)) == _GZIP
        raw.seek(0)
        start, size = 0, 0
        for block in _gzip_blocks(raw) if is_gzip else _other_blocks(raw):
            yield block
            if (size := size + len(block)) > _RATIO_BYTES:
                if size > MAX_RATIO * (raw.tell() - start):
                    yield Damage(f"expands over {MAX_RATIO} times, so the rest was not read")
                    return
                start, size = raw.tell(), 0


class Stretch(io.RawIOBase):
    """The bytes up to the next damage, or to the end of the file."""

    def __init__(self, blocks: Iterator[bytes | Damage]) -> None:
        self._blocks, self._block = blocks, memoryview(b"")
        self._ended = False
        self.damage: Damage | None = None

    def readable(self) -> bool:
        return True

    def peek(self) -> bytes:
        """The next few bytes, if there are any."""
        while not self._block and not self._ended:
            block = next(self._blocks, None)
            if isinstance(block, bytes):
                self._block = memoryview(block)
            else:
                self._ended, self.damage = True, block
        return bytes(self._block[:1024])

    def readinto(self, buffer: Any) -> int:
        self.peek()
        part, self._block = self._block[: len(buffer)], self._block[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


def stretches(path: Path) -> Iterator[Stretch]:
    """One, for a sound file."""
    blocks = _blocks(path)
    while True:
        yield (stretch := Stretch(blocks))
        while stretch.read(_BLOCK):
            pass
        if stretch.damage is None:
            return
