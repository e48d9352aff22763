"""What a run measures as it trains."""

import itertools
import statistics
from collections.abc import Mapping, Sequence

from t2t.batch import Batch
from t2t.console import quiet
from t2t.data.cache import text_key
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.pools import Pairs
from t2t.data.stream import validation_batches
from t2t.data.tasks import TRAIN, VALIDATION, Task, TextTask, tasks_of
from t2t.evaluation import Evaluation, evaluate_cases, evaluate_task
from t2t.inference import Model
from t2t.metrics.answers import Case
from t2t.metrics.scoreboard import SIDE_METRICS
from t2t.models.transformer import Params
from t2t.stored_model import ModelInfo, StoredModel
from t2t.training.settings import Training
from t2t.training.stopping import LOSS, SCORE
from t2t.training.timing import seconds_of
from t2t.training.trainer import Trainer


def held_out_cases(task: TextTask, held_out: Pairs, limit: int) -> list[Case]:
    """The raw text of the validation data, which the token cache does not keep."""
    if VALIDATION in task.splits:
        return list(itertools.islice(task.cases(VALIDATION), limit))
    keys = set(held_out.keys()[:, 0].tolist())
    found = (case for case in task.cases(TRAIN) if text_key(case.input) in keys)
    return list(itertools.islice(found, limit if keys else 0))


class Validation:
    def __init__(
        self, trainer: Trainer, info: ModelInfo, blend: Blend, shape: BatchShape, settings: Training
    ) -> None:
        self._trainer, self._info, self._limit = trainer, info, settings.examples_to_score
        self._batches: Mapping[str, Sequence[Batch]] = {
            task.name: validation_batches(task.validation, shape, info.vocabulary)
            for task in blend.tasks
        }
        self._scored: dict[Task, list[Case]] = {}
        for task, prepared in zip(tasks_of(blend.groups), blend.tasks, strict=True):
            if not (
                self._limit and isinstance(prepared.validation, Pairs) and len(prepared.validation)
            ):
                continue
            if isinstance(task, TextTask):
                self._scored[task] = held_out_cases(task, prepared.validation, self._limit)
            elif VALIDATION in task.splits:
                self._scored[task] = []

    def __call__(self, params: Params) -> dict[str, dict[str, float]]:
        losses = self._trainer.losses(params, self._batches)
        scores = {name: {LOSS: loss} for name, loss in losses.items()}
        for task in self._scored:
            values = self._evaluate(params, task).values()
            main = [value for name, value in values.items() if name not in SIDE_METRICS]
            scores[task.name] |= values | {SCORE: statistics.mean(main or [0])}
        return scores

    def _evaluate(self, params: Params, task: Task) -> Evaluation:
        model = Model(StoredModel(self._info, params), self._trainer.mesh)
        with quiet():  # Endless outputs are to be expected of an unfinished model.
            if isinstance(task, TextTask):
                return evaluate_cases(model, task, self._scored[task], zero_shot=True)
            return evaluate_task(model, task, VALIDATION, limit=self._limit)

    def seconds(self, params: Params) -> float:
        """About how long one validation takes, once it is compiled."""
        batches = list(itertools.chain(*self._batches.values()))
        one = {"": batches[:1]}
        losses = min(seconds_of(lambda: self._trainer.losses(params, one)) for _ in range(3))
        scoring = seconds_of(lambda: [self._evaluate(params, task) for task in self._scored])
        return losses * len(batches) + scoring
