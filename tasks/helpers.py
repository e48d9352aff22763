"""Short ways to register real seqio tasks and mixtures."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import seqio

from t2t import storage
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.sources import AlignedLines, Generated, Source, Table
from t2t.data.tasks import TextTask, corpus_tasks, task_prefix, translation_task
from t2t.errors import require
from t2t.languages import language_tag
from t2t.metrics import DEFAULT_METRICS, Metrics, by_name
from t2t.seqio_bridge.registry import Rate, register_mixture, register_task
from t2t.tables import Direction

# A table, two line-aligned files, or a function that gives (input, target) pairs.
Pairs = str | Path | tuple[str | Path, str | Path] | Callable[[], Iterable[tuple[str, str]]]


def _sources(
    name: str, splits: Mapping[str, Pairs], direction: Direction | None = None
) -> dict[str, list[Source]]:
    def source(split: str, pairs: Pairs) -> Source:
        if isinstance(pairs, str | os.PathLike):
            return Table(Path(pairs).absolute(), direction)
        if callable(pairs):
            return Generated(pairs, f"{name}, {split}")
        require(
            isinstance(pairs, tuple) and len(pairs) == 2,
            f"Task {name}: a split is a table's path, a tuple of two paths, or a function that "
            "gives (input, target) pairs.",
        )
        return AlignedLines(Path(pairs[0]).absolute(), Path(pairs[1]).absolute(), direction)

    return {split: [source(split, pairs)] for split, pairs in splits.items()}


def add_task(
    name: str,
    splits: Mapping[str, Pairs],
    *,
    prefix: str = "",
    metrics: Metrics = DEFAULT_METRICS,
    labels: Sequence[str] = (),
    language: str | None = None,
) -> seqio.Task:
    """A supervised task. `language` is that of the targets, and chooses BLEU's tokenizer.

    `labels` lists the classes of a classification. Of two, the second is the positive one.
    """
    return register_task(
        TextTask(
            name=name,
            splits=_sources(name, splits),
            prefix=task_prefix(prefix),
            metrics=by_name(metrics),
            labels=labels,
            language=language and language_tag(language),
        )
    )


def add_translation(
    name: str, splits: Mapping[str, Pairs], *, source: str, target: str
) -> seqio.Task:
    direction = language_tag(source), language_tag(target)
    return register_task(translation_task(direction, _sources(name, splits, direction), name))


def add_mixture(name: str, tasks: Sequence[str] | Mapping[str, Rate]) -> seqio.Mixture:
    """Names are mixed by their sizes, as the run's `Mixing` says.

    A dict gives each a rate, or a function from its size to its rate.
    """
    return register_mixture(name, tasks)


def add_corpus(name: str, folder: str | Path, objective: Objective | None = None) -> seqio.Mixture:
    """A task `NAME_LANGUAGE` for each language of a corpus folder, and their mixture `NAME`."""
    tasks = [
        register_task(dataclasses.replace(task, name=f"{name}_{task.name}".replace("-", "_")))
        for task in corpus_tasks(
            storage.as_path(storage.absolute(folder)), objective or SpanCorruption()
        )
    ]
    return add_mixture(name, [task.name for task in tasks])
