"""A controlled comparison: each variant is trained at equal compute, from several seeds."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from t2t import files, storage
from t2t.console import log
from t2t.data.objectives import SpanCorruption
from t2t.data.tasks import VALIDATION
from t2t.data.vocabulary_training import train_vocabulary
from t2t.errors import UserError, require
from t2t.evaluation import evaluate_task
from t2t.jobs.resuming import Plan
from t2t.jobs.selection import Data
from t2t.jobs.train import Finetune, Pretrain, TrainingJob
from t2t.jobs.variants import varied
from t2t.loading import load
from t2t.metrics.scoreboard import SIDE_METRICS
from t2t.models.cost import row_flops
from t2t.report import comparison
from t2t.run_folder import RunFolder
from t2t.training.tuning import Tuning

STUDY_FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study(TrainingJob):
    """The first variant is the baseline. `Training.steps` or `minutes` is its first stage's length,
    and every other run gets as much arithmetic as it took.
    """

    # By name, what each changes: {"bert": {"objective": "bert", "Bert.kept_share": 0}}.
    variants: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    seeds: Sequence[int] = (0, 1)
    multitask: bool = False  # Train once, on the corpus and the tasks together.
    finetune_steps: int = 1000  # Otherwise: the baseline's, on each task or mixture.
    finetuning: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Settings for that.
    limit: int | None = None  # Examples of each task to score.

    def run(self) -> dict[str, Any]:
        self._check()
        study, out = self.absolute(), storage.as_path(self.out)
        if not (study.vocabulary.file or study.vocabulary.bytes or study.init):
            study = study._with_one_vocabulary(out / "vocabulary.model")
        budgets: dict[str, float] = {}
        scores: dict[str, list[dict[str, float]]] = {name: [] for name in self.variants}
        for seed, name in itertools.product(self.seeds, self.variants):
            log.info(f"Variant {name}, seed {seed}")
            folder = out / _folder_name(name) / f"seed-{seed}"
            scores[name].append(study._one(self.variants[name], seed, folder, budgets))
            jax.clear_caches()  # Else every variant's compiled code would stay in memory.
        results = {"seeds": list(self.seeds), "variants": comparison.summary(scores)}
        files.write_json(out / "results.json", {"format_version": STUDY_FORMAT_VERSION, **results})
        storage.write_whole(out / "results.svg", comparison.plot(results["variants"]).encode())
        return results | {"folder": self.out}

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        table = comparison.as_table(result["variants"])
        return f"{table}\n\nThe runs, results.json and results.svg are in {result['folder']}."

    def _check(self) -> None:
        """Before anything is trained."""
        require(self.variants, "Study.variants is empty.")
        require(len(set(self.seeds)) == len(self.seeds) > 0, "Study.seeds must be distinct.")
        require(self.finetune_steps > 0, "Study.finetune_steps must be above 0.")
        require(not self.devices.coordinator, "A study runs on one host.")
        folders = {_folder_name(name).casefold() for name in self.variants}
        require(len(folders) == len(self.variants), "Two variants have too similar names.")
        require(self.data.corpus or self.multitask, "A study needs a --corpus to pre-train on.")
        require(self._parts(), "A study needs tasks to score: --pairs, --examples or --task.")
        for name, changes in self.variants.items():
            try:
                varied(varied(self, changes), self.finetuning)
                require(changes.get("pretrain", True) or not self.multitask, "Nothing is trained.")
            except UserError as error:
                raise UserError(f"Variant {name}: {error}") from None
        for data in self._parts():
            tasks = data.all_tasks()
            require(
                any(VALIDATION in task.splits for task in tasks),
                f"{tasks[0].name} has no validation data to score. Give some with --valid.",
            )

    def _parts(self) -> list[Data]:
        return dataclasses.replace(self.data, corpus=None).one_by_one()

    def _with_one_vocabulary(self, path: Path) -> "Study":
        if not path.exists():
            vocabulary = train_vocabulary(self.data.all_tasks(), self.vocabulary)
            storage.write_whole(path, vocabulary.model, durable=True)
        return self.changed(
            vocabulary=dataclasses.replace(self.vocabulary, file=storage.absolute(path))
        )

    def _one(
        self, changes: Mapping[str, Any], seed: int, folder: Path, budgets: dict[str, float]
    ) -> dict[str, float]:
        own = varied(self, {**changes, "Training.seed": seed})
        shared = {field.name: getattr(own, field.name) for field in dataclasses.fields(TrainingJob)}
        start = own.init
        if changes.get("pretrain", True):
            tasks = (
                {} if own.multitask else dict.fromkeys(("tasks", "pairs", "examples", "valid"), ())
            )
            data: Any = dataclasses.replace(own.data, **tasks)  # type: ignore[arg-type]
            job = Pretrain(**shared).changed(data=data, tuning=Tuning())
            start = _trained(job, folder / "pretrain", budgets)
        scores = {}
        for number, data in enumerate(own._parts(), 1):
            model = start
            if not own.multitask:
                # What was set for the first stage's windows and length does not carry over.
                unset = dict.fromkeys(("minutes", "flops", "input_length", "target_length"))
                training = dataclasses.replace(own.training, steps=own.finetune_steps, **unset)
                job = Finetune(**shared).changed(
                    data=data, init=start, training=training, objective=SpanCorruption()
                )
                model = _trained(
                    varied(job, own.finetuning), folder / f"finetune-{number}", budgets
                )
            assert model
            scores |= own._scores(model, data, folder / f"scores-{number}.json")
        return scores

    def _scores(self, name: str, data: Data, path: Path) -> dict[str, float]:
        """Kept, so that a resumed study decodes nothing twice."""
        run = RunFolder(name)
        about = {"model": name, "limit": self.limit, "data": repr(data)}
        about["steps"] = run.plan.exists() and Plan.read(run).settings["Training.steps"]
        saved = files.read_json(path, format_version=STUDY_FORMAT_VERSION) if path.exists() else {}
        if saved.get("about") != about:
            saved = {"about": about, "scores": dict(self._measure(name, data))}
            files.write_json(path, {"format_version": STUDY_FORMAT_VERSION, **saved})
        return saved["scores"]

    def _measure(self, name: str, data: Data) -> Iterator[tuple[str, float]]:
        model = load(name)
        for task in data.all_tasks():
            if VALIDATION in task.splits:
                values = evaluate_task(model, task, VALIDATION, limit=self.limit).values()
                main = (metric for metric in values if metric not in SIDE_METRICS)
                yield from ((f"{task.name}/{metric}", values[metric]) for metric in main)


def _folder_name(variant: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", variant).strip(".") or "_"


def _trained(job: TrainingJob, out: Path, budgets: dict[str, float]) -> str:
    """The first run of each stage sets that stage's budget."""
    if budget := budgets.get(out.name):
        training = dataclasses.replace(job.training, steps=None, minutes=None, flops=budget)
        job = job.changed(training=training)
    job.changed(out=str(out)).run()
    if not budget:
        run = RunFolder(out)
        plan, config = Plan.read(run), run.read_info().config
        rows = plan.settings["Training.steps"] * plan.shape["rows"]
        lengths = plan.shape["input_length"], plan.shape["target_length"]
        budgets[out.name] = float(rows * row_flops(config, *lengths))
    return str(out)
