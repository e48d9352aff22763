"""A controlled comparison: each variant is trained at equal compute, from several seeds."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from t2t.console import log
from t2t.data.objectives import SpanCorruption
from t2t.data.tasks import VALIDATION
from t2t.errors import UserError, require
from t2t.evaluation import evaluate_task
from t2t.jobs.experiment import Experiment, kept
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study(Experiment):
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
        study = self.absolute().with_one_vocabulary(self.data.all_tasks())
        budgets: dict[str, float] = {}
        scores: dict[str, list[dict[str, float]]] = {name: [] for name in self.variants}
        for seed, name in itertools.product(self.seeds, self.variants):
            log.info(f"Variant {name}, seed {seed}")
            folder = study.folder / _folder_name(name) / f"seed-{seed}"
            scores[name].append(study._one(self.variants[name], seed, folder, budgets))
            jax.clear_caches()  # Else every variant's compiled code would stay in memory.
        found = comparison.summary(scores)
        return self.publish({"seeds": list(self.seeds), "variants": found}, comparison.plot(found))

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        return comparison.as_table(result["variants"])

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

    def _one(
        self, changes: Mapping[str, Any], seed: int, folder: Path, budgets: dict[str, float]
    ) -> dict[str, float]:
        own = varied(self, {**changes, "Training.seed": seed})
        start = own.init
        if changes.get("pretrain", True):
            unlabelled = dataclasses.replace(
                own.data, tasks=(), pairs=(), examples=(), valid=(), paths=()
            )
            data = own.data if own.multitask else unlabelled
            first = own.as_job(Pretrain, data=data, tuning=Tuning())
            start = _trained(first, folder / "pretrain", budgets)
        scores: dict[str, float] = {}
        for number, data in enumerate(own._parts(), 1):
            model = start
            if not own.multitask:
                # What was set for the first stage's windows and length does not carry over.
                unset: Any = dict.fromkeys(("minutes", "flops", "input_length", "target_length"))
                training = dataclasses.replace(own.training, steps=own.finetune_steps, **unset)
                job = own.as_job(
                    Finetune, data=data, init=start, training=training, objective=SpanCorruption()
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
        steps = run.plan.exists() and Plan.read(run).settings["Training.steps"]
        about = name, steps, self.limit, data
        return kept(path, about, lambda: dict(self._measure(name, data)))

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
