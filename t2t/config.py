"""Builds a job from gin files and bindings. No other module imports gin."""

import dataclasses
import importlib.util  # noqa: F401  gin uses this without importing it.
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import gin

import t2t
from t2t import files
from t2t.errors import UserError, require, require_one_of
from t2t.gin_text import HEADER, literal

_BUILT_IN = Path(str(resources.files("t2t.gin_configs")))


def model_file(size: str) -> str:
    """The gin file for `--model`: a built-in size, or a file of the user's."""
    if size.endswith(".gin"):
        return size
    name = re.sub(r"[-./]", "_", size.lower())
    require_one_of("model size", name, sorted(path.stem for path in _BUILT_IN.glob("models/*.gin")))
    return str(_BUILT_IN / "models" / f"{name}.gin")


def _suggest_name(problem: str, origin: str) -> None:
    if unknown := re.search(r"resolve selector t2t\.(\w+)", problem):
        require_one_of(f"name in {origin}:", unknown[1], t2t.__all__)
    if unknown := re.search(r"'t2t\.(\w+)' doesn't have a parameter named '(\w+)'", problem):
        names = [field.name for field in dataclasses.fields(getattr(t2t, unknown[1]))]
        require_one_of(f"{unknown[1]} setting in {origin}:", unknown[2], names)


def _parse(text: str, origin: str) -> None:
    try:
        gin.parse_config(text)
    except Exception as error:  # gin lets out whatever its tokenizer or an import raises.
        problem = str(error).strip().replace("In bindings string line", "In line")
        _suggest_name(problem, origin)
        if "No configurable matching" in problem:
            problem += f"\nWrite names as t2t.Training.steps, in a file that starts:\n{HEADER}"
        elif "Unable to parse value" in problem or "malformed" in problem:
            problem += "\nText needs quotes, as in --set 'Optimizer.name=\"adamw\"'."
        raise UserError(f"{origin}: {problem.rstrip()}") from None


def _parse_file(name: str) -> None:
    path = next((path for path in (Path(name), _BUILT_IN / name) if path.is_file()), None)
    if path is None:
        raise UserError(f"{name}: there is no such gin file, here or among the built-in ones.")
    # Where `include` looks. gin's own function only appends to this list, and its look-up in the
    # working folder fails if a plain folder of the same name, such as `models`, can be imported.
    gin.config._LOCATION_PREFIXES[:] = [str(path.parent.absolute()), str(_BUILT_IN), ""]
    _parse("\n".join(files.read_lines(path)) + "\n", str(path))


def _has_type(value: Any, hint: Any) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return any(_has_type(value, argument) for argument in arguments)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_has_type(v, arguments[0]) for v in value)
    if hint in (int, float, bool, str, type(None)):
        return type(value) is hint or (hint is float and type(value) is int)
    return callable(value) or dataclasses.is_dataclass(value)


def _build(kind: Any) -> Any:
    """An instance with its bindings. A field that holds settings is built likewise, unasked."""
    try:
        gin.get_configurable(kind)
    except ValueError:  # Nothing mentions it.
        values = {}
    else:
        values = gin.get_bindings(kind)
    for field in dataclasses.fields(kind):
        name = f"{kind.__name__}.{field.name}"
        if field.name in values:
            value, expected = values[field.name], getattr(field.type, "__name__", field.type)
            require(_has_type(value, field.type), f"{name} takes {expected}, but got {value!r}.")
        elif dataclasses.is_dataclass(field.default_factory):
            values[field.name] = _build(field.default_factory)
        else:
            require(field.default is not dataclasses.MISSING, f"{name} is not set.")
    return kind(**values)


def _job_named_in_files() -> Any:
    try:
        return gin.query_parameter("%JOB").configurable.wrapped
    except (ValueError, AttributeError):
        raise UserError(
            "The gin files name no job. Add a line such as: JOB = @t2t.Finetune"
        ) from None


def build_job(
    job: str | None,
    gin_files: Iterable[str] = (),
    flags: Mapping[str, Any] = types.MappingProxyType({}),
    bindings: Iterable[str] = (),
) -> Any:
    """Files apply first, then flags, then bindings. Without `job`, the files' JOB names it.

    Flags are bindings by name, such as `Training.steps`, where `JOB.out` means the job's own field.
    """
    gin.clear_config()
    for name in gin_files:
        _parse_file(name)
    kind = getattr(t2t, job) if job else _job_named_in_files()
    for name, value in flags.items():
        owner, _, field = name.partition(".")
        target = kind if owner == "JOB" else getattr(t2t, owner)
        fields = {field.name for field in dataclasses.fields(target)}
        require(field in fields, f"A {kind.__name__} job has no setting {field}.")
        _parse(HEADER + f"t2t.{target.__name__}.{field} = {literal(value)}", name)
    for binding in bindings:
        # `Training.steps=5` and `@SpanCorruption()` may leave out the `t2t.`.
        whole = re.sub(r"^\s*(?=[A-Z]\w*\.)", "t2t.", binding)
        whole = re.sub(r"^([^='\"]*=\s*@)(?=[A-Z]\w*\()", r"\1t2t.", whole)
        _parse(HEADER + whole, f"--set {binding}")
    return _build(kind)
