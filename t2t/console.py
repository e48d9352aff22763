"""Progress and notices on standard error, and tables for either stream."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm

log = logging.getLogger("t2t")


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


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in lines
    )
