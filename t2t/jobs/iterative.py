"""Iterative back-translation (Hoang et al. 2018): each direction's model teaches the other's."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from t2t import files, storage
from t2t.console import log
from t2t.data.objectives import SpanCorruption
from t2t.data.sources import Source
from t2t.data.tasks import TRAIN, VALIDATION, TextTask, corpus_tasks
from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.evaluation import evaluate_task
from t2t.jobs.backtranslate import Backtranslate
from t2t.jobs.experiment import Experiment, kept
from t2t.jobs.selection import Data
from t2t.jobs.train import Finetune
from t2t.languages import closest_tags
from t2t.loading import load
from t2t.methods.back_translation import Synthetic
from t2t.report import comparison
from t2t.tables import Direction
from t2t.tables.writing import pair_rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class IterativeBackTranslation(Experiment):
    """`Training.steps` or `minutes` is each model's. A round goes on from the one before it."""

    rounds: int = 2  # After round 0, which has the real pairs alone.
    real_share: float = 0.3  # Real pairs are repeated until they are about this share of the data.
    synthetic: Synthetic = dataclasses.field(default_factory=Synthetic)
    decoding: Decoding = dataclasses.field(default_factory=Decoding)  # For back-translating.

    def run(self) -> dict[str, Any]:
        require(self.rounds > 0, "IterativeBackTranslation.rounds must be above 0.")
        require(0 < self.real_share < 1, "real_share must be between 0 and 1.")
        task = self._task()
        assert task.direction
        directions, texts = (task.direction, task.direction[::-1]), self._texts(task.direction)
        sources = itertools.chain(*task.splits.values(), *texts.values())
        with self.opened([own.fingerprint() for own in sources], [".rounds"]):
            every = dataclasses.replace(self.data, both_ways=True).all_tasks()
            job = self.absolute().with_one_vocabulary(every)
            real = job._write_real_pairs(task)
            models = dict.fromkeys(directions, job.init)
            scores: dict[str, dict[str, float]] = {}
            for number in range(self.rounds + 1):
                folder, teachers = job.folder / f"round-{number}", dict(models)
                for direction in (own for own in directions if not number or own[1] in texts):
                    log.info("Round {}, {} to {}".format(number, *direction))
                    tables, out = [job.folder / f"{TRAIN}.jsonl"], folder / "-".join(direction)
                    if teacher := number and teachers[direction[::-1]]:
                        made = job._back_translate(teacher, direction, texts[direction[1]], out)
                        wanted = made["pairs"] * self.real_share / (1 - self.real_share)
                        tables = [*tables * max(round(wanted / real), 1), made["table"]]
                    found = job._train(direction, tables, teachers[direction], out)
                    scores.setdefault(f"round {number}", {}).update(found)
                    models[direction] = f"{out}@best"
                    jax.clear_caches()
            summary = comparison.summary({name: [own] for name, own in scores.items()})
            newest = {":".join(direction): name for direction, name in models.items()}
            return self.publish({"rounds": scores, "models": newest}, comparison.plot(summary))

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        summary = comparison.summary({name: [own] for name, own in result["rounds"].items()})
        models = (f"{direction} is {name}" for direction, name in result["models"].items())
        return "\n".join([comparison.as_table(summary), "", *models])

    def _task(self) -> TextTask:
        tasks = dataclasses.replace(self.data, both_ways=False).file_tasks()
        require(
            len(tasks) == 1 and tasks[0].direction and not self.data.tasks,
            "Iterative back-translation takes --pairs in one direction. It trains both.",
        )
        require(VALIDATION in tasks[0].splits, "Give real pairs to choose checkpoints by: --valid.")
        return tasks[0]

    def _texts(self, direction: Direction) -> dict[str, Sequence[Source]]:
        require(self.data.corpus, "Give the monolingual text as --corpus.")
        folder = storage.as_path(self.data.corpus or "")
        tasks = corpus_tasks(folder, SpanCorruption(), self.data.reading)
        tags = [task.language for task in tasks]
        texts = {t: tasks[n].splits[TRAIN] for t in direction for n in closest_tags(tags, t)[:1]}
        require(texts, "{} has no text in {} or {}.".format(folder, *direction))
        for tag in set(direction) - set(texts):
            log.warning(f"The corpus has no {tag}, so the model that writes it stays at round 0.")
        return texts

    def _write_real_pairs(self, task: TextTask) -> int:
        """In tables whose columns are named for their languages, and so serve both directions."""
        for split in (TRAIN, VALIDATION):
            if not (path := self.folder / f"{split}.jsonl").exists():
                with storage.writing_whole(path, durable=True) as stream:
                    for pairs in files.in_chunks(task.records(split), 4096):
                        stream.write(pair_rows("jsonl", task.direction or (), pairs, header=False))
        return sum(1 for _ in task.records(TRAIN))

    def _back_translate(
        self, teacher: str, direction: Direction, texts: Sequence[Source], run: Path
    ) -> dict[str, Any]:
        job = Backtranslate(
            model=teacher,
            source=direction[1],
            target=direction[0],
            out=str(storage.beside(run, "jsonl")),
            synthetic=self.synthetic,
            decoding=self.decoding,
            devices=self.devices,
        )
        made = job.of_lines(text for source in texts for text, *_ in source)
        log.info(job.show(made).partition("\n\n")[0])
        return made

    def _train(
        self, direction: Direction, tables: Sequence[Path], init: str | None, out: Path
    ) -> dict[str, float]:
        name = ":".join(direction)
        valid = [f"{name}={self.folder / f'{VALIDATION}.jsonl'}"]
        data = Data(pairs=[f"{name}={table}" for table in tables], valid=valid)
        steps = (self.as_job(Finetune, data=data, init=init, out=str(out)).run() or {})["steps"]
        [task] = data.file_tasks()
        values = kept(
            storage.beside(out, "scores.json"),
            steps,
            lambda: evaluate_task(load(f"{out}@best"), task, VALIDATION).values(),
        )
        return {f"{name}/{metric}": values[metric] for metric in ("bleu", "chrf")}
