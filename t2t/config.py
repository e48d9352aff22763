"""Builds a job from gin files and bindings. No other module imports gin."""

import dataclasses
import functools
import importlib.util  # noqa: F401  gin uses this without importing it.
import inspect
import os
import re
import sys
import types
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import gin

import t2t
from t2t import files
from t2t.errors import UserError, require, require_one_of
from t2t.gin_text import HEADER, has_type, literal

_BUILT_IN = Path(str(resources.files("t2t.gin_configs")))
# Only files. gin's look-up in packages logs an error for every folder that it tries in vain.
del gin.config._FILE_READERS[1:]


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
    # Where `include` looks. gin's own function can only append to this list.
    gin.config._LOCATION_PREFIXES[:] = [str(path.parent.absolute()), str(_BUILT_IN), ""]
    if (folder := str(path.parent.absolute())) not in sys.path and _BUILT_IN not in path.parents:
        sys.path.append(folder)
    _parse("\n".join(files.read_lines(path)) + "\n", str(path))


def _bindings_of(configurable: Any) -> dict[str, Any]:
    try:
        gin.get_configurable(configurable)
    except ValueError:  # Nothing mentions it.
        return {}
    return gin.get_bindings(configurable)


def _holds_functions(value: Any) -> bool:
    return any(map(inspect.isfunction, value if isinstance(value, list | tuple) else [value]))


def _bound(value: Any) -> Any:
    """Functions with their bindings as plain arguments, so that they work where gin is not."""
    if isinstance(value, list | tuple):
        return list(map(_bound, value))
    function = inspect.unwrap(
        value, stop=lambda own: own.__code__.co_filename != gin.config.__file__
    )
    arguments = _bindings_of(function)
    return functools.partial(function, **arguments) if arguments else function


def _build(kind: Any) -> Any:
    """An instance with its bindings. A field that holds settings is built likewise, unasked."""
    values = _bindings_of(kind)
    for field in dataclasses.fields(kind):
        name = f"{kind.__name__}.{field.name}"
        if field.name in values:
            value, expected = values[field.name], getattr(field.type, "__name__", field.type)
            require(has_type(value, field.type), f"{name} takes {expected}, but got {value!r}.")
        elif dataclasses.is_dataclass(field.default_factory):
            values[field.name] = _build(field.default_factory)
        else:
            is_unset = field.default is field.default_factory is dataclasses.MISSING
            require(not is_unset, f"{name} is not set.")
    built = kind(**values)
    functions = {name: own for name, own in vars(built).items() if _holds_functions(own)}
    return dataclasses.replace(built, **{name: _bound(own) for name, own in functions.items()})


def _job_named_in_files() -> Any:
    try:
        return gin.query_parameter("%JOB").configurable.wrapped
    except (ValueError, AttributeError):
        raise UserError(
            "The gin files name no job. Add a line such as: JOB = @t2t.Finetune"
        ) from None


def _with_gins_imports(job: Any) -> Any:
    """A run's config.gin must still find the tasks that a gin file's `import` registered."""
    names = sorted({statement.module for statement in gin.config._IMPORTS})
    own = [name for name in names if name.partition(".")[0] not in ("t2t", "__gin__")]
    if not (own and hasattr(job, "data")):
        return job
    found = [sys.modules[name] for name in own]
    # A lone file is named by its path, so that it is found from any folder.
    named = [m.__name__ if m.__package__ else m.__file__ or m.__name__ for m in found]
    imports = list(dict.fromkeys([*job.data.imports, *named]))
    return dataclasses.replace(job, data=dataclasses.replace(job.data, imports=imports))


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
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For a gin file's imports.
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
        modules = re.findall(r"(?:^|@)(t2t\.corpus\.\w+)\.", whole)
        imports = "".join(f"import {module}\n" for module in set(modules))
        _parse(HEADER + imports + whole, f"--set {binding}")
    return _with_gins_imports(_build(kind))
