"""`t2t vocab`: trains a vocabulary."""

import dataclasses
from pathlib import Path
from typing import Any

from t2t import storage
from t2t.data.vocabulary_training import VocabularySettings, train_vocabulary
from t2t.errors import require
from t2t.jobs.selection import Data


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainVocabulary:
    out: str
    data: Data = dataclasses.field(default_factory=Data)
    vocabulary: VocabularySettings = dataclasses.field(default_factory=VocabularySettings)

    def run(self) -> dict[str, Any]:
        out = Path(self.out)
        require(not out.exists(), f"{out} already exists. Choose another --out, or remove it.")
        tasks = self.data.all_tasks()
        vocabulary = train_vocabulary(tasks, self.vocabulary)
        storage.write_whole(out, vocabulary.model)
        return {"file": self.out, "pieces": vocabulary.first_sentinel}

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        return f"Wrote {result['pieces']:,} pieces to {result['file']}."
