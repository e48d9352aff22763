"""Progress and notices on standard error, and tables for either stream."""

import contextlib
import ctypes
import io
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

log = logging.getLogger("t2t")

SECONDS_BETWEEN_PLAIN_LINES = 20
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(label + record.getMessage(), file=sys.stderr)


log.addHandler(_AboveProgressBars())
log.setLevel(logging.INFO)
log.propagate = False


@contextlib.contextmanager
def quiet(below: int = logging.ERROR) -> Iterator[None]:
    level = log.level
    log.setLevel(max(level, below))
    try:
        yield
    finally:
        log.setLevel(level)


@contextlib.contextmanager
def without_native_stdout() -> Iterator[None]:
    """Discards what a library prints to standard output, where only results belong."""
    sys.stdout.flush()
    with open(os.dup(1), "wb") as real, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(real.fileno(), 1)


class _PlainLines(tqdm):
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            log.info(str(self))


def progress(iterable: Iterable[Any] | None = None, *, plain: bool = True, **options: Any) -> tqdm:
    """A bar on a terminal once work has taken a moment. Elsewhere, with `plain`, some lines."""
    is_shown, on_terminal = log.isEnabledFor(logging.INFO), sys.stderr.isatty()
    if on_terminal or not plain:
        defaults = {"disable": not (is_shown and on_terminal), "delay": 1, "dynamic_ncols": True}
        return tqdm(iterable, leave=False, **(defaults | options))
    layout = (
        "{desc}: {n:,} of {total:,}, {remaining} left"
        if options.get("total")
        else "{desc}: {n:,}{unit}"
    )
    pace = dict.fromkeys(("delay", "mininterval", "maxinterval"), SECONDS_BETWEEN_PLAIN_LINES)
    return _PlainLines(
        iterable,
        file=io.StringIO(),
        leave=False,
        bar_format=layout,
        disable=not is_shown,
        **pace,
        **options,
    )


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would take for a command."""
    return _CONTROLS.sub(" ", text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text: Sequence[int] = ()) -> str:
    """The first column and those in `text` are aligned to the left, the others to the right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    columns = [
        (str.ljust if number in (0, *text) else str.rjust, max(map(len, column)))
        for number, column in enumerate(zip(*lines, strict=True))
    ]
    return "\n".join(
        "  ".join(
            pad(cell, width) for cell, (pad, width) in zip(line, columns, strict=True)
        ).rstrip()
        for line in lines
    )
