"""`t2t index`: builds a datastore for `--knn`, and tunes it on held-out data."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2t import files, storage
from t2t.console import progress
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.packing import BatchShape, Example, cut_to_fit
from t2t.data.prepare import PreparedTask, prepare
from t2t.data.stream import examples_at, first_examples
from t2t.data.tasks import tasks_of
from t2t.devices import Devices
from t2t.errors import require
from t2t.jobs.resuming import own_objective, own_window
from t2t.jobs.selection import Data
from t2t.loading import load
from t2t.methods import knn
from t2t.vocabulary import Vocabulary

_CHUNK = 4096  # Examples.
_TUNING_TOKENS = 20_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Index:
    model: str
    out: str
    neighbours: int | None = None  # None is 64, or 256 for a corpus.
    probes: int = 8
    max_length: int = 1024  # Longer inputs and targets are cut, and counted.
    objective: Objective | None = None  # For a corpus. None is the run's own, or span corruption.
    data: Data = dataclasses.field(default_factory=Data)
    devices: Devices = dataclasses.field(default_factory=Devices)

    def run(self) -> dict[str, Any]:
        require(not storage.is_remote(self.out), "A datastore needs a local disk.")
        voting = knn.Voting(self.neighbours or (256 if self.data.corpus else 64), self.probes)
        objective = self.objective or own_objective(self.model) or SpanCorruption()
        named = tasks_of(self.data.for_training(objective))
        with files.new_folder(Path(self.out)) as folder:
            model = load(self.model, mesh=self.devices.mesh)
            require("decoder" in model.info.config.stacks, "A datastore needs a decoder.")
            vocabulary, window = model.vocabulary, own_window(self.model, model.info)
            tasks = prepare(named, vocabulary, window, (self.max_length,) * 2)
            held_out = self._held_out(tasks, vocabulary)
            require(held_out, "There is too little data to hold any out. Give some with --valid.")
            tokens = sum(len(own.train) * own.target_lengths.mean() for own in tasks if own.size)
            chunks = self._shuffled(tasks, vocabulary)
            index = knn.build_index(model.runner, chunks, int(tokens), folder)
            store, perplexity = knn.Datastore(index, voting).tuned(model.runner, held_out)
            store.save(folder, model.runner, self.model)
        longest = (np.maximum(own.input_lengths, own.target_lengths) for own in tasks)
        cut = sum(int((own > self.max_length).sum()) for own in longest)
        found = {"store": self.out, "keys": index.ntotal, "cut": cut, "perplexity": perplexity}
        return found | vars(store.voting)

    def _fitted(self, examples: Sequence[Example]) -> list[Example]:
        shape = BatchShape(1, self.max_length, self.max_length)
        return [cut_to_fit(example, shape) for example in examples]

    def _held_out(self, tasks: Sequence[PreparedTask], vocabulary: Vocabulary) -> list[Example]:
        """From each task in turn."""
        each = (first_examples(own.validation, _CHUNK, vocabulary) for own in tasks)
        examples = self._fitted([*filter(None, itertools.chain(*itertools.zip_longest(*each)))])
        ends = np.cumsum([len(own.targets) for own in examples])
        return examples[: np.searchsorted(ends, _TUNING_TOKENS) + 1]

    def _shuffled(
        self, tasks: Sequence[PreparedTask], vocabulary: Vocabulary
    ) -> Iterator[list[Example]]:
        """Each chunk has its share of every task."""
        rng = np.random.default_rng(0)
        count = -(-sum(len(own.train) for own in tasks) // _CHUNK)
        parts = [np.array_split(rng.permutation(len(own.train)), count) for own in tasks]
        for places in progress(zip(*parts, strict=True), desc="Indexing", total=count):
            both = zip(tasks, places, strict=True)
            yield self._fitted(
                [e for own, at in both for e in examples_at(own.train, at.tolist(), vocabulary)]
            )

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        return (
            "{store} holds {keys:,} keys; {cut:,} examples were cut. With a weight of {weight:g} "
            "and a temperature of {temperature:.3g}, held-out perplexity goes from "
            "{perplexity[model]:.2f} to {perplexity[knn]:.2f}. Use it with --knn."
        ).format(**result)
