"""Writes a run's `metrics.jsonl`, and the same figures for TensorBoard."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from t2t import storage
from t2t.run_folder import RunFolder

_SECONDS_BETWEEN_UPLOADS = 30


def _scalars(line: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in line.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, f"{prefix}{name}/")
        elif not isinstance(value, str) and name != "step":
            yield (prefix or "train/") + name, value


class RunLog(contextlib.ExitStack):
    def __init__(self, run: RunFolder, step: int) -> None:
        """Forgets the lines after `step`, which a resumed run writes again."""
        from tensorboardX import SummaryWriter

        super().__init__()
        kept = [line for line in run.read_log() if step and line["step"] <= step]
        # Nothing can be appended on an object store, so whole files are sent there now and then.
        self._run, self._uploaded = run, time.monotonic()
        self._local = run
        if storage.is_remote(run.path):
            self._local = RunFolder(self.enter_context(tempfile.TemporaryDirectory()))
        storage.write_whole(self._local.metrics, b"".join(orjson.dumps(x) + b"\n" for x in kept))
        self._lines = self.enter_context(self._local.metrics.open("ab", buffering=0))
        self.callback(self.flush)
        board = SummaryWriter(
            str(self._local.tensorboard), purge_step=step + bool(step), flush_secs=10
        )
        self._board = self.enter_context(board)

    def record(self, line: dict[str, Any]) -> None:
        self._lines.write(orjson.dumps(line) + b"\n")
        for tag, value in _scalars(line):
            self._board.add_scalar(tag, value, line["step"])
        if time.monotonic() - self._uploaded > _SECONDS_BETWEEN_UPLOADS:
            self.flush()

    def flush(self) -> None:
        self._uploaded = time.monotonic()
        if self._local is not self._run:
            for path, parts in storage.files_under(Path(self._local.path)):
                storage.write_whole(self._run.path.joinpath(*parts), path.read_bytes())
