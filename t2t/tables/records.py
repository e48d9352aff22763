"""JSON lines, JSON and Parquet, whose rows name their own fields."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from t2t import files
from t2t.errors import UserError
from t2t.tables.columns import Wanted

_Rows = Iterator[tuple[str, Any]]  # Each with its place.


def _items(path: Path, content: Any) -> list:
    """A list of rows, perhaps under some name, or a list or mapping for each column."""
    if isinstance(content, dict):
        lists = [own for own in content.values() if isinstance(own, list)]
        if len(lists) == 1:
            return lists[0]
        if len(lists) == len(content):
            return [dict(zip(content, own, strict=True)) for own in itertools.zip_longest(*lists)]
        if all(isinstance(own, dict) for own in content.values()):
            keys = dict.fromkeys(key for own in content.values() for key in own)
            if all(key.isdecimal() for key in keys):  # As pandas saves a table.
                return [{name: own.get(key) for name, own in content.items()} for key in keys]
            return list(content.values())
    if not isinstance(content, list):
        raise UserError(f"{path} should hold a list of objects.")
    return content


def json_rows(path: Path, encoding: str) -> _Rows:
    """Either ending may hold either kind of JSON. Lines are told by a row on the first."""
    first = next(filter(str.strip, files.read_lines(path, encoding)), "{}").strip()
    try:
        row = orjson.loads(first)
        is_lines = isinstance(row, dict) and (
            "translation" in row
            or not all(isinstance(v, list | dict) for v in row.values())
            or not row
        )
        is_lines &= files.file_format(path) != "json" or not _is_wrapper(row)
    except orjson.JSONDecodeError:
        is_lines = files.file_format(path) != "json" and first[0] != "[" and first != "{"
    if is_lines:
        return ((f"line {number}", row) for number, row in files.read_json_lines(path, encoding))
    items = _items(path, files.read_json_value(path, encoding))
    return ((f"item {number}", row) for number, row in enumerate(items, 1))


def _is_wrapper(value: Any) -> bool:
    """Such as {"version": 1, "data": [...]}."""
    return isinstance(value, dict) and isinstance(value.get("data"), list)


def _parquet_rows(path: Path) -> _Rows:
    from t2t.parquet import read_rows  # pyarrow is slow to import.

    for number, row in read_rows(path):
        if isinstance(row, str):
            raise UserError(f"{path}, row {number}: {row}.")
        yield f"row {number}", row


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """With `translation.en` for {"translation": {"en": ...}}."""
    if dict not in map(type, row.values()):
        return row
    flat: dict[str, Any] = {}
    for name, value in row.items():
        flat |= (
            {f"{name}.{k}": v for k, v in value.items()} if type(value) is dict else {name: value}
        )
    return flat


def _mentions(entities: Any, text: str, where: str) -> str:
    """As JSON: a list of [start, end, kind]."""
    found = []
    for own in entities if isinstance(entities, list) else [entities]:
        match own:
            case [int() | float() as start, int() | float() as end, *rest]:
                kind = rest[0] if rest else ""
            case {"start": int() | float() as start, "end": int() | float() as end}:
                kind = own.get("label", own.get("type", ""))
            case _:
                raise UserError(f"{where}: an entity is [start, end, type], not {own!r:.40}.")
        if start % 1 or end % 1 or not 0 <= start < end <= len(text):
            raise UserError(
                f"{where}: the entity {own!r:.60} is not within the text's {len(text)} characters."
            )
        found.append((int(start), int(end), str(kind)))
    return orjson.dumps(found).decode()


def read(path: Path, wanted: Wanted) -> Iterator[tuple[str, ...]]:
    is_parquet = files.file_format(path) == "parquet"
    known: dict[tuple[str, ...], list[str]] = {}
    for where, row in (
        _parquet_rows(path) if is_parquet else json_rows(path, wanted.reading.encoding)
    ):
        if isinstance(row, list) and len(row) == wanted.width:
            row = dict(zip(("inputs", "targets"), row, strict=False))
        elif isinstance(row, str) and wanted.width == 1:
            row = {"text": row}
        if not isinstance(row, dict):
            raise UserError(f"{path}, {where}: expected an object, but found {row!r:.40}.")
        if (names := tuple(row := _flat(row))) not in known:
            if not (columns := wanted.find(names, f"{path}, {where}")):
                raise wanted.not_found(names, f"{path}, {where}")
            known[names] = [names[column] for column in columns]
        texts = [row[name] for name in known[names]]
        if not any(text is not None for text in texts):
            continue
        for name, text in zip(known[names], texts, strict=True):
            if not isinstance(text, str | int | float):
                raise UserError(f"{path}, {where}: {name} should be text, but is {text!r:.40}.")
        if wanted.entities and row.get("entities") is not None:
            texts.append(_mentions(row["entities"], str(texts[0]), f"{path}, {where}"))
        yield tuple(map(str, texts))
