"""Writes a job as the gin file that runs it again."""

import dataclasses
import math
import os
from collections.abc import Iterator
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
