"""Documents as sentences, in sections or in speakers' turns."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from t2t import files, storage
from t2t.console import log
from t2t.errors import UserError
from t2t.sentences import split_sentences
from t2t.tables.records import json_rows

Part = tuple[str, str]  # A section's or a speaker's name, which may be empty, and the text.
_FIELDS = {"sections", "utterances", "annotations"}


class Sentence(NamedTuple):
    text: str
    opens: str | None = None  # The name of the section or turn that it starts.


Document = list[Sentence]


def as_document(parts: Iterable[Part], language: str) -> Document:
    return [
        Sentence(own.text, (not place and name) or None)
        for name, text in parts
        for place, own in enumerate(split_sentences(text, language))
    ]


def as_parts(document: Document) -> list[Part]:
    starts = [n for n, own in enumerate(document) if own.opens or not n]
    return [
        (document[start].opens or "", " ".join(own.text for own in document[start:end]))
        for start, end in itertools.pairwise([*starts, len(document)])
    ]


def _parts(row: dict[str, Any]) -> list[Part]:
    if "sections" in row:
        return [(own["name"].strip(), own["text"].strip()) for own in row["sections"]]
    if "utterances" in row:  # Taskmaster. One turn may be several utterances.
        turns = itertools.groupby(row["utterances"], lambda own: own["speaker"].lower())
        return [(name, "\n".join(own["text"] for own in turn)) for name, turn in turns]
    # WikiSection. A section's subsections follow it, with the same label.
    sections = itertools.groupby(row["annotations"], lambda own: own["sectionLabel"])
    return [("abstract", row.get("abstract", "").strip())] + [
        (
            label.rpartition(".")[2],
            "\n".join(row["text"][own["begin"] :][: own["length"]] for own in section),
        )
        for label, section in sections
    ]


def _rows(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    first = next(filter(str.strip, files.read_lines(path, encoding)), "").strip()
    if first.startswith("{") and first.endswith("}") and files.file_format(path) == "jsonl":
        return ((f"line {n}", row) for n, row in files.read_json_lines(path, encoding))
    if first == "{":
        content = files.read_json_value(path, encoding)
        if _FIELDS & content.keys():  # One document, and not a list of them under some name.
            return iter([("at its start", content)])
    return json_rows(path, encoding)


def structured_files(corpus: Path, encoding: str) -> list[Path]:
    """Those of a folder, or the one file, whose documents have sections or speakers."""

    def has_parts(path: Path) -> bool:
        if files.file_format(path) not in ("json", "jsonl") or path.name == "report.json":
            return False
        _, row = next(_rows(path, encoding), ("", None))
        if not isinstance(row, dict):
            return False
        return bool(_FIELDS & row.keys() - {"annotations"}) or "sectionLabel" in str(
            row.get("annotations")
        )

    paths = [path for path, _ in storage.files_under(corpus)] if corpus.is_dir() else [corpus]
    found = list(filter(has_parts, paths)) if corpus.exists() else []
    if found and (others := [path.name for path in paths if path not in found]):
        log.warning(f"Left out {len(others)} files without sections: {', '.join(others[:5])}")
    return found


def read_parts(path: Path, encoding: str) -> Iterator[list[Part]]:
    for where, row in _rows(path, encoding):
        try:
            yield _parts(row)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path}, {where}: expected sections, each with a name and a text, or a document "
                f"of WikiSection or Taskmaster ({error!r})."
            ) from None
