"""Runs a stage's tasks here, in local processes or on Dask, and remembers those that are done."""

import contextlib
import functools
import importlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import loky
import orjson

from t2t import storage
from t2t.console import log, progress
from t2t.errors import UserError


class Task(NamedTuple):
    stem: Path  # Its files' names start with this.
    arguments: tuple


def _receipt(stem: Path) -> Path:
    return storage.beside(stem, "json")


def _perform(pickled: bytes, task: Task) -> None:
    result = pickle.loads(pickled)(task.stem, *task.arguments)
    storage.write_whole(_receipt(task.stem), orjson.dumps(result))


def _get_ready() -> None:
    importlib.import_module("t2t.corpus.stages")


def _call(stage: Callable[..., Any], shared: tuple, stem: Path, *own: Any) -> Any:
    return stage(stem, *shared, *own)


class Engine(contextlib.ExitStack):
    def __init__(self, workers: int | None, scheduler: str | None) -> None:
        super().__init__()
        self._workers = workers or loky.cpu_count()
        self._pool: Executor | None = self._on_dask(scheduler) if scheduler else None

    def _on_dask(self, address: str) -> Executor:
        try:
            from distributed import Client
        except ImportError:
            raise UserError('--scheduler needs Dask. Install t2t with "[dask]".') from None
        try:
            client = self.enter_context(Client(address, timeout=15, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {address}: {error}") from None
        if not client.nthreads():
            log.warning("The scheduler has no workers yet. Waiting for them.")
        return client.get_executor(pure=False)

    def start_workers(self) -> None:
        if self._pool or self._workers == 1:
            return
        # Unlike multiprocessing, loky needs no guard around a user's script. The timeout ends
        # workers whose parent was killed.
        pool = loky.ProcessPoolExecutor(self._workers, timeout=30, env={"OMP_NUM_THREADS": "1"})
        self.callback(pool.shutdown, kill_workers=True)
        self._pool = pool
        for _ in range(self._workers):
            pool.submit(_get_ready)

    def run(
        self, title: str, stage: Callable[..., Any], shared: tuple, tasks: Sequence[Task]
    ) -> Iterator[dict[str, Any]]:
        """Calls `stage(stem, *shared, *arguments)` for each. The results are read as needed."""
        folders = {task.stem.parent for task in tasks}
        present = {str(path) for folder in folders for path in storage.children(folder)}
        todo = [task for task in tasks if str(_receipt(task.stem)) not in present]
        if 0 < len(todo) < len(tasks):
            log.info(f"{title}: {len(tasks) - len(todo):,} of {len(tasks):,} were done before.")
        if len(todo) > 1:
            self.start_workers()
        pickled = cloudpickle.dumps(functools.partial(_call, stage, shared))
        with progress(desc=title, total=len(todo)) as bar:
            if self._pool is None:
                for task in todo:
                    _perform(pickled, task)
                    bar.update()
            else:
                self._wait([self._pool.submit(_perform, pickled, task) for task in todo], bar)
        return (orjson.loads(_receipt(task.stem).read_bytes()) for task in tasks)

    @staticmethod
    def _wait(futures: list, bar: Any) -> None:
        try:
            for future in as_completed(futures):
                future.result()
                bar.update()
        except Exception as error:
            if type(error).__name__ not in ("TerminatedWorkerError", "KilledWorker"):
                raise
            raise UserError(
                "A worker was killed, perhaps for lack of memory. Finished work is kept: run the "
                "same command again, with fewer workers if it recurs."
            ) from None
