"""Reads what tensorflow-datasets has prepared. Only `download` reaches the network."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
import xxhash

from t2t import files, storage
from t2t.console import log
from t2t.data.objectives import SpanCorruption
from t2t.data.origins import Place, Row
from t2t.data.tasks import TRAIN, corpus_tasks
from t2t.errors import UserError, require


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


@dataclasses.dataclass(frozen=True)
class _Prepared:
    folder: Path
    split: str

    def paths(self) -> Sequence[Path]:
        return [self.folder / "dataset_info.json"]

    def rows(self) -> Iterator[tuple[str, Row]]:
        # TFDS imports whichever module this file names.
        features = (self.folder / "features.json").read_text(encoding="utf-8")
        for name in re.findall(r'"(?:pythonClassName|type)":\s*"([^"]*\.[^"]*)"', features):
            require(name.startswith("tensorflow_datasets."), f"{self.folder} needs code: {name}.")
        try:
            dataset = tfds.builder_from_directory(self.folder).as_dataset(split=self.split)
            for number, row in enumerate(dataset.as_numpy_iterator(), 1):
                yield f"{self.split} example {number}", _plain(row)
        except tf.errors.OpError as error:
            raise UserError(f"{self.folder} cannot be read: {error.message:.300}") from None


@dataclasses.dataclass(frozen=True)
class TfdsSplit:
    name: str  # Such as glue/sst2.
    split: str
    by_shard: bool = False  # For a set so large that each of its files should be cached alone.

    def find(self, place: Place) -> list[_Prepared]:
        """The newest version that has the split."""
        usual = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
        for folder in (*place.folders[0], *place.folders[1], Path(usual).expanduser()):
            infos = (folder / self.name).glob("*/dataset_info.json")
            versions = [path for path in infos if re.fullmatch(r"[\d.]+", path.parent.name)]
            for info in sorted(versions, key=lambda p: tfds.core.Version(p.parent.name))[::-1]:
                for split in files.read_json(info).get("splits", ()):
                    if split["name"] == self.split:
                        return [_Prepared(info.parent, part) for part in self._parts(split)]
        return []

    def _parts(self, split: dict[str, Any]) -> list[str]:
        if not self.by_shard:
            return [self.split]
        return [f"{self.split}[{index}shard]" for index in range(len(split["shardLengths"]))]

    def download(self, place: Place) -> None:
        folder = next(iter(place.folders[0]), None)
        log.info(f"Downloading and preparing {self.name} with tensorflow-datasets.")
        try:
            builder = tfds.builder_cls(self.name.partition("/")[0])
            config = self.name.partition("/")[2] or None
            builder(config=config, data_dir=folder).download_and_prepare()
        except Exception as error:  # Each builder, and each site that it asks, fails its own way.
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"tensorflow-datasets could not prepare {self.name}: {reason}"
            ) from None


def corpus_as_tfds(folder: str | Path, data_dir: str | Path | None = None) -> Any:
    """A prepared TFDS builder of a corpus, with `text` in a split for each language.

    The records are copied to `data_dir` once, under a name that follows the corpus's files.
    """
    tasks = corpus_tasks(storage.as_path(folder), SpanCorruption())
    stamps = repr([source.fingerprint() for task in tasks for source in task.splits[TRAIN]])
    return tfds.dataset_builders.store_as_tfds_dataset(
        name="t2t_corpus",
        config=f"files_{xxhash.xxh3_64_hexdigest(stamps.encode())}",
        version="1.0.0",
        features=tfds.features.FeaturesDict({"text": tfds.features.Text()}),
        split_datasets={
            task.name: enumerate({"text": text} for (text,) in task.records(TRAIN))
            for task in tasks
        },
        data_dir=data_dir,
    )
