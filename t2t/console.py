"""Progress and notices on standard error, and tables for either stream."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

log = logging.getLogger("t2t")

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(label + record.getMessage(), file=sys.stderr)


log.addHandler(_AboveProgressBars())
log.setLevel(logging.INFO)
log.propagate = False


def progress(iterable: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar on a terminal once work has taken a moment, and nothing elsewhere."""
    quiet = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
    defaults = {"disable": quiet, "delay": 1, "leave": False, "dynamic_ncols": True}
    return tqdm(iterable, **(defaults | options))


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
