"""What a run saves about itself, and the check that a second command means the same run."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from typing import Any

from t2t.data.objectives import OBJECTIVES, Objective, usual_input_length
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.errors import require
from t2t.gin_text import bindings
from t2t.jobs.recipe import fill
from t2t.loading import run_of
from t2t.run_folder import RunFolder
from t2t.stored_model import ModelInfo

# These change neither what is learnt nor the order of the data, which is compared by its tokens.
_MAY_CHANGE = (
    "Data.",
    ".out",
    "Training.log_every",
    "Training.validate_every",
    "Training.checkpoint_every",
    "Training.checkpoint_minutes",
    "Training.keep_checkpoints",
    "Training.accumulation",
    "Training.patience",
    "Devices.",
    "VocabularySettings.file",
)


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]  # Every gin binding, with the job's choices filled in.
    data: dict[str, list[dict[str, Any]]]  # For each task's sources: name, size and digest.
    shares: dict[str, float]
    shape: dict[str, Any]  # Of a batch.

    @classmethod
    def of(cls, job: Any, blend: Blend, shares: dict[str, float], shape: BatchShape) -> "Plan":
        return cls(plain_settings(job), _sources(blend), shares, vars(shape))

    @classmethod
    def read(cls, run: RunFolder) -> "Plan":
        require(
            run.plan.exists(),
            f"{run.path} holds a model, not a run to resume. Give it to --init, with a new --out.",
        )
        saved = run.read(run.plan)
        return cls(**{field.name: saved[field.name] for field in dataclasses.fields(cls)})

    def write(self, run: RunFolder) -> None:
        run.write(run.plan, dataclasses.asdict(self))

    def completed(self, settings: Any) -> Any:
        """`settings` with the choices that the run made when it began."""
        kind = type(settings).__name__
        names = (field.name for field in dataclasses.fields(settings))
        chosen = (name for name in names if f"{kind}.{name}" != "Training.patience")
        return fill(settings, **{name: self.settings.get(f"{kind}.{name}") for name in chosen})

    def require_same_settings(self, job: Any, run: RunFolder) -> None:
        _refuse_changes(run, changed_settings(self.settings, job, ["Training.steps"]))

    def require_same_data(self, blend: Blend, run: RunFolder) -> None:
        def describe(source: dict[str, Any] | None) -> str:
            return "{name} with {records:,} records".format(**source) if source else "nothing"

        now = _sources(blend)
        changes = [
            f"the data of {task} has changed: it was {describe(old)}, and is now {describe(new)}"
            + " and other text" * (describe(old) == describe(new))
            for task in self.data | now
            for old, new in itertools.zip_longest(self.data.get(task, ()), now.get(task, ()))
            if not (old and new and old["digest"] == new["digest"])
        ]
        _refuse_changes(run, changes[:5])


def _sources(blend: Blend) -> dict[str, list[dict[str, Any]]]:
    return {
        task.name: [
            {"name": shard.source, "records": shard.records, "digest": shard.digest}
            for shard in task.shards
        ]
        for task in blend.tasks
    }


def plain_settings(job: Any) -> dict[str, Any]:
    """As JSON gives them back."""
    return json.loads(json.dumps(bindings(job), default=lambda value: type(value).__name__))


def changed_settings(saved: dict[str, Any], job: Any, may_change: Sequence[str]) -> list[str]:
    kind = type(job).__name__
    changes = [] if f"{kind}.out" in saved else [f"it was not a {kind} job"]
    for name, value in plain_settings(job).items():
        before = saved.get(name, value)
        if before != value and not any(part in name for part in (*_MAY_CHANGE, *may_change)):
            changes.append(f"{name} was {before!r} and is now {value!r}")
    return changes


def _settings_of(model: str) -> dict[str, Any]:
    return Plan.read(run).settings if (run := run_of(model)) and run.plan.exists() else {}


def own_objective(model: str) -> Objective | None:
    """One of ours, with the settings that it had. A user's own would have to be imported."""
    settings = _settings_of(model)
    named = settings.get("Pretrain.objective") or settings.get("Finetune.objective")
    for kind in OBJECTIVES.values():
        if kind.__name__ == named:
            own = {k.partition(".")[2]: v for k, v in settings.items() if k.startswith(f"{named}.")}
            own.pop("tagger", None)
            return kind(**own)
    return None


def own_window(model: str, info: ModelInfo) -> int:
    """The input length that its objective had."""
    stated = _settings_of(model).get("Training.input_length")
    return stated or usual_input_length(info.config.d_model, info.vocabulary)


def _refuse_changes(run: RunFolder, changes: list[str]) -> None:
    require(
        not changes,
        f"{run.path} holds a run that this command would not continue: {'; '.join(changes)}. "
        "Repeat the first command to resume, add --steps to train longer, or use a new --out.",
    )
