"""Sentence pairs as the text of a table that `read_table` gives back unchanged."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import orjson

from t2t.errors import require


def table_format(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    require(kind in ("tsv", "csv", "jsonl"), f"{path} must end in .tsv, .csv or .jsonl.")
    return kind


def _cell(text: str) -> str:
    """A spreadsheet takes no cell that starts with a space for a formula, and we drop the space."""
    text = " ".join(text.replace("\t", " ").splitlines())
    return " " * text.startswith(("=", "+", "-", "@")) + text


def pair_rows(
    kind: str, languages: Sequence[str], pairs: Iterable[Sequence[str]], *, header: bool
) -> bytes:
    if kind == "jsonl":
        rows = (dict(zip(languages, pair, strict=True)) for pair in pairs)
        return b"".join(orjson.dumps(row) + b"\n" for row in rows)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if kind == "tsv" else ",", lineterminator="\n")
    writer.writerows([*[languages] * header, *(map(_cell, pair) for pair in pairs)])
    return text.getvalue().encode()
