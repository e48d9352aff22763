"""Facts, and the patterns that state them, from the files of LAMA, ParaRel and LPAQA."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from t2t import files, storage
from t2t.console import log
from t2t.errors import require

SUBJECT, ANSWER = "[X]", "[Y]"


class Fact(NamedTuple):
    subject: str
    answer: str


@dataclasses.dataclass(frozen=True)
class Relation:
    name: str
    facts: Sequence[Fact]
    patterns: Sequence[str]  # The first is LAMA's. Any others mean the same.
    prompts: Sequence[str]  # More to choose among.


def is_pattern(text: str) -> bool:
    return text.count(SUBJECT) == text.count(ANSWER) == 1


def _by_relation(folder: Path) -> dict[str, list[Path]]:
    require(folder.is_dir(), f"{folder}: there is no such folder.")
    found: dict[str, list[Path]] = {}
    for path, _ in storage.files_under(folder):
        if files.file_format(path) == "jsonl":
            found.setdefault(files.plain_name(path).stem, []).append(path)
    require(found, f"{folder} holds no files named RELATION.jsonl.")
    return found


def _texts(path: Path, *fields: tuple[str, ...]) -> Iterator[list[str]]:
    """Of each row. A field may have any of several names."""
    for number, row in files.read_json_lines(path):
        found = [next((row[name] for name in names if name in row), "") for names in fields]
        for text, names in zip(found, fields, strict=True):
            is_text = isinstance(text, str) and text.strip()
            require(is_text, f"{path}, line {number}: expected text named {' or '.join(names)}.")
        yield [text.strip() for text in found]


def _patterns(path: Path) -> dict[str, list[str]]:
    """From a file for each relation, or from one that names them."""
    names = "pattern", "template"
    if path.is_file():
        rows = list(_texts(path, ("relation",), names))
    else:
        paths = ((name, own) for name, found in _by_relation(path).items() for own in found)
        rows = [[name, text] for name, own in paths for [text] in _texts(own, names)]
    if unfit := [text for _, text in rows if not is_pattern(text)]:
        log.warning(f"Left out {len(unfit)} patterns of {path} that lack one [X] and one [Y].")
    found: dict[str, list[str]] = {}
    for name, text in rows:
        found.setdefault(name, []).extend([text] * is_pattern(text))
    return found


def read_relations(facts: Path, patterns: Path, prompts: Sequence[Path]) -> list[Relation]:
    stated, others, relations = _patterns(patterns), list(map(_patterns, prompts)), []
    for name, paths in _by_relation(facts).items():
        if not stated.get(name):
            log.warning(f"Left out {name}, for which {patterns} has no pattern.")
            continue
        rows = (row for path in paths for row in _texts(path, ("sub_label",), ("obj_label",)))
        own = list(dict.fromkeys(map(Fact._make, rows)))
        more = [text for found in others for text in found.get(name, ())]
        relations.append(Relation(name, own, list(dict.fromkeys(stated[name])), more))
    require(relations, f"No relation has both facts in {facts} and a pattern in {patterns}.")
    return relations
