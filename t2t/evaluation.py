"""Scores a model on a task. References are the raw text, never what a vocabulary made of it."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from t2t import metrics
from t2t.batch import EOS_ID
from t2t.console import log
from t2t.data.objectives import Objective, usual_input_length
from t2t.data.tasks import Task, TextTask, require_split
from t2t.errors import require
from t2t.inference import Model
from t2t.metrics.answers import Answers, Case, Likelihood, Score

_MOST_LABELS = 100


@dataclasses.dataclass(frozen=True)
class Evaluation:
    cases: Sequence[Case]  # With their inputs as the model saw them.
    outputs: Sequence[str]
    scores: dict[str, Score]

    def values(self) -> dict[str, float]:
        return {name: score.value for name, score in self.scores.items()}


def _likelihood(
    model: Model, inputs: Sequence[list[int]], targets: list[list[int]], knn: str | None
) -> Likelihood:
    vocabulary = model.vocabulary
    first_sentinel = vocabulary.first_sentinel
    texts = (vocabulary.decode([i for i in ids if i < first_sentinel]) for ids in targets)
    return Likelihood(
        -np.array(model.score_tokens(inputs, targets, knn)),
        np.array(list(map(np.count_nonzero, targets))),
        np.array([len(text.encode()) for text in texts]),
    )


def _choose_contexts(model: Model, cases: Sequence[Case], knn: str | None) -> list[str]:
    """The rest of the sentence is scored as the filling of a blank, as in pre-training."""
    options = [option for case in cases for option in case.options]
    blank = model.vocabulary.sentinel(0)
    contexts, rests = (model.vocabulary.encode_all(side) for side in zip(*options, strict=True))
    inputs, targets = [[*ids, blank, EOS_ID] for ids in contexts], [[blank, *ids] for ids in rests]
    scores = iter(model.score_tokens(inputs, targets, knn))
    return [max(case.options, key=lambda _: next(scores))[0] for case in cases]


def _answer(model: Model, task: TextTask, cases: Sequence[Case], **options: Any) -> list[str]:
    if "decoder" not in model.info.config.stacks:
        labels = task.labels or sorted({own for case in cases for own in case.references})
        require(
            0 < len(labels) <= _MOST_LABELS and not cases[0].options,
            f"An encoder-only model chooses among up to {_MOST_LABELS} labels, which {task.name} "
            "does not have.",
        )
        return model.choose([case.input for case in cases], [labels] * len(cases))
    if cases[0].options:
        return _choose_contexts(model, cases, options.get("knn"))
    if task.labels and not options.get("max_length"):
        # Anything longer is no label, however it goes on.
        longest = max(map(len, model.vocabulary.encode_all(task.labels)))
        options["max_length"] = max(2 * longest + 2, options.get("min_length", 0))
    return model.generate([case.input for case in cases], blanks=False, **options)


def evaluate_cases(
    model: Model, task: TextTask, cases: Iterable[Case], *, zero_shot: bool = False, **options: Any
) -> Evaluation:
    """Each case is one input, however many sentences it has."""
    prefix = task.prefix
    if task.direction:
        prefix = model.translation_prefix(*task.direction, zero_shot=zero_shot)
    cases = [case._replace(input=prefix + case.input) for case in cases]
    require(cases, f"{task.name} has no examples to score.")
    outputs = _answer(model, task, cases, **options)
    if not any(case.references for case in cases):
        log.warning(f"This split of {task.name} has no labels, so there are only predictions.")
        return Evaluation(cases, outputs, {})
    unlabelled = next((n for n, case in enumerate(cases, 1) if not case.references), None)
    require(not unlabelled, f"Example {unlabelled} of {task.name} has no label, but others do.")

    answers = Answers(cases, outputs, task.language, task.labels)
    if set(metrics.by_name(task.metrics).values()) & set(metrics.FROM_LIKELIHOOD):
        inputs, targets = (
            [[*ids, EOS_ID] for ids in model.vocabulary.encode_all(texts)]
            for texts in ([case.input for case in cases], answers.references)
        )
        likelihood = _likelihood(model, inputs, targets, options.get("knn"))
        answers = dataclasses.replace(answers, likelihood=likelihood)
    return Evaluation(cases, outputs, metrics.measure(task.metrics, answers))


def _evaluate_text(
    model: Model, objective: Objective, documents: Iterable[str], limit: int | None, knn: str | None
) -> Evaluation:
    """How well the model restores windows of the text, with the same noise each time."""
    vocabulary, rng = model.vocabulary, np.random.default_rng(0)
    wanted = usual_input_length(model.info.config.d_model, vocabulary)
    if "decoder" not in model.info.config.stacks:
        objective = objective.for_an_encoder()
    length, _ = objective.window_lengths(wanted, vocabulary)
    tokens = itertools.chain.from_iterable(map(vocabulary.encode, documents))
    windows = itertools.islice(iter(lambda: list(itertools.islice(tokens, length)), []), limit)
    made = [objective.of_window(window, rng, vocabulary) for window in windows]
    made = [own for own in made if own[1].any()]
    inputs, targets = ([own[side].tolist() for own in made] for side in range(2))
    decode = vocabulary.decode
    cases = [Case(decode(a), [decode(b)]) for a, b in zip(inputs, targets, strict=True)]
    answers = Answers(cases, [""] * len(cases), likelihood=_likelihood(model, inputs, targets, knn))
    return Evaluation(cases, answers.outputs, metrics.measure(metrics.FROM_LIKELIHOOD, answers))


def evaluate_task(
    model: Model,
    task: Task,
    split: str,
    *,
    limit: int | None = None,
    zero_shot: bool = False,
    **options: Any,
) -> Evaluation:
    require_split(task, split)
    if not isinstance(task, TextTask):
        texts = list(itertools.islice(task.texts(split, model.vocabulary), limit))
        require(texts, f"{task.name} has no examples to score.")
        outputs = model.generate([text for text, _, _ in texts], blanks=False, **options)
        scores = {name: Score(value) for name, value in task.score(texts, outputs).items()}
        return Evaluation([Case(text, [target]) for text, target, _ in texts], outputs, scores)
    if task.objective:
        documents = (text for text, *_ in task.records(split))
        return _evaluate_text(model, task.objective, documents, limit, options.get("knn"))
    cases = itertools.islice(task.cases(split), limit)
    return evaluate_cases(model, task, cases, zero_shot=zero_shot, **options)
