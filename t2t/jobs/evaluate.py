"""`t2t evaluate`: scores a model on tasks."""

import contextlib
import dataclasses
from typing import Any

from t2t.console import table
from t2t.data.tasks import TRAIN, VALIDATION
from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.evaluation import evaluate_task
from t2t.jobs.selection import Data
from t2t.loading import load
from t2t.run_folder import RunFolder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate:
    model: str
    split: str = VALIDATION  # Of registered tasks. Files are scored whole.
    limit: int | None = None  # Examples of each task.
    zero_shot: bool = False
    dtype: str = "float32"
    data: Data = dataclasses.field(default_factory=Data)
    decoding: Decoding = dataclasses.field(default_factory=Decoding)

    def run(self) -> dict[str, dict[str, float]]:
        require(self.limit is None or self.limit > 0, f"The limit must be positive: {self.limit}.")
        in_files = {t.name: ", ".join(map(str, t.splits[TRAIN])) for t in self.data.file_tasks()}
        tasks = self.data.all_tasks()
        model = load(self.model, dtype=self.dtype)
        options: dict[str, Any] = {
            "limit": self.limit,
            "zero_shot": self.zero_shot,
            **vars(self.decoding),
        }
        scores = {}
        for task in tasks:
            split = TRAIN if task.name in in_files else self.split
            scores[task.name] = evaluate_task(model, task, split, **options)
            data = in_files.get(task.name, split)
            if model.step is not None:
                self._keep_for_the_card(task.name, data, model.step, scores[task.name])
        return scores

    def _keep_for_the_card(self, task: str, data: str, step: int, scores: dict[str, float]) -> None:
        defaults = vars(Decoding())
        changed = [f"{k}={v}" for k, v in vars(self.decoding).items() if v != defaults[k]]
        entry = {
            "task": task,
            "data": data,
            "step": step,
            "examples": scores["examples"],
            "decoding": ", ".join(changed) or "greedy",
            "metrics": {name: value for name, value in scores.items() if name != "examples"},
        }
        with contextlib.suppress(OSError):  # Someone else's run may be read-only.
            RunFolder(self.model).add_score(entry)

    @staticmethod
    def show(scores: dict[str, dict[str, float]]) -> str:
        names = list(dict.fromkeys(n for own in scores.values() for n in own if n != "examples"))
        rows = [
            (task, *(f"{own[n]:.2f}" if n in own else "-" for n in names), f"{own['examples']:,}")
            for task, own in scores.items()
        ]
        return table(("task", *names, "examples"), rows)
