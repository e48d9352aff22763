"""`t2t tasks`: lists what `--task` accepts, or shows what a task's examples look like."""

import dataclasses
from typing import Any

from t2t.console import printable, table
from t2t.data.tasks import TEST, TRAIN, VALIDATION, Task, TextTask, declared_splits
from t2t.jobs.plugins import load_tasks
from t2t.jobs.selection import Data
from t2t.metrics import by_name
from t2t.seqio_bridge import registry
from t2t.vocabulary import ByteVocabulary


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListTasks:
    name: str | None = None  # A task or mixture to show.
    data: Data = dataclasses.field(default_factory=Data)

    def run(self) -> dict[str, Any]:
        if wanted := [*filter(None, [self.name]), *self.data.tasks]:
            data = dataclasses.replace(self.data, tasks=wanted)
            tasks = data.located_tasks((VALIDATION, TRAIN, TEST))
            return {"tasks": {task.name: _describe(task) | _example(task) for task in tasks}}
        load_tasks(self.data.imports)
        return {
            "tasks": {task.name: _describe(task) for task in registry.all_tasks()},
            "mixtures": registry.all_mixtures(),
        }

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        tasks = result["tasks"]
        if "mixtures" not in result:
            return "\n\n".join(
                "\n".join(
                    [name, *(f"  {key}: {printable(_joined(value))}" for key, value in own.items())]
                )
                for name, own in tasks.items()
            )
        rows = [(name, *map(_joined, own.values())) for name, own in tasks.items()]
        mixtures = [(name, len(members)) for name, members in result["mixtures"].items()]
        return (
            f"{table(('task', 'language', 'splits', 'metrics'), rows, text=(1, 2, 3))}\n\n"
            f"{table(('mixture', 'tasks'), mixtures)}\n\n"
            "flores_en_de and ntrex_en_de stand for any two languages.\n"
            "To see an example: t2t tasks NAME --data DIR"
        )


def _joined(value: Any) -> str:
    return ", ".join(value) if isinstance(value, list) else value or "-"


def _describe(task: Task) -> dict[str, Any]:
    own = by_name(task.metrics) if isinstance(task, TextTask) and not task.objective else {}
    language = getattr(task, "language", None)
    return {"language": language, "splits": declared_splits(task), "metrics": list(own)}


def _example(task: Task) -> dict[str, Any]:
    split = next((name for name in (VALIDATION, TRAIN, *task.splits) if name in task.splits), None)
    if not isinstance(task, TextTask):
        first = next(task.texts(split or TRAIN, ByteVocabulary()), ())
        return dict(zip(("input", "target"), first, strict=False))
    found: dict[str, Any] = {"labels": list(task.labels)} if task.labels else {}
    if split is None:
        return found | {"data": f"Not found. {[*task.origins.values()][-1].advice()}"}
    for case in task.cases(split):
        return found | {
            "input": task.prefix + case.input,
            "target": next(iter(case.references), ""),
        }
    return found
