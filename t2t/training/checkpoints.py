"""A run's checkpoints: weights, optimizer state and the place in the data.

In `STEP/`, each host writes its parts of the arrays to `N.arrays` and then a receipt, `N.json`.
A checkpoint exists once every host's receipt does. That needs no rename and no waiting on other
hosts, so it works in the background and on an object store.
"""

import concurrent.futures
import contextlib
import uuid
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orjson
import xxhash

from t2t import files, hosts, storage
from t2t.console import log
from t2t.errors import UserError, require
from t2t.training import arrays
from t2t.training.arrays import Damaged

CHECKPOINT_FORMAT_VERSION = 1


class Restored(NamedTuple):
    step: int
    tree: Any
    progress: list[dict[str, Any]]  # Each host's.


def _checksum(content: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def _receipt(path: Path) -> dict[str, Any]:
    try:
        content = orjson.loads(path.read_bytes())
        files.require_known_format(path, content, CHECKPOINT_FORMAT_VERSION)
        is_sound = content.pop("xxh3") == _checksum(content)
    except (orjson.JSONDecodeError, KeyError, AttributeError):
        is_sound = False
    if not is_sound:
        raise Damaged(f"{path.name} fails its checksum")
    return content


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _receipts(self, name: str) -> list[dict[str, Any]]:
        """Nothing, for a checkpoint that was never finished."""
        paths = [path for path in storage.children(self.folder / name) if path.suffix == ".json"]
        found = sorted(map(_receipt, paths), key=lambda receipt: receipt["host"])
        is_one_save = len({(receipt["session"], receipt["hosts"]) for receipt in found}) == 1
        return found if is_one_save and len(found) == found[0]["hosts"] else []

    def _numbered(self) -> list[int]:
        return sorted(int(p.name) for p in storage.children(self.folder) if p.name.isdecimal())

    def steps(self) -> list[int]:
        """Of those that were finished, whether they are still sound or not."""

        def is_finished(step: int) -> bool:
            try:
                return bool(self._receipts(str(step)))
            except Damaged:
                return True
            except FileNotFoundError:  # The run has just removed it.
                return False

        return list(filter(is_finished, self._numbered()))

    def newest_progress(self) -> dict[str, Any]:
        for step in reversed(self.steps()):
            with contextlib.suppress(Damaged):
                return self._receipts(str(step))[0]["progress"]
        return {}

    def _read(self, name: str, shapes: Any, shardings: Any) -> Restored:
        if not (receipts := self._receipts(name)):
            raise Damaged("it is gone")
        index: arrays.Index = {}
        for receipt in receipts:
            for array, entries in receipt["arrays"].items():
                index.setdefault(array, []).extend(entries)
        tree = arrays.read_tree(self.folder / name, index, shapes, shardings)
        return Restored(receipts[0]["step"], tree, [receipt["progress"] for receipt in receipts])

    def restore(self, names: Sequence[object], shapes: Any, shardings: Any = None) -> Restored:
        """The first of these that every host can read. `shapes` says which arrays are wanted."""
        require(names, f"{self.folder} holds no finished checkpoint yet.")
        for name in names:
            problem = None
            try:
                restored = self._read(str(name), shapes, shardings)
            except Damaged as error:
                problem = str(error)
            if not (problem := next(filter(None, hosts.from_all(problem)), None)):
                return restored
            instead = " Falling back to the one before it." * (name != names[-1])
            log.warning(f"The checkpoint {self.folder / str(name)} is DAMAGED: {problem}.{instead}")
        raise UserError(f"{self.folder} has no sound checkpoint to use. Nothing was changed.")

    def set_aside_after(self, step: int, label: str) -> None:
        """Later checkpoints no longer count, but stay, as `STEP.label`."""
        finished = self.steps()
        for later in reversed([own for own in self._numbered() if own > step]):
            path = self.folder / str(later)
            if later in finished:
                storage.move(path, self.folder / f"{later}.{label}")
            storage.remove(path)

    def prune(self, keep: int, protected: Collection[int | None]) -> None:
        """Only what finished checkpoints have outdated, so a failed save costs nothing."""
        finished = self.steps()
        for step in self._numbered():
            if finished and step < finished[-1] and step not in {*finished[-keep:], *protected}:
                path = self.folder / str(step)
                for own in sorted(storage.children(path), key=lambda own: own.suffix != ".json"):
                    storage.remove(own)
                storage.remove(path)

    def write(
        self, step: int, parts: Sequence[arrays.Part], progress: dict[str, Any], session: str = ""
    ) -> None:
        for name, _, values in parts:
            require(
                np.isfinite(values).all(),
                f"{name} is not finite at step {step}, so no checkpoint was written. Start again "
                "with a lower Optimizer.learning_rate.",
            )
        folder, host = self.folder / str(step), jax.process_index()
        receipt = {"format_version": CHECKPOINT_FORMAT_VERSION, "step": step, "session": session}
        receipt |= {"host": host, "hosts": jax.process_count(), "progress": progress}
        try:
            receipt["arrays"] = arrays.write_parts(folder / f"{host}.arrays", parts)
            content = orjson.dumps(receipt | {"xxh3": _checksum(receipt)})
            storage.write_whole(folder / f"{host}.json", content, durable=True)
        except OSError as error:
            with contextlib.suppress(OSError):
                storage.remove(folder / f"{host}.arrays")
            raise UserError(
                f"Step {step:,} could not be saved in {self.folder}: {error.strerror or error}. "
                "Earlier checkpoints are whole. Make room, and run the same command again."
            ) from None


class Saver:
    """Writes in the background, one checkpoint at a time."""

    def __init__(self, checkpoints: Checkpoints, keep: int) -> None:
        self._checkpoints, self._keep = checkpoints, keep
        self._session = hosts.on_lead(lambda: uuid.uuid4().hex)
        self._thread = concurrent.futures.ThreadPoolExecutor(1)
        self._pending: concurrent.futures.Future | None = None
        self._protected: list[Collection[int | None]] = [(), ()]

    def has_failed(self) -> bool:
        return bool(self._pending and self._pending.done() and self._pending.exception())

    def wait(self) -> None:
        """Raises, on every host, what the last save failed with on any."""
        pending, self._pending = self._pending, None
        hosts.together(lambda: pending and pending.result())

    def _prune(self, protected: Collection[int | None]) -> None:
        if hosts.is_lead():
            self._checkpoints.prune(self._keep, protected)

    def save(
        self, step: int, tree: Any, progress: dict[str, Any], protected: Collection[int | None]
    ) -> None:
        self.wait()
        parts = arrays.own_parts(tree)
        self._protected = [self._protected[1] or protected, protected]
        # Another host may still be writing, so the best checkpoint before this one stays too.
        spared = {*self._protected[0], *protected}

        def write() -> None:
            self._checkpoints.write(step, parts, progress, self._session)
            self._prune(spared)

        self._pending = self._thread.submit(write)

    @contextlib.contextmanager
    def finishing(self) -> Iterator["Saver"]:
        with self._thread:
            yield self
            self.wait()
            if self._protected[1]:
                self._prune(self._protected[1])
