"""`t2t tasks`: lists what `--task` accepts."""

import dataclasses

from t2t.jobs.selection import Data, load_tasks
from t2t.seqio_bridge.registry import names


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListTasks:
    data: Data = dataclasses.field(default_factory=Data)

    def run(self) -> dict[str, list[str]]:
        load_tasks(self.data.imports)
        return {"tasks": names()}

    @staticmethod
    def show(result: dict[str, list[str]]) -> str:
        return "\n".join(result["tasks"])
