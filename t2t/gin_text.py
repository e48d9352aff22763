"""Writes a job as the gin file that runs it again, and checks the values that gin gives."""

import dataclasses
import math
import os
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

HEADER = "from __gin__ import dynamic_registration\nimport t2t\n"


def literal(value: Any) -> str:
    """Text stays a quoted string whatever it holds."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if dataclasses.is_dataclass(value):
        return f"@{_selector(type(value))}()"
    return "1e999" if value == math.inf else repr(value)


def has_type(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return any(has_type(value, argument) for argument in arguments)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(has_type(v, arguments[0]) for v in value)
    if origin is Mapping:
        return isinstance(value, dict) and all(has_type(key, arguments[0]) for key in value)
    if hint in (int, float, bool, str, type(None)):
        return type(value) is hint or (hint is float and type(value) is int)
    return callable(value) or dataclasses.is_dataclass(value)


def _selector(kind: type) -> str:
    return f"{'t2t' if kind.__module__.startswith('t2t.') else kind.__module__}.{kind.__name__}"


def _parts(settings: Any) -> Iterator[Any]:
    yield settings
    for value in vars(settings).values():
        if dataclasses.is_dataclass(value):
            yield from _parts(value)


def _own_values(settings: Any) -> dict[str, Any]:
    """Without the parts whose class the field already names: those are built unasked."""
    fields = ((field, getattr(settings, field.name)) for field in dataclasses.fields(settings))
    return {f.name: value for f, value in fields if not dataclasses.is_dataclass(f.type)}


def bindings(job: Any) -> dict[str, Any]:
    """Every setting, by names such as `Training.steps`."""
    return {
        f"{type(part).__name__}.{name}": value
        for part in _parts(job)
        for name, value in _own_values(part).items()
    }


def gin_text(job: Any) -> str:
    modules = {_selector(type(part)).rpartition(".")[0] for part in _parts(job)} - {"t2t"}
    blocks = [HEADER + "".join(f"import {module}\n" for module in sorted(modules))]
    blocks.append(f"JOB = @{_selector(type(job))}\n")
    for part in _parts(job):
        values = _own_values(part).items()
        blocks.append("".join(f"{_selector(type(part))}.{k} = {literal(v)}\n" for k, v in values))
    return "\n".join(blocks)
