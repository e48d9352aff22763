"""Orders the stages of cleaning, and names their files so that a rerun finds what still holds."""

import collections
import functools
import inspect
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import xxhash

from t2t import storage
from t2t.corpus import dedup, stages
from t2t.corpus.counts import Tally
from t2t.corpus.engine import Engine, Task
from t2t.corpus.inputs import Input, parcels

PARTITION_BYTES = 2**24  # Of keys.
SHARD_BYTES = 2**27  # Compressed.


def _digest(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())


def _identity(value: Any) -> Any:
    """Of a setting. A function is known by its module's code, and travels with it to workers."""
    if isinstance(value, list | tuple):
        return list(map(_identity, value))
    if isinstance(value, functools.partial):
        return _identity(value.func), value.args, value.keywords
    if not callable(value):
        return value
    module = sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None)
    if module and file and not value.__module__.startswith(("t2t.", "__main__")):
        cloudpickle.register_pickle_by_value(module)
    if file and inspect.isfunction(value) and "<" not in value.__qualname__:
        return value.__qualname__, _digest(Path(file).read_bytes())
    return cloudpickle.dumps(value)


def _counted(results: Iterable[stages.Result], tally: Tally) -> Iterator[stages.Result]:
    for result in results:
        tally.add_json(result["tally"])
        yield result


class Pipeline:
    def __init__(self, job: stages.Job, engine: Engine, work: Path) -> None:
        self._job, self._engine, self._work = job, engine, work
        settings = _identity(list(vars(job.rules).values()))
        self._name = _digest(settings, job.languages, job.bad_words, str(job.quotes), stages.PIECE)
        self.tally = Tally()

    def _run(self, title: str, stage: Any, shared: tuple, tasks: list[Task]) -> Iterator[Any]:
        return zip(
            tasks, _counted(self._engine.run(title, stage, shared, tasks), self.tally), strict=True
        )

    def _filter(self, inputs: Sequence[Input]) -> tuple[list[Path], collections.Counter[str]]:
        """The pieces, and the bytes of keys in each round."""
        folder = self._work / "pages"
        work = [
            (folder / _digest(self._name, [own[2:] for own in p.inputs], p.is_outsized), p)
            for p in parcels(inputs)
        ]
        outsized = [Task(stem, (parcel.inputs[0],)) for stem, parcel in work if parcel.is_outsized]
        if outsized:
            self._engine.start_workers()  # They get ready meanwhile.
        split = self._engine.run("Splitting", stages.split, (), outsized)
        parts = {task.stem: result["parts"] for task, result in zip(outsized, split, strict=True)}
        tasks = []
        for stem, parcel in work:
            own = [storage.beside(stem, n + 1) for n in range(parts.get(stem, 0))]
            tasks += [Task(part.with_name(f"{part.name}f"), (parcel.inputs, part)) for part in own]
            tasks += [] if parcel.is_outsized else [Task(stem, (parcel.inputs, None))]
        pieces, key_bytes = [], collections.Counter[str]()
        for task, result in self._run("Filtering", stages.filter_pages, (self._job,), tasks):
            for number, sizes in enumerate(result["pieces"]):
                pieces.append(storage.beside(task.stem, number))
                key_bytes.update(sizes)
        return pieces, key_bytes

    def _dedup(self, shuffle: stages.Shuffle, pieces: Sequence[Path]) -> None:
        for round, partitions in shuffle.partitions.items():
            stem = shuffle.folder.joinpath
            tasks = [Task(stem(f"{round}.scatter.{n}"), (n, own)) for n, own in enumerate(pieces)]
            self._engine.run(f"Sorting {round} keys", stages.scatter, (shuffle, round), tasks)
            tasks = [Task(stem(f"{round}.resolve.{n}"), (n,)) for n in range(partitions)]
            self._engine.run(f"Comparing {round} keys", stages.resolve, (shuffle, round), tasks)

    def _shards(self, shuffle: stages.Shuffle, pieces: Sequence[Path]) -> dict[str, list]:
        """Each shard's name, and the stretches of files that make it up."""
        tasks = [Task(shuffle.folder / f"finish.{n}", (n, own)) for n, own in enumerate(pieces)]
        shards, written = collections.defaultdict(list), collections.Counter[str]()
        for task, result in self._run("Finishing", stages.finish, (self._job, shuffle), tasks):
            start = 0
            for language, size in result["sizes"].items():
                name = f"{language}/{written[language] // SHARD_BYTES:05}.jsonl.gz"
                shards[name].append((task.stem, start, start + size))
                start += size
                written[language] += size
        return shards

    def run(self, inputs: Sequence[Input], out: Path) -> None:
        pieces, key_bytes = self._filter(inputs)
        folder = self._work / "dedup" / _digest([piece.name for piece in pieces], PARTITION_BYTES)
        if not storage.exists_now(folder):
            # An earlier try, with other inputs or rules, may have begun to write shards.
            storage.remove(folder.parent)
            for path, parts in storage.files_under(out):
                if re.fullmatch(r"[\w-]+/\d{5}\.jsonl\.gz", "/".join(parts)):
                    storage.remove(path)
                    if not storage.children(path.parent):
                        storage.remove(path.parent)
        sizes = {round: key_bytes[round] for round in dedup.ROUNDS if key_bytes[round]}
        partitions = {round: math.ceil(size / PARTITION_BYTES) for round, size in sizes.items()}
        shuffle = stages.Shuffle(folder, len(pieces), partitions)
        self._dedup(shuffle, pieces)
        shards = enumerate(self._shards(shuffle, pieces).items())
        tasks = [Task(folder / f"join.{n}", (out / name, parts)) for n, (name, parts) in shards]
        self._engine.run("Writing", stages.join, (), tasks)
