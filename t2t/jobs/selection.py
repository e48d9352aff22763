"""Which data a job uses, as the command line and gin files name it."""

import collections
import dataclasses
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.sources import AlignedLines, Source, Table
from t2t.data.tables import Direction
from t2t.data.tasks import (
    TRAIN,
    VALIDATION,
    Task,
    TaskGroup,
    TextTask,
    corpus_tasks,
    task_prefix,
    tasks_of,
    translation_task,
)
from t2t.errors import UserError, require
from t2t.files import require_file
from t2t.languages import find_language, language_tag


@dataclasses.dataclass(frozen=True, kw_only=True)
class Data:
    corpus: str | None = None
    tasks: Sequence[str] = ()  # Names of seqio tasks and mixtures.
    pairs: Sequence[str] = ()  # "en:de=SOURCE,TARGET" or "en:de=TABLE".
    examples: Sequence[str] = ()  # "PREFIX=TABLE".
    valid: Sequence[str] = ()  # Validation data for one of `pairs` or `examples`, written alike.
    imports: Sequence[str] = ()  # Modules or Python files that register tasks.

    def absolute(self) -> "Data":
        """The same data, from whichever folder the job is run again."""

        def whole(entries: Sequence[str]) -> list[str]:
            split = (_split(entry) for entry in entries)
            return [f"{key}={','.join(map(os.path.abspath, paths))}" for key, paths in split]

        return dataclasses.replace(
            self,
            corpus=self.corpus and os.path.abspath(self.corpus),
            pairs=whole(self.pairs),
            examples=whole(self.examples),
            valid=whole(self.valid),
            imports=[os.path.abspath(name) if _is_file(name) else name for name in self.imports],
        )

    def all_tasks(self) -> list[Task]:
        return tasks_of(self.groups(SpanCorruption()))

    def groups(self, objective: Objective) -> list[TaskGroup]:
        tasks = corpus_tasks(Path(self.corpus), objective) if self.corpus else []
        groups = [TaskGroup([task]) for task in tasks + self.file_tasks()]
        if self.tasks:
            load_tasks(self.imports)
            from t2t.seqio_bridge.registry import look_up  # TensorFlow costs seconds to import.

            groups += [group for name in self.tasks for group in look_up(name)]
        require(groups, "No data was given. Use --corpus, --pairs, --examples or --task.")
        counts = collections.Counter(task.name for task in tasks_of(groups))
        name, count = counts.most_common(1)[0]
        require(count == 1, f"The task {name} is given {count} times.")
        return groups

    def file_tasks(self) -> list[TextTask]:
        # By direction for translation, and by prefix otherwise.
        splits: dict[Direction | str, dict[str, list[Source]]] = {}
        for entries, read_key in ((self.pairs, _direction), (self.examples, task_prefix)):
            for name, paths in map(_split, entries):
                key = read_key(name)
                splits.setdefault(key, {TRAIN: []})[TRAIN].append(_source(key, paths))
        for name, paths in map(_split, self.valid):
            languages = tuple(map(find_language, name.split(":")))
            found = [key for key in splits if key in (languages, task_prefix(name))]
            require(found, f"--valid {name}=... matches none of --pairs and --examples.")
            splits[found[0]].setdefault(VALIDATION, []).append(_source(found[0], paths))
        return [
            TextTask(
                name=re.sub(r"[\s:]+", "_", key).strip("_") or "examples", splits=own, prefix=key
            )
            if isinstance(key, str)
            else translation_task(key, own)
            for key, own in splits.items()
        ]


def _split(entry: str) -> tuple[str, list[Path]]:
    key, equals, value = entry.partition("=")
    require(
        equals and value,
        f"Cannot read {entry!r}. Write en:de=SOURCE,TARGET, en:de=TABLE or PREFIX=TABLE.",
    )
    # A comma may also be part of a name, so the reading under which the files exist is taken.
    commas = [match.start() for match in re.finditer(",", value)]
    readings = [[value], *([value[:at], value[at + 1 :]] for at in commas)]
    paths = [[Path(os.path.expanduser(name)) for name in reading] for reading in readings]
    found = next((r for r in paths if all(map(Path.exists, r))), paths[min(1, len(commas))])
    for path in found:
        require_file(path)
    return key, found


def _direction(text: str) -> Direction:
    require(text.count(":") == 1, f"Expected two languages, such as en:de, but got {text!r}.")
    source, target = text.split(":")
    return language_tag(source), language_tag(target)


def _source(key: Direction | str, paths: list[Path]) -> Source:
    if len(paths) == 2:
        return AlignedLines(*paths)
    return Table(paths[0], None if isinstance(key, str) else key)


def _is_file(name: str) -> bool:
    return name.endswith(".py") or os.sep in name


def load_tasks(imports: Sequence[str]) -> None:
    """Registers the built-in tasks, and then the user's."""
    importlib.import_module("t2t.tasks")
    for name in imports:
        if _is_file(name):
            _import_file(Path(name).resolve())
            continue
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        require(
            importlib.util.find_spec(name.partition(".")[0]) and importlib.util.find_spec(name),
            f"--import {name}: there is no such module.",
        )
        importlib.import_module(name)


def _import_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"t2t_user_{abs(hash(path))}", path)
    if not (path.is_file() and spec and spec.loader):
        raise UserError(f"--import {path}: there is no such Python file.")
    if spec.name not in sys.modules:
        sys.path.append(str(path.parent))  # So that it can import its neighbours, as a script can.
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
