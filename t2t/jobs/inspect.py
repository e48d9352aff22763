"""`t2t inspect`: a dry run of a training job. It only fills the caches that that job uses."""

import dataclasses
import datetime
import itertools
from typing import Any

import numpy as np
import psutil

from t2t import sharding
from t2t.console import printable, table
from t2t.data.packing import cut_to_fit
from t2t.data.stream import first_examples
from t2t.devices import TRAINING_ADVICE, explaining_failures
from t2t.errors import require, require_one_of
from t2t.jobs import preview
from t2t.jobs.setup import Setup
from t2t.jobs.train import Finetune, Pretrain, TrainingJob
from t2t.models.weights import parameter_count
from t2t.training import timing
from t2t.training.trainer import memory_of

_JOBS = {"pretrain": Pretrain, "finetune": Finetune}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Inspect(TrainingJob):
    out: str = ""  # Not used, so that a training command needs only its first word changed.
    command: str | None = None  # None is pretrain if there is a corpus, and else finetune.
    measure: bool = True  # Compile and time the step, for memory and time.

    def run(self) -> dict[str, Any]:
        command = self.command or ("pretrain" if self.data.corpus else "finetune")
        require_one_of("command", command, _JOBS)
        require(not self.devices.coordinator, "`t2t inspect` runs on one host.")
        shared = {
            field.name: getattr(self, field.name) for field in dataclasses.fields(TrainingJob)
        }
        job = _JOBS[command](**shared).changed(out=".").absolute()
        with explaining_failures(TRAINING_ADVICE):
            setup = Setup.begin(job, job.data.for_training(job.objective))
            findings = preview.examine(setup)
            setup.settle()
            shares = setup.blend.shares(setup.budget)
            preview.add_shares(findings, setup, shares)
            for task in setup.blend.tasks:
                examples = (
                    cut_to_fit(e, setup.shape)
                    for e in first_examples(task.train, 2, setup.info.vocabulary)
                )
                spell = setup.info.vocabulary.spell
                findings[task.name]["as_seen"] = [
                    {"input": spell(a), "target": spell(b)} for a, b in examples
                ]
            about = {"command": command, **_about_the_job(setup, shares)}
            warnings = preview.warnings(findings, setup)
            if problem := preview.unwritable_targets(findings):
                warnings.insert(0, printable(problem))
            return {
                "tasks": findings,
                "job": about | (_costs(setup) if self.measure else {}),
                "warnings": warnings,
            }

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        tasks, job = result["tasks"], result["job"]
        seen = (
            line
            for name, task in itertools.islice(tasks.items(), 8)
            for own in task["as_seen"][: 1 if len(tasks) > 2 else 2]
            for line in (name, *(f"  {side}: {printable(text):.400}" for side, text in own.items()))
        )
        parts = [
            preview.mixture_table(tasks),
            _text_table(tasks),
            _problem_table(tasks),
            "As the model sees them, with | between tokens:\n" + "\n".join(seen),
            "\n".join(_job_lines(job)),
            "\n".join(f"warning: {warning}" for warning in result["warnings"]),
        ]
        return "\n\n".join(filter(None, parts))


def _about_the_job(setup: Setup, shares: dict[str, float]) -> dict[str, Any]:
    batches = list(itertools.islice(setup.stream(shares), 16))
    return {
        "summary": preview.plan_sentence(setup),
        "parameters": parameter_count(setup.job.model),
        "steps": setup.job.training.steps,
        **vars(setup.shape),
        "input_fill": float(np.mean([batch.input_segments > 0 for batch in batches])),
        "target_fill": float(np.mean([batch.target_segments > 0 for batch in batches])),
    }


def _costs(setup: Setup) -> dict[str, Any]:
    training = setup.job.training
    compiled = setup.trainer.compiled(training.dropout or 0.0)
    step = memory_of(compiled)
    found: dict[str, Any] = {"step_bytes": step, "device_bytes": sharding.device_memory()}
    found["memory_bytes"] = step
    if sharding.on_cpu():
        # The libraries and the compiler, and a checkpoint's copy of the state while it is written.
        state = compiled.memory_analysis().alias_size_in_bytes
        process = psutil.Process().memory_info().rss - setup.weight_bytes_held()
        found["memory_bytes"] = process + (step + state) * setup.trainer.mesh.size
    if step <= found["device_bytes"]:
        found["seconds"] = timing.run_seconds(training.steps or 0, *setup.time_it(), training)
    return found


def _text_table(tasks: preview.Findings) -> str:
    rows = [
        [
            name,
            "text" if "documents" in task else side,
            own["language"] or "",
            f"{own['tokens_per_character']:.2f}",
            f"{own['unknown_rate']:.2%}",
            f"{own['share_altered']:.1%}",
            *(f"{length:,}" for length in own["lengths"].values()),
        ]
        for name, task in tasks.items()
        for side in ("input", "target")
        if (own := task.get(side))
    ]
    header = (
        "task",
        "",
        "language",
        "tokens/char",
        "unknown",
        "altered",
        "p50",
        "p90",
        "p99",
        "longest",
    )
    altered = (
        "{}: {!r:.80} becomes {!r:.80}".format(name, *own["altered_example"])
        for name, task in tasks.items()
        for own in (task.get("input", {}), task.get("target", {}))
        if "altered_example" in own
    )
    return "\n".join([table(header, rows, text=(1, 2)), *itertools.islice(altered, 5)])


def _problem_table(tasks: preview.Findings) -> str:
    columns = {
        "duplicates": "duplicates",
        "validation_in_training": "validation in training",
        "empty_inputs": "empty inputs",
        "empty_targets": "empty targets",
        "copied": "copied",
        "odd_lengths": "odd lengths",
        "share_swapped": "swapped",
    }
    used = [key for key in columns if any(key in task for task in tasks.values())]

    def cell(value: float | None) -> str:
        return (
            "-" if value is None else f"{value:.1%}" if isinstance(value, float) else f"{value:,}"
        )

    rows = ([name, *(cell(task.get(key)) for key in used)] for name, task in tasks.items())
    return table(["task", *(columns[key] for key in used)], rows)


def _job_lines(job: dict[str, Any]) -> list[str]:
    lines = [
        f"`t2t {job['command']}` would train {job['summary']}.",
        f"Rows are {job['input_fill']:.0%} full of inputs and {job['target_fill']:.0%} of targets.",
    ]
    if "memory_bytes" in job:
        room = (
            f"{job['memory_bytes'] / 1e9:,.1f} GB of the {job['device_bytes'] / 1e9:,.1f} GB here"
        )
        if "seconds" in job:
            time = datetime.timedelta(seconds=round(job["seconds"]))
            lines.append(f"It would need about {room}, and take about {time}.")
        else:
            lines.append(f"It would NOT FIT, needing about {room}. {TRAINING_ADVICE}")
    return lines
