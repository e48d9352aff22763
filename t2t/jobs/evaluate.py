"""`t2t evaluate`: scores a model on tasks, or compares two."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from t2t import files, hosts, metrics, storage
from t2t.console import log
from t2t.data.objectives import Objective
from t2t.data.tasks import TRAIN, Task, TextTask
from t2t.decoding.settings import Decoding
from t2t.devices import Devices
from t2t.errors import require
from t2t.evaluation import Evaluation, evaluate_task
from t2t.inference import Model
from t2t.jobs.resuming import own_objective
from t2t.jobs.selection import Data
from t2t.loading import load, run_of
from t2t.methods.many_to_many import all_directions, matrices
from t2t.metrics.intervals import RESAMPLES
from t2t.metrics.scoreboard import Entry, Scores, figures, plain_values


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate:
    model: str
    against: str | None = None  # Another model, for a paired test.
    split: str | None = None  # Of registered tasks. None is validation, or else test.
    limit: int | None = None  # Examples of each task.
    metrics: Sequence[str] = ()  # Beside each task's own.
    resamples: int = RESAMPLES
    out: str | None = None  # For predictions. None is in the run's folder, or else in the cache.
    zero_shot: bool = False
    matrix: bool = False  # Score every direction among the data's languages.
    objective: Objective | None = None  # For a corpus. None is the run's own, or span corruption.
    dtype: str = "float32"
    data: Data = dataclasses.field(default_factory=Data)
    devices: Devices = dataclasses.field(default_factory=Devices)
    decoding: Decoding = dataclasses.field(default_factory=Decoding)

    def run(self) -> Scores | None:
        """Only the first host gets the scores."""
        self.devices.join()
        require(self.limit is None or self.limit > 0, f"The limit must be positive: {self.limit}.")
        require(self.resamples >= 0, f"resamples must not be negative: {self.resamples}.")
        found = self.data.for_scoring(self.split, self.objective or own_objective(self.model))
        if self.matrix:
            found = [(task, TRAIN) for task in all_directions(found)]
        chosen = [(self._with_metrics(task), split) for task, split in found]
        names = filter(None, (self.model, self.against))
        models = [load(name, dtype=self.dtype, mesh=self.devices.mesh) for name in names]
        options: dict[str, Any] = {"limit": self.limit, "zero_shot": self.zero_shot or self.matrix}
        folder, entries = self._folder(), []
        for number, (task, split) in enumerate(chosen, 1):
            if len(chosen) > 1:
                log.info(f"Scoring {task.name} ({number} of {len(chosen)})")
            done = [evaluate_task(m, task, split, **options, **vars(self.decoding)) for m in models]
            if not hosts.is_lead():
                continue
            entries.append(self._entry(task, split, done))
            _save_predictions(folder / f"{_file_name(task.name)}.jsonl", done)
            self._keep_for_the_card(models[0], task, split, done[0])
        if not hosts.is_lead():
            return None
        scores = Scores(
            {e.name: {**plain_values(e), "examples": e.examples} for e in entries}, entries
        )
        if self.matrix:
            _add_matrices(scores, [task for task, _ in chosen], models[0])
        files.write_json(folder / "scores.json", scores.details)
        log.info(f"The predictions are in {folder}.")
        return scores

    def _with_metrics(self, task: Task) -> Task:
        extra = metrics.by_name(self.metrics)
        if not isinstance(task, TextTask):
            require(not extra, f"{task.name} is a plain seqio task, with metrics of its own.")
            return task
        return dataclasses.replace(task, metrics=extra | metrics.by_name(task.metrics))

    def _folder(self) -> Path:
        if self.out:
            return storage.as_path(self.out)
        run = run_of(self.model)
        if run and run.is_writable():
            return run.path / "predictions"
        return files.cache_folder() / "predictions" / _file_name(self.model)

    def _entry(self, task: Task, split: str, done: Sequence[Evaluation]) -> Entry:
        require(
            len({len(own.cases) for own in done}) == 1,
            f"The two models cut {task.name} into different examples, so they cannot be paired.",
        )
        is_files = split == TRAIN != self.split
        return Entry(
            name=task.name,
            figures=figures([own.scores for own in done], done[0].cases, self.resamples),
            examples=len(done[0].cases),
            split=None if is_files else split,
            **{name: getattr(task, name, None) for name in ("language", "family", "counts_as")},
        )

    def _keep_for_the_card(self, model: Model, task: Task, split: str, done: Evaluation) -> None:
        run = run_of(self.model)
        if not (run and done.scores and model.step is not None and run.is_writable()):
            return
        defaults = vars(Decoding())
        changed = [f"{k}={v}" for k, v in vars(self.decoding).items() if v != defaults[k]]
        if isinstance(task, TextTask) and split == TRAIN != self.split:
            split = ", ".join(map(str, task.splits[TRAIN]))
        run.add_score(
            {
                "task": task.name,
                "data": split,
                "step": model.step,
                "examples": len(done.cases),
                "decoding": ", ".join(changed) or "greedy",
                "metrics": done.values(),
            }
        )

    show = staticmethod(Scores.table)


def _add_matrices(scores: Scores, tasks: Sequence[Any], model: Model) -> None:
    known = model.info.directions
    for task in tasks:
        scores[task.name]["zero_shot"] = known is not None and ":".join(task.direction) not in known
    scores.postscript = matrices({task.direction: scores[task.name] for task in tasks})


def _file_name(name: str) -> str:
    return re.sub(r'[\\/:*?"<>|]+', "_", name).strip("._")[-150:]


def _save_predictions(path: Path, done: Sequence[Evaluation]) -> None:
    lines = (
        {"input": case.input, "references": list(case.references)}
        | ({} if case.holds else {"reference_holds": False})
        | dict(zip(("output", "other_output"), outputs, strict=False))
        for case, *outputs in zip(done[0].cases, *(own.outputs for own in done), strict=True)
    )
    storage.write_whole(path, b"".join(orjson.dumps(line) + b"\n" for line in lines))
