"""Scores a model on a task. References are the raw text, never what a vocabulary made of it."""

import itertools
from typing import Any

from t2t import metrics
from t2t.data.tasks import Task, TextTask
from t2t.errors import require, require_one_of
from t2t.inference import Model


def evaluate_task(
    model: Model,
    task: Task,
    split: str,
    *,
    limit: int | None = None,
    zero_shot: bool = False,
    **options: Any,
) -> dict[str, float]:
    """Each example is one input, however many sentences it has."""
    require_one_of(f"split of {task.name}", split, list(task.splits))

    def answer(inputs: list[str]) -> list[str]:
        require(inputs, f"{task.name} has no examples in its {split} split.")
        return model.generate(inputs, blanks=False, **options)

    if not isinstance(task, TextTask):
        texts = list(itertools.islice(task.texts(split, model.vocabulary), limit))
        return {**task.score(texts, answer([text for text, _, _ in texts])), "examples": len(texts)}

    require(task.objective is None, f"{task.name} is unlabelled text, which has no references.")
    pairs = list(itertools.islice(task.records(split), limit))
    prefix = task.prefix
    if task.direction:
        prefix = model.translation_prefix(*task.direction, zero_shot=zero_shot)
    outputs = answer([prefix + text for text, _ in pairs])
    scores = metrics.compute(task.metrics, outputs, [target for _, target in pairs], task.language)
    return {**scores, "examples": len(pairs)}
