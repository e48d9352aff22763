"""What a run saves about itself, and the check that a second command means the same run."""

import dataclasses
import json
from typing import Any

from t2t.errors import require
from t2t.gin_text import bindings
from t2t.jobs.recipe import fill
from t2t.run_folder import RunFolder

# These change neither the weights nor the order of the data. The data is compared by its tokens.
_MAY_CHANGE = (
    "Data.",
    ".out",
    "Training.steps",
    "Training.log_every",
    "Training.validate_every",
    "Training.checkpoint_every",
    "Training.keep_checkpoints",
    "VocabularySettings.file",
)


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]  # Every gin binding, with the job's choices filled in.
    digests: dict[str, list[str]]  # Of each task's tokens.
    shares: dict[str, float]
    shape: dict[str, Any]  # Of a batch.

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
        return fill(settings, **{name: self.settings.get(f"{kind}.{name}") for name in names})

    def require_same_settings(self, job: Any, run: RunFolder) -> None:
        now = plain_settings(job)
        kind = type(job).__name__
        changes = [] if f"{kind}.out" in self.settings else [f"it was not a {kind} job"]
        for name, value in now.items():
            before = self.settings.get(name, value)
            if before != value and not any(part in name for part in _MAY_CHANGE):
                changes.append(f"{name} was {before!r} and is now {value!r}")
        _refuse_changes(run, changes)

    def require_same_data(self, digests: dict[str, list[str]], run: RunFolder) -> None:
        changed = [n for n in self.digests | digests if self.digests.get(n) != digests.get(n)]
        _refuse_changes(run, [f"the data of {name} has changed" for name in changed])


def plain_settings(job: Any) -> dict[str, Any]:
    """As JSON gives them back."""
    return json.loads(json.dumps(bindings(job), default=lambda value: type(value).__name__))


def _refuse_changes(run: RunFolder, changes: list[str]) -> None:
    require(
        not changes,
        f"{run.path} holds a run that this command would not continue: {'; '.join(changes)}. "
        "Repeat the first command to resume, add --steps to train longer, or use a new --out.",
    )
