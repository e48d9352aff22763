"""Pairs of texts from a table: TSV, CSV or JSON lines."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t import files
from t2t.errors import UserError, require
from t2t.languages import find_language

Direction = tuple[str, str]

_COLUMN_NAMES = (
    ("inputs", "targets"),
    ("input", "target"),
    ("source", "target"),
    ("src", "tgt"),
    ("input", "output"),
    ("text", "label"),
)
_OPENING_ROWS = 20
# What a spreadsheet makes of a cell that holds a quote.
_SPREADSHEET_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)+"')


def _find_columns(names: Sequence[str], direction: Direction | None) -> tuple[int, int] | None:
    plain = [name.strip().lower().removeprefix("translation.") for name in names]
    candidates: list[tuple[Sequence[str | None], tuple[str, str]]]
    candidates = [(plain, wanted) for wanted in _COLUMN_NAMES]
    if direction is not None:
        # Language names go first: beside them, a column "source" names where the row is from.
        candidates.insert(0, ([find_language(name) for name in plain], direction))
    for found, (first, second) in candidates:
        if first in found and second in found and first != second:
            return found.index(first), found.index(second)
    return None


def _no_columns(where: str, names: Sequence[str], direction: Direction | None) -> UserError:
    choices = [" and ".join(pair) for pair in filter(None, (direction, *_COLUMN_NAMES[:3:2]))]
    found = ", ".join(repr(name[:30]) for name in names[:8])
    return UserError(f"{where}: expected columns named {', or '.join(choices)}; found {found}.")


def _json_pairs(path: Path, direction: Direction | None) -> Iterator[tuple[str, str]]:
    columns_by_names: dict[tuple[str, ...], tuple[int, int] | None] = {}
    for number, record in files.read_json_lines(path):
        if isinstance(record.get("translation"), dict):
            record = record["translation"]
        names, values = tuple(record), tuple(record.values())
        if names not in columns_by_names:
            columns_by_names[names] = _find_columns(names, direction)
        if (columns := columns_by_names[names]) is None:
            raise _no_columns(f"{path}, line {number}", names, direction)
        first, second = (_as_text(values[i], f"{path}, line {number}: {names[i]}") for i in columns)
        yield first, second


def _as_text(value: Any, where: str) -> str:
    if type(value) not in (str, int):
        raise UserError(f"{where} should be text, but is {value!r:.40}.")
    return str(value)


def _tsv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(files.read_lines(path), 1):
        cells = line.split("\t")
        if '""' in line and any(map(_SPREADSHEET_QUOTED.fullmatch, cells)):
            raise UserError(
                f"{path}, line {number}: a cell is quoted as spreadsheets do it, but in TSV a "
                "quote is an ordinary character. Export the sheet as CSV instead."
            )
        yield number, cells


def _csv_rows(path: Path, header_line: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(files.MAX_LINE_BYTES)
    lines = (line + "\n" for line in files.read_lines(path))
    delimiter = max(",;\t", key=header_line.count)
    spaced = f"{delimiter} " in header_line
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: not valid CSV ({error}).") from None


def _delimited_pairs(path: Path, direction: Direction | None) -> Iterator[tuple[str, str]]:
    is_csv = files.file_format(path) == "csv"
    if is_csv:
        opening = itertools.islice(files.read_lines(path), _OPENING_ROWS)
        header_line = next((line for line in opening if re.search(r"\w\W*[,;\t]\W*\w", line)), "")
        rows = _csv_rows(path, header_line)
    else:
        rows = _tsv_rows(path)
    rows = (row for row in rows if any(map(str.strip, row[1])))
    opening_rows = list(itertools.islice(rows, _OPENING_ROWS))
    if not opening_rows:
        return
    # Rows of one cell may be a title above the header.
    at = next((i for i, (_, cells) in enumerate(opening_rows) if sum(map(bool, cells)) > 1), 0)
    number, header = opening_rows[at]
    columns, start = _find_columns(header, direction), at + 1
    if columns is None:
        # Two columns need no header, unless the first row looks like one for other languages.
        if is_csv or len(header) != 2 or all(map(find_language, header)):
            raise _no_columns(f"{path}, line {number}", header, direction)
        columns, start = (0, 1), 0
    for number, cells in itertools.chain(opening_rows[start:], rows):
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise UserError(f"{path}, line {number}: {len(cells)} columns, not {len(header)}.")
        yield cells[columns[0]], cells[columns[1]]


def read_table(path: Path, direction: Direction | None = None) -> Iterator[tuple[str, str]]:
    """Each row's input and target. With a direction, columns may be named by language."""
    kind = files.file_format(path)
    require(
        kind in ("tsv", "txt", "csv", "jsonl", "json"),
        f"{path}: a table's name must end in .tsv, .csv or .jsonl. For two files with a sentence "
        "on each line, give both: SOURCE,TARGET.",
    )
    return (_json_pairs if kind.startswith("json") else _delimited_pairs)(path, direction)
