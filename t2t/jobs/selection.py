"""Which data a job uses, as the command line and gin files name it."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t import storage
from t2t.console import log
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.origins import Place
from t2t.data.sources import AlignedLines, Reversed, Source, Table
from t2t.data.tasks import (
    TEST,
    TRAIN,
    VALIDATION,
    Task,
    TaskGroup,
    TextTask,
    corpus_tasks,
    declared_splits,
    require_split,
    task_prefix,
    tasks_of,
    translation_task,
)
from t2t.errors import require
from t2t.files import require_file
from t2t.jobs.plugins import is_file, load_tasks
from t2t.languages import find_language, language_tag
from t2t.tables import Direction, Reading
from t2t.vocabulary import ByteVocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class Data:
    corpus: str | None = None
    tasks: Sequence[str] = ()  # Names of seqio tasks and mixtures.
    pairs: Sequence[str] = ()  # "en:de=SOURCE,TARGET" or "en:de=TABLE".
    examples: Sequence[str] = ()  # "PREFIX=TABLE".
    valid: Sequence[str] = ()  # Validation data for one of `pairs` or `examples`, written alike.
    both_ways: bool = False  # Add the reverse of each direction of `pairs`.
    imports: Sequence[str] = ()  # Modules or Python files that register tasks.
    paths: Sequence[str] = ()  # Where benchmarks' files, or TFDS's folders, are.
    download: bool = False  # Let TFDS fetch a benchmark that is not there.
    encoding: str = "utf-8"  # These three are for the files of corpus, pairs, examples and valid.
    columns: Sequence[str] = ()  # "INPUT,TARGET", or "TEXT" for a corpus; names, or numbers from 1.
    quotes: str | None = None  # In TSV: "text" or "spreadsheet". None goes by the file.

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, tuple(self.columns), self.quotes)

    @property
    def is_given(self) -> bool:
        return bool(self.corpus or self.tasks or self.pairs or self.examples)

    def absolute(self) -> "Data":
        """The same data, from whichever folder the job is run again."""

        def whole(entries: Sequence[str]) -> list[str]:
            split = (_split(entry) for entry in entries)
            return [f"{key}={','.join(map(storage.absolute, paths))}" for key, paths in split]

        return dataclasses.replace(
            self,
            corpus=self.corpus and storage.absolute(self.corpus),
            pairs=whole(self.pairs),
            examples=whole(self.examples),
            valid=whole(self.valid),
            paths=list(map(os.path.abspath, self.paths)),
            imports=[os.path.abspath(name) if is_file(name) else name for name in self.imports],
        )

    def one_by_one(self) -> list["Data"]:
        """For each task or mixture that is named, its data alone."""
        nothing = dataclasses.replace(self, corpus=None, tasks=(), pairs=(), examples=(), valid=())
        found = [dataclasses.replace(nothing, tasks=[name]) for name in self.tasks]
        for field, read_key in (("pairs", _direction), ("examples", task_prefix)):
            by_key: dict[Any, list[str]] = {}
            for entry in getattr(self, field):
                by_key.setdefault(read_key(_split(entry)[0]), []).append(entry)
            for key, entries in by_key.items():
                own: dict[str, Any] = {field: entries, "paths": ()}
                own["valid"] = [entry for entry in self.valid if key in _keys(_split(entry)[0])]
                found.append(dataclasses.replace(nothing, **own))
        return found

    def all_tasks(self) -> list[Task]:
        """Those that training would use."""
        return tasks_of(self.for_training(SpanCorruption()))

    def located_tasks(self, splits: tuple[str, ...]) -> list[Task]:
        """Whether their data is at hand or not."""
        return tasks_of([g for own in self._by_name(SpanCorruption(), splits) for g in own])

    def for_training(self, objective: Objective) -> list[TaskGroup]:
        """A mixture's task that has no training split is only validated on, if it can be."""
        groups = []
        for own in self._by_name(objective, (TRAIN,)):
            tasks = tasks_of(own)
            trained = [task for task in tasks if TRAIN in declared_splits(task)]
            for task in trained or tasks:
                require_split(task, TRAIN)
            for group in own:
                if used := [t for t in group.tasks if t in trained or VALIDATION in t.splits]:
                    used = [_for_objective(task, objective) for task in used]
                    groups.append(dataclasses.replace(group, tasks=used))
        return groups

    def for_scoring(
        self, split: str | None, objective: Objective | None = None
    ) -> list[tuple[Task, str]]:
        """Each task with its split. Files are scored whole, and a mixture as far as it is here."""
        wanted = (split,) if split else (VALIDATION, TEST)
        whole = {task.name for task in self._unregistered(SpanCorruption())}
        chosen = []
        for tasks in map(tasks_of, self._by_name(objective or SpanCorruption(), wanted)):
            splits = {
                task: next((s for s in wanted if s in task.splits), None)
                for task in tasks
                if set(wanted) & set(declared_splits(task))
            }
            if tasks[0].name in whole:
                splits = {tasks[0]: TRAIN}
            if not any(splits.values()):
                task = next(iter(splits), tasks[0])
                require_split(
                    task, next((s for s in wanted if s in declared_splits(task)), wanted[0])
                )
            if missing := [task.name for task, found in splits.items() if not found]:
                names = ", ".join(missing)
                log.warning(f"Not found, so not scored: {names}. See `t2t tasks NAME`.")
            chosen += [(task, found) for task, found in splits.items() if found]
        return chosen

    def evaluation_texts(self) -> Iterator[str]:
        """The inputs and references of every split that is at hand but the training one."""
        for task, _ in self.for_scoring(None):
            for split in set(task.splits) - {TRAIN}:
                if isinstance(task, TextTask):
                    yield from (t for c in task.cases(split) for t in (c.input, *c.references))
                else:
                    yield from (t for own in task.texts(split, ByteVocabulary()) for t in own[:2])

    def _unregistered(self, objective: Objective) -> list[TextTask]:
        corpus = (
            corpus_tasks(storage.as_path(self.corpus), objective, self.reading)
            if self.corpus
            else []
        )
        return corpus + self.file_tasks()

    def _by_name(self, objective: Objective, splits: tuple[str, ...]) -> list[list[TaskGroup]]:
        """What each thing that the user named stands for."""
        named = [[TaskGroup([task])] for task in self._unregistered(objective)]
        if self.tasks or self.imports:
            load_tasks(self.imports)
            from t2t.seqio_bridge.registry import look_up  # TensorFlow costs seconds to import.

            named += map(look_up, self.tasks)
        require(named, "No data was given. Use --corpus, --pairs, --examples or --task.")
        tasks = [task for own in named for task in tasks_of(own)]
        [(name, count)] = collections.Counter(task.name for task in tasks).most_common(1)
        require(count == 1, f"The task {name} is given {count} times.")
        benchmarks = [task for task in tasks if isinstance(task, TextTask) and task.origins]
        require(
            benchmarks or not self.paths,
            "--data is where benchmarks are, but no --task names one. For files of your own, use "
            "--pairs, --examples or --corpus.",
        )
        place = self._place(splits, alone=len(benchmarks) == 1)
        located: dict[Task, Task] = {
            task: dataclasses.replace(task.located(place), objective=task.objective and objective)
            for task in benchmarks
        }
        return [
            [dataclasses.replace(g, tasks=[located.get(t, t) for t in g.tasks]) for g in own]
            for own in named
        ]

    def _place(self, splits: tuple[str, ...], *, alone: bool) -> Place:
        paths = tuple(Path(name).expanduser() for name in self.paths)
        for path in paths:
            require(path.exists(), f"--data {path}: there is no such file or folder.")
        if not paths:
            return dataclasses.replace(
                Place.from_environment(), download=self.download, splits=splits
            )
        return Place(paths, self.download, splits, alone)

    def file_tasks(self) -> list[TextTask]:
        # By direction for translation, and by prefix otherwise.
        splits: dict[Direction | str, dict[str, list[Source]]] = {}
        for entries, read_key in ((self.pairs, _direction), (self.examples, task_prefix)):
            for name, paths in map(_split, entries):
                key = read_key(name)
                splits.setdefault(key, {TRAIN: []})[TRAIN].append(_source(key, paths, self.reading))
        for name, paths in map(_split, self.valid):
            found = [key for key in splits if key in _keys(name)]
            require(found, f"--valid {name}=... matches none of --pairs and --examples.")
            splits[found[0]].setdefault(VALIDATION, []).append(
                _source(found[0], paths, self.reading)
            )
        if self.both_ways:
            stated = {key: own for key, own in splits.items() if not isinstance(key, str)}
            for (source, target), own in stated.items():
                reverse = {split: list[Source](map(Reversed, own[split])) for split in own}
                splits.setdefault((target, source), reverse)
        return [
            TextTask(
                name=re.sub(r"[\s:]+", "_", key).strip("_") or "examples", splits=own, prefix=key
            )
            if isinstance(key, str)
            else translation_task(key, own)
            for key, own in splits.items()
        ]


