"""A job with some of its settings changed."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from t2t.data.objectives import OBJECTIVES, Objective
from t2t.errors import require, require_one_of
from t2t.gin_text import has_type
from t2t.jobs.train import TrainingJob

_Job = TypeVar("_Job", bound=TrainingJob)


def varied(job: _Job, changes: Mapping[str, Any]) -> _Job:
    """Names are gin's, such as `ModelConfig.norm`, or `objective`, or a study's `pretrain`."""
    require(isinstance(changes, Mapping), f"Expected settings in braces, but got {changes!r}.")
    objective = changes.get("objective", job.objective)
    if not isinstance(objective, Objective):
        require_one_of("objective", objective, OBJECTIVES)
        objective = OBJECTIVES[objective]()
    job = job.changed(objective=objective)
    parts = {name: own for name, own in vars(job).items() if dataclasses.is_dataclass(own)}
    known = {
        f"{type(part).__name__}.{field.name}": (name, field)
        for name, part in parts.items()
        for field in dataclasses.fields(part)
    }
    values: dict[str, dict[str, Any]] = {name: {} for name in parts}
    for setting, value in changes.items():
        require_one_of("setting", setting, ["objective", "pretrain", *known])
        if setting in known:
            name, field = known[setting]
            require(has_type(value, field.type), f"{setting} cannot be {value!r}.")
            values[name][field.name] = value
    changed: dict[str, Any] = parts
    return job.changed(**{n: dataclasses.replace(changed[n], **own) for n, own in values.items()})
