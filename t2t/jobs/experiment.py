"""What jobs share that train several models in one folder and compare them."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from t2t import files, locking, storage
from t2t.console import log
from t2t.data.tasks import Task, TaskGroup, TextTask, corpus_tasks
from t2t.data.vocabulary_training import train_vocabulary
from t2t.errors import require
from t2t.gin_text import gin_text
from t2t.jobs.resuming import changed_settings, plain_settings
from t2t.jobs.setup import Setup
from t2t.jobs.train import TrainingJob
from t2t.languages import closest_tags, language_tag

EXPERIMENT_FORMAT_VERSION = 1
_LEAST_STEPS = 30
_Job = TypeVar("_Job", bound=TrainingJob)


def write_record(path: Path, content: dict[str, Any]) -> None:
    files.write_json(path, {"format_version": EXPERIMENT_FORMAT_VERSION, **content})


def read_record(path: Path) -> dict[str, Any]:
    return files.read_json(path, format_version=EXPERIMENT_FORMAT_VERSION) if path.exists() else {}


def kept(path: Path, about: Any, work: Callable[[], Any]) -> Any:
    """What `work` gives, as JSON. It is done again only if `about` has changed."""
    if read_record(path).get("about") != repr(about):
        write_record(path, {"about": repr(about), "found": work()})
    return read_record(path)["found"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment(TrainingJob):
    def as_job(self, kind: type[_Job], **changes: Any) -> _Job:
        shared = {field.name: vars(self)[field.name] for field in dataclasses.fields(TrainingJob)}
        return kind(**shared | changes)

    @property
    def folder(self) -> Path:
        return storage.as_path(self.out)

    @contextlib.contextmanager
    def opened(self, data: Any, may_change: Sequence[str] = ()) -> Iterator[None]:
        """Takes the folder, unless it was begun with other settings, or other `data`."""
        require(not self.devices.coordinator, f"{type(self).__name__} runs on one host.")
        require(not self.folder.is_file(), f"{self.folder} is a file, but a run needs a folder.")
        path, job = self.folder / "experiment.json", self.absolute()
        require(
            path.exists() or all(own.name[0] == "." for own in storage.children(self.folder)),
            f"{self.folder} holds other files than this job's. Choose another --out.",
        )
        with locking.exclusive(self.folder):
            now: dict[str, Any] = {"settings": plain_settings(job), "data": repr(data)}
            before = read_record(path) or now
            changes = changed_settings(before["settings"], job, may_change)
            changes += ["its data has changed"] * (before["data"] != now["data"])
            require(
                not changes,
                f"{self.folder} holds a run that this command would not continue: "
                f"{'; '.join(changes)}. Repeat the first command to resume, or use a new --out.",
            )
            write_record(path, now)
            storage.write_whole(self.folder / "config.gin", gin_text(job).encode())
            yield

    def distinct_seeds(self, seeds: Sequence[int]) -> list[int]:
        require(len(set(seeds)) == len(seeds), f"{type(self).__name__}.seeds must be distinct.")
        return list(seeds) or [self.training.seed]

    def corpus_task(self, language: str | None) -> TextTask:
        """The corpus in `language`, or else in English or its only one."""
        require(self.data.corpus, f"{type(self).__name__} needs a --corpus.")
        corpus = storage.as_path(self.data.corpus or "")
        tasks = corpus_tasks(corpus, self.objective, self.data.reading)
        tags = [task.language or "" for task in tasks]
        wanted = language_tag(language or ("en" if len(tags) > 1 else tags[0]))
        found = closest_tags(tags, wanted)
        require(
            found,
            f"{corpus} has no {wanted}. Set {type(self).__name__}.language to one of "
            f"{', '.join(tags)}.",
        )
        if len(tags) > 1:
            log.info(f"Of the corpus's {len(tags)} languages, only {tags[found[0]]} is used.")
        return tasks[found[0]]

    def with_one_vocabulary(self, tasks: Sequence[Task]) -> Self:
        """For all its runs, unless one is given."""
        if self.vocabulary.file or self.vocabulary.bytes or self.init:
            return self
        if not (path := self.folder / "vocabulary.model").exists():
            vocabulary = train_vocabulary(tasks, self.vocabulary)
            storage.write_whole(path, vocabulary.model, durable=True)
        return self.changed(
            vocabulary=dataclasses.replace(self.vocabulary, file=storage.absolute(path))
        )

    def publish(self, results: dict[str, Any], plot: str) -> dict[str, Any]:
        write_record(self.folder / "results.json", results)
        storage.write_whole(self.folder / "results.svg", plot.encode())
        log.info(f"The runs, results.json and results.svg are in {self.out}.")
        return results


def steps_within(
    deadline: float, runs: Sequence[tuple[TrainingJob, Sequence[TaskGroup]]], repeats: int
) -> int:
    """The steps for each run, if all are to be trained `repeats` times and scored by `deadline`.

    One run of each architecture is timed. The others are reckoned by their arithmetic.
    """
    timed: dict[str, tuple[float, float]] = {}
    per_step = fixed = 0.0
    for job, groups in runs:
        started, setup = time.monotonic(), Setup.begin(job, groups)
        config, flops = setup.job.model, setup.step_flops
        if config.architecture not in timed:
            step, validation = setup.time_it()
            timed[config.architecture] = step / flops, time.monotonic() - started + 6 * validation
        per_flop, compiling = timed[config.architecture]
        per_step += repeats * per_flop * flops
        fixed += compiling * (1 + repeats) / 2  # Later ones find their code compiled.
    steps = int(0.9 * (deadline - time.monotonic() - fixed) / per_step)
    if steps < _LEAST_STEPS:
        log.warning(
            f"Compiling {len(runs)} models takes about {fixed:.0f} s, which leaves --minutes no "
            f"time to train. Each gets {_LEAST_STEPS} steps, too few to compare them by."
        )
    return max(steps, _LEAST_STEPS)
