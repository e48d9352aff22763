"""Texts from the columns of a user's table, in any of the usual formats."""

from collections.abc import Iterator
from pathlib import Path

from t2t import files
from t2t.errors import require
from t2t.tables import delimited, records, tmx
from t2t.tables.columns import Direction, Reading, Wanted

__all__ = ["FORMATS", "Direction", "Reading", "Wanted", "read_table"]

_READERS = {
    **dict.fromkeys(("tsv", "tab", "txt", "csv"), delimited.read),
    **dict.fromkeys(("jsonl", "ndjson", "json", "parquet"), records.read),
    "tmx": tmx.read,
}
FORMATS = tuple(_READERS)


def read_table(path: Path, wanted: Wanted) -> Iterator[tuple[str, ...]]:
    """Each row's input and target, or its one text. Rows with neither are passed over."""
    kind = files.file_format(path)
    require(
        kind in _READERS,
        f"{path}: a table's name must end in .tsv, .csv, .jsonl, .json, .parquet or .tmx. Export a "
        "spreadsheet as CSV. For two files with a sentence on each line, give both: SOURCE,TARGET.",
    )
    return (row for row in _READERS[kind](path, wanted) if any(map(str.strip, row[: wanted.width])))
