"""`t2t trim`: a smaller copy of a model, with only the pieces that the user's data needs."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from t2t import files, storage
from t2t.data.cache import in_text_chunks
from t2t.data.sources import Record
from t2t.data.tasks import TRAIN, Task, TextTask
from t2t.errors import require
from t2t.gin_text import gin_text
from t2t.jobs.selection import Data
from t2t.languages import prefix_phrases
from t2t.loading import read_model
from t2t.run_folder import RunFolder
from t2t.stored_model import ModelInfo, StoredModel
from t2t.training.arrays import own_parts
from t2t.training.checkpoints import Checkpoints
from t2t.trimming import trim


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trim:
    model: str
    out: str
    data: Data = dataclasses.field(default_factory=Data)

    def run(self) -> dict[str, Any]:
        tasks = self.data.all_tasks()
        with files.new_folder(Path(self.out)) as folder:
            before = read_model(self.model)
            chunks = in_text_chunks(_records(tasks, before.info))
            after, _ = trim(before, (list(itertools.chain(*chunk)) for chunk in chunks))
            run = RunFolder(folder)
            run.write_info(after.info)
            replay = dataclasses.replace(self, data=self.data.absolute())
            storage.write_whole(run.config, gin_text(replay).encode())
            Checkpoints(run.checkpoints).write(0, own_parts({"params": after.params}), {})
        return {"run": self.out, "before": _sizes(before), "after": _sizes(after)}

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        before, after = result["before"], result["after"]
        return (
            f"Kept {after['ids']:,} of {before['ids']:,} ids and {after['parameters']:,} of "
            f"{before['parameters']:,} parameters. The model is in {result['run']}."
        )


def _records(tasks: Sequence[Task], info: ModelInfo) -> Iterator[Record]:
    """All but the test split, which must not shape the model."""
    for task in tasks:
        is_empty = (
            isinstance(task, TextTask)
            and TRAIN in task.splits
            and not next(task.records(TRAIN), None)
        )
        require(not is_empty, f"{task.name} holds no text.")
    yield tuple((info.directions or {}).values())
    for task in tasks:
        splits = [split for split in task.splits if split != "test"]
        if not isinstance(task, TextTask):
            yield from (found[:2] for s in splits for found in task.texts(s, info.vocabulary))
            continue
        # So that the model can later be asked for any direction among the data's languages.
        for language in filter(None, task.direction or [task.language]):
            yield prefix_phrases(language)
        for split in splits:
            yield from ((task.prefix + first, *rest) for first, *rest in task.records(split))


def _sizes(stored: StoredModel) -> dict[str, int]:
    return {"ids": stored.info.vocabulary.size, "parameters": stored.parameter_count}
