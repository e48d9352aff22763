"""Every direction among several languages, from test sets that share one of them."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from t2t.console import table
from t2t.data.sources import Generated
from t2t.data.tasks import TRAIN, Task, TextTask, translation_task
from t2t.errors import require
from t2t.tables import Direction


def all_directions(given: Sequence[tuple[Task, str]]) -> list[TextTask]:
    """Two sentences translate each other if they translate the same one of the shared language."""
    pairs: dict[Direction, list[tuple[str, str]]] = {}
    for task, split in given:
        if isinstance(task, TextTask) and task.direction:
            pairs[task.direction] = [(own.input, own.references[0]) for own in task.cases(split)]
    require(len(pairs) == len(given), "A matrix is for translation tasks alone.")
    languages = list(dict.fromkeys(itertools.chain(*pairs)))
    pairs = {own[::-1]: [pair[::-1] for pair in pairs[own]] for own in pairs} | pairs

    def joined(source: str, target: str) -> list[tuple[str, str]]:
        for shared in languages:
            if (source, shared) in pairs and (shared, target) in pairs:
                onward = dict(pairs[shared, target][::-1])
                if found := [(a, onward[b]) for a, b in pairs[source, shared] if b in onward]:
                    return found
        return []

    tasks = []
    for source, target in itertools.permutations(languages, 2):
        own: Any = pairs.get((source, target)) or joined(source, target)
        require(
            own,
            f"Nothing gives references for {source}:{target}. Add such --pairs, or use test sets "
            "that translate the same sentences.",
        )
        splits = {TRAIN: [Generated(functools.partial(iter, own), "a matrix of test sets")]}
        tasks.append(translation_task((source, target), splits))
    return tasks


def matrices(scores: Mapping[Direction, Mapping[str, Any]]) -> str:
    """A table for each metric, with a row for each source language."""
    languages = list(dict.fromkeys(itertools.chain(*scores)))

    def cell(own: Mapping[str, Any] | None, metric: str) -> str:
        return f"{own[metric]:.1f}" + ("*" if own["zero_shot"] else " ") if own else "- "

    tables = (
        table(
            [metric, *(f"{tag} " for tag in languages)],
            ([a, *(cell(scores.get((a, b)), metric) for b in languages)] for a in languages),
        )
        for metric in ("bleu", "chrf", "off_target")
    )
    key = "From the row's language into the column's. * is zero-shot: it was never trained."
    return "\n\n".join([*tables, key])