def _for_objective(task: Task, objective: Objective) -> Task:
    if objective.joins_pairs and isinstance(task, TextTask) and task.direction:
        return dataclasses.replace(task, joined_for=objective)
    return task


def _split(entry: str) -> tuple[str, list[Path]]:
    key, equals, value = entry.partition("=")
    require(
        equals and value,
        f"Cannot read {entry!r}. Write en:de=SOURCE,TARGET, en:de=TABLE or PREFIX=TABLE.",
    )
    # A comma may also be part of a name, so the reading under which the files exist is taken.
    commas = [match.start() for match in re.finditer(",", value)]
    readings = [[value], *([value[:at], value[at + 1 :]] for at in commas)]
    paths = [[storage.as_path(name) for name in reading] for reading in readings]
    found = next((r for r in paths if all(path.exists() for path in r)), paths[min(1, len(commas))])
    for path in found:
        require_file(path)
    return key, found


def _keys(name: str) -> tuple:
    """What the name of some validation data may stand for: a direction, or a prefix."""
    return tuple(map(find_language, name.split(":"))), task_prefix(name)


def _direction(text: str) -> Direction:
    require(text.count(":") == 1, f"Expected two languages, such as en:de, but got {text!r}.")
    source, target = text.split(":")
    return language_tag(source), language_tag(target)


def _source(key: Direction | str, paths: list[Path], reading: Reading) -> Source:
    direction = None if isinstance(key, str) else key
    if len(paths) == 2:
        return AlignedLines(paths[0], paths[1], direction, reading)
    return Table(paths[0], direction, reading)
