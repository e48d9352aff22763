"""What a task is. Files on the command line and registered tasks both become one of these."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from t2t import files, storage
from t2t.console import log
from t2t.corpus import CORPUS_FORMAT_VERSION, UNFINISHED
from t2t.data.objectives import Objective
from t2t.data.origins import BenchmarkSource, Origin, Place
from t2t.data.packing import Example
from t2t.data.sources import Documents, Record, Source
from t2t.errors import UserError, require, require_one_of
from t2t.languages import find_language, translation_prefix
from t2t.metrics import DEFAULT_METRICS, Metrics
from t2t.metrics.answers import Case
from t2t.tables import FORMATS, Direction, Reading
from t2t.vocabulary import Vocabulary

TRAIN, VALIDATION, TEST = "train", "validation", "test"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TextTask:
    """Pairs of input and target, or with an `objective`, documents to make such pairs from."""

    name: str
    splits: Mapping[str, Sequence[Source]]
    prefix: str = ""
    direction: Direction | None = None  # For translation.
    language: str | None = None  # Of the targets.
    objective: Objective | None = None
    joined_for: Objective | None = None  # One that gets each pair as a single text.
    metrics: Metrics = DEFAULT_METRICS
    labels: Sequence[str] = ()  # All possible targets, for classification.
    # A benchmark says where its splits come from, and has none until it is `located`.
    origins: Mapping[str, Origin] = dataclasses.field(default_factory=dict)
    family: str | None = None  # The benchmark in whose average it counts.
    counts_as: str | None = None  # Another task, with which it shares a place in that average.

    def records(self, split: str) -> Iterator[Record]:
        """Without the prefix."""
        for source in self.splits[split]:
            yield from (record[:1] for record in source) if self.objective else source

    def cases(self, split: str) -> Iterator[Case]:
        """Without the prefix."""
        for source in self.splits[split]:
            if isinstance(source, BenchmarkSource):
                yield from source.cases()
            else:
                yield from (Case(first, rest) for first, *rest in source)

    def located(self, place: Place) -> "TextTask":
        if not self.origins:
            return self
        wanted = [split for split in place.splits if split in self.origins]
        place = dataclasses.replace(place, splits=tuple(wanted))

        def search() -> dict[str, Sequence[Source]]:
            found = {split: origin.sources(place, split) for split, origin in self.origins.items()}
            return {split: sources for split, sources in found.items() if sources}

        splits = search()
        is_missing = wanted and not set(wanted) & set(splits)
        if is_missing and place.download and (library := self.origins[wanted[0]].library):
            library.download(place)
            splits = search()
        return dataclasses.replace(self, splits=splits)

    def without(self, split: str) -> "TextTask":
        return dataclasses.replace(
            self,
            splits={name: own for name, own in self.splits.items() if name != split},
            origins={name: own for name, own in self.origins.items() if name != split},
        )


class ForeignTask(Protocol):
    """A plain seqio task, which does its own preprocessing. `seqio_bridge` provides these."""

    name: str
    splits: Sequence[str]

    def __hash__(self) -> int: ...

    def own_vocabulary(self) -> Vocabulary | None: ...

    def draw(
        self, split: str, vocabulary: Vocabulary, lengths: tuple[int, int], seed: int, passes: int
    ) -> Iterator[Example]:
        """Whole passes over a split, with random preprocessors seeded by `seed`."""

    def texts(self, split: str, vocabulary: Vocabulary) -> Iterator[tuple[str, str, Any]]:
        """Each example's input, its target, and the example itself for `score`."""

    def score(self, texts: list[tuple[str, str, Any]], outputs: list[str]) -> dict[str, float]: ...


@dataclasses.dataclass(eq=False)
class TokenTask:
    """A foreign task whose examples a method has made, in memory."""

    name: str
    examples: Mapping[str, Sequence[Example]]  # By split.
    vocabulary: Vocabulary
    splits: Sequence[str] = (TRAIN, VALIDATION)

    def own_vocabulary(self) -> Vocabulary:
        return self.vocabulary

    def draw(
        self, split: str, vocabulary: Vocabulary, lengths: tuple[int, int], seed: int, passes: int
    ) -> Iterator[Example]:
        return (example for _ in range(passes) for example in self.examples[split])

    def texts(self, split: str, vocabulary: Vocabulary) -> Iterator[tuple[str, str, Any]]:
        return ((vocabulary.decode(a), vocabulary.decode(b), None) for a, b in self.examples[split])

    def score(self, texts: list[tuple[str, str, Any]], outputs: list[str]) -> dict[str, float]:
        return {}


Task = TextTask | ForeignTask


@dataclasses.dataclass(frozen=True)
class TaskGroup:
    """What a run mixes as one: a single task, or a seqio mixture that states its own rates."""

    tasks: Sequence[Task]
    # The tasks' rates among themselves, given their sizes. Both are by name.
    rates: Callable[[Mapping[str, float]], Mapping[str, float]] = dict


def declared_splits(task: Task) -> list[str]:
    """Whether their data is at hand or not."""
    return list((isinstance(task, TextTask) and task.origins) or task.splits)


def require_split(task: Task, split: str) -> None:
    require_one_of(f"split of {task.name}", split, declared_splits(task))
    if isinstance(task, TextTask) and split not in task.splits:
        advice = task.origins[split].advice()
        raise UserError(f"The {split} data of {task.name} was not found. {advice}")


def tasks_of(groups: Sequence[TaskGroup]) -> list[Task]:
    return [task for group in groups for task in group.tasks]


def task_prefix(words: str) -> str:
    """`summarize: ` for `summarize` or `summarize:`."""
    words = words.strip().removesuffix(":")
    return f"{words}: " if words else ""


def translation_task(
    direction: Direction, splits: Mapping[str, Sequence[Source]], name: str | None = None
) -> TextTask:
    return TextTask(
        name=name or "translate_{}_{}".format(*direction).replace("-", "_"),
        splits=splits,
        prefix=translation_prefix(*direction),
        direction=direction,
        language=direction[1],
        metrics=("bleu", "chrf", "off_target"),
    )


def corpus_tasks(
    folder: Path, objective: Objective, reading: Reading = Reading()
) -> list[TextTask]:
    """A task for each language of a corpus folder, named by its tag. One file will do too."""
    require(folder.exists(), f"{folder}: there is no such corpus folder.")
    if (folder / "report.json").exists():
        files.read_json(folder / "report.json", format_version=CORPUS_FORMAT_VERSION)
    else:
        is_unfinished = (folder / UNFINISHED).exists()
        require(not is_unfinished, f"{folder} is not finished. Run its `t2t clean` command again.")
    sources: dict[str, list[Source]] = {}
    ignored = []
    for path, parts in (
        storage.files_under(folder) if folder.is_dir() else [(folder, (folder.name,))]
    ):
        if parts in (("report.json",), ("README.md",)):
            continue
        language = find_language(parts[0] if len(parts) > 1 else files.plain_name(path).stem)
        if language and files.file_format(path) in FORMATS:
            sources.setdefault(language, []).append(Documents(path, language, reading))
        else:
            ignored.append("/".join(parts))
    layout = "LANGUAGE.EXT or LANGUAGE/*.EXT, where EXT is txt, jsonl, json, csv, tsv or parquet"
    require(sources, f"{folder} holds no corpus. Its files must be named {layout}.")
    if ignored:
        log.warning(f"Left out {len(ignored)} files not named {layout}: {', '.join(ignored[:5])}")
    return [
        TextTask(name=language, splits={TRAIN: found}, language=language, objective=objective)
        for language, found in sorted(sources.items())
    ]
