"""TSV and CSV."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from t2t import files
from t2t.errors import UserError
from t2t.languages import find_language
from t2t.tables.columns import Wanted

_OPENING_ROWS = 20
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_Row = tuple[int, list[str]]  # With the line on which it starts.


def _has_spreadsheet_quotes(path: Path, lines: Iterable[str]) -> bool:
    """Whether a TSV's quotes wrap its cells. A spreadsheet wraps either all, or those that hold a
    quote and perhaps those that hold a comma. Any other use shows that quotes are just text."""
    seen: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if '"' not in line:
            if "\t" in line.strip():
                seen.setdefault("bare with comma" if "," in line else "bare", number)
            continue
        for cell in line.split("\t"):
            if wrapped := _QUOTED.fullmatch(cell):
                kind = "doubled" if '"' in wrapped[1] else "comma" if "," in cell else "needless"
            elif '"' in cell:
                return False
            else:
                kind = (
                    "bare with comma"
                    if "," in cell
                    else "bare"
                    if re.search(r"[^\d.-]", cell)
                    else ""
                )
            seen.setdefault(kind, number)
    has_bare = bool(seen.keys() & {"bare", "bare with comma"})
    if "needless" in seen or not has_bare:
        return not has_bare and bool(seen.keys() - {""})
    if "comma" in seen and not seen.keys() & {"doubled", "bare with comma"}:
        raise UserError(
            f"{path}, line {seen['comma']}: cells with a comma are in quotes, as a spreadsheet "
            "saves them. Add --quotes spreadsheet to remove those, or --quotes text to keep them."
        )
    return "doubled" in seen


def _quoted_rows(path: Path, lines: Iterable[str], delimiter: str, spaced: bool) -> Iterator[_Row]:
    csv.field_size_limit(files.MAX_LINE_BYTES)
    # The csv module would end a row at a carriage return too.
    marked = (line.replace("\r", "\udc0d") + "\n" for line in lines)
    reader = csv.reader(marked, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, [cell.replace("\udc0d", "\r") for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {start}: not valid CSV ({error}). Is a quote open?"
        ) from None


def _rows(path: Path, wanted: Wanted) -> Iterator[_Row]:
    def lines() -> Iterator[str]:
        return files.read_lines(path, wanted.reading.encoding)

    if files.file_format(path) != "csv":
        quotes = wanted.reading.quotes
        if quotes == "spreadsheet" or (quotes is None and _has_spreadsheet_quotes(path, lines())):
            return _quoted_rows(path, lines(), "\t", spaced=False)
        return enumerate((line.split("\t") for line in lines()), 1)

    opening = list(itertools.islice(filter(str.strip, lines()), _OPENING_ROWS))
    for line, delimiter in itertools.product(opening, ",;\t|"):
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
        if wanted.find(cells, str(path)) and (len(cells) > 1 or wanted.width == 1):
            return _quoted_rows(path, lines(), delimiter, spaced=f"{delimiter} " in line)
    delimiter = max("\t;,", key=lambda own: sum(own in line for line in opening))
    return _quoted_rows(path, lines(), delimiter, spaced=False)


def _looks_like_names(cells: Sequence[str], below: Sequence[_Row]) -> bool:
    def are_words(own: Sequence[str]) -> bool:
        return all(re.fullmatch(r"[A-Za-z][\w.-]{0,24}\w", cell.strip()) for cell in own)

    is_unlike = bool(below) and not any(are_words(own) for _, own in below)
    return all(map(find_language, (c[:40] for c in cells))) or (are_words(cells) and is_unlike)


def _layout(
    path: Path, opening: Sequence[_Row], wanted: Wanted
) -> tuple[tuple[int, ...], int, list[str] | None]:
    """The columns, the first row of data, and the header. Anything above a header is a title."""
    if columns := wanted.numbered:
        return columns, 0, None
    for index, (number, cells) in enumerate(opening):
        if columns := wanted.find(cells, f"{path}, line {number}"):
            is_title = all(sum(map(bool, above)) < len(cells) for _, above in opening[:index])
            if is_title or wanted.width == 1:
                return columns, index + 1, cells
    at = next((i for i, (_, cells) in enumerate(opening) if sum(map(bool, cells)) > 1), 0)
    number, first = opening[at]
    is_plain_pair = wanted.width == 2 and not any(first[2:]) and len(first) >= 2
    if (
        not is_plain_pair
        or wanted.reading.columns
        or _looks_like_names(first[:2], opening[at + 1 :])
    ):
        raise wanted.not_found(first, f"{path}, line {number}")
    return (0, 1), 0, None


def read(path: Path, wanted: Wanted) -> Iterator[tuple[str, ...]]:
    rows = (row for row in _rows(path, wanted) if any(map(str.strip, row[1])))
    if not (opening := list(itertools.islice(rows, _OPENING_ROWS))):
        return
    columns, start, header = _layout(path, opening, wanted)
    named = header or (opening[0][1] if wanted.numbered else ["", "x"])
    width = max(1 + max(i for i, name in enumerate(named) if name.strip()), 1 + max(columns))
    for number, cells in itertools.chain(opening[start:], rows):
        if len(cells) < width or (len(cells) > len(named) and any(cells[len(named) :])):
            cause = "Cells that hold the separator or a line break must be in quotes"
            if files.file_format(path) != "csv":
                cause = (
                    "If cells are in quotes as a spreadsheet saves them, add --quotes spreadsheet"
                )
            raise UserError(f"{path}, line {number}: {len(cells)} columns, not {width}. {cause}.")
        if cells != header:  # Files that were joined repeat it.
            yield tuple([cells[column] for column in columns])
