"""The files of a run. Loading one reads JSON, SentencePiece and arrays, and never runs code."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

import orjson

from t2t import files, storage
from t2t.errors import UserError, require
from t2t.models.config import ModelConfig
from t2t.stored_model import ModelInfo
from t2t.vocabulary import ByteVocabulary, SentencePieceVocabulary, Vocabulary

RUN_FORMAT_VERSION = 1
METHOD_FILE = "method.json"  # In a folder of several runs that generate together.


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = storage.as_path(path)
        self.config = self.path / "config.gin"
        self.model = self.path / "model.json"
        self.plan = self.path / "plan.json"
        self.vocabulary = self.path / "vocabulary.model"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.scores = self.path / "scores.json"
        self.samples = self.path / "samples.json"
        self.tensorboard = self.path / "tensorboard"
        self.tokens = self.path / ".tokens"

    def require_ours_or_empty(self) -> None:
        require(not self.path.is_file(), f"{self.path} is a file, but a run needs a folder.")
        require(
            self.model.exists() or all(p.name[0] == "." for p in storage.children(self.path)),
            f"{self.path} holds other files than a run's. Choose another --out.",
        )

    def is_writable(self) -> bool:
        return storage.is_remote(self.path) or os.access(self.path, os.W_OK)

    def write_info(self, info: ModelInfo) -> None:
        vocabulary = info.vocabulary
        is_bytes = not isinstance(vocabulary, SentencePieceVocabulary)
        description = {
            "model": dataclasses.asdict(info.config),
            "vocabulary": {
                "kind": "bytes" if is_bytes else "sentencepiece",
                "sentinels": vocabulary.sentinels,
                "fingerprint": vocabulary.fingerprint,
            },
            "directions": info.directions,
            "published": info.published,
        }
        self.write(self.model, description)
        if isinstance(vocabulary, SentencePieceVocabulary):
            storage.write_whole(self.vocabulary, vocabulary.model, durable=True)

    def read_info(self) -> ModelInfo:
        saved = self.read(self.model)
        try:
            vocabulary: Vocabulary = ByteVocabulary()
            if saved["vocabulary"]["kind"] != "bytes":
                sentinels = saved["vocabulary"]["sentinels"]
                vocabulary = SentencePieceVocabulary.load(self.vocabulary, sentinels)
            require(
                vocabulary.fingerprint == saved["vocabulary"]["fingerprint"],
                f"{self.vocabulary} is not the vocabulary that this model was trained with.",
            )
            return ModelInfo(
                config=ModelConfig(**saved["model"]),
                vocabulary=vocabulary,
                directions=saved["directions"],
                published=saved["published"],
            )
        except (KeyError, TypeError) as error:
            raise UserError(f"{self.model} is damaged: {error!r}") from None

    def write(self, path: Path, content: dict[str, Any]) -> None:
        files.write_json(path, {"format_version": RUN_FORMAT_VERSION, **content})

    def read(self, path: Path) -> dict[str, Any]:
        return files.read_json(path, format_version=RUN_FORMAT_VERSION)

    def read_log(self) -> list[dict[str, Any]]:
        # What follows the last line feed is a line that a kill cut short.
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        found = []
        for line in lines:
            with contextlib.suppress(orjson.JSONDecodeError):  # Or one that a full disk did.
                found.append(orjson.loads(line))
        return found

    def read_scores(self) -> list[dict[str, Any]]:
        return self.read(self.scores)["scores"] if self.scores.exists() else []

    def add_score(self, entry: dict[str, Any]) -> None:
        """Replaces an earlier score of the same weights on the same data."""
        others = [
            old for old in self.read_scores() if {**old, "metrics": entry["metrics"]} != entry
        ]
        self.write(self.scores, {"scores": [*others, entry]})
