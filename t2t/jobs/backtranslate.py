"""`t2t backtranslate`: monolingual text in, a table for `--pairs` out."""

import collections
import dataclasses
import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from t2t import files, locking, storage
from t2t.console import log, progress, table
from t2t.decoding.settings import Decoding
from t2t.devices import Devices
from t2t.errors import require
from t2t.languages import language_tag
from t2t.loading import load
from t2t.methods.back_translation import BackTranslator, Synthetic
from t2t.tables import Reading
from t2t.tables.writing import pair_rows, table_format

PROGRESS_FORMAT_VERSION = 1
CHUNK_LINES = 2048


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backtranslate:
    model: str
    source: str  # The language of the text.
    target: str
    out: str
    text: str | None = None  # A file. None is standard input.
    encoding: str = "utf-8"
    zero_shot: bool = False
    dtype: str = "float32"
    synthetic: Synthetic = dataclasses.field(default_factory=Synthetic)
    devices: Devices = dataclasses.field(default_factory=Devices)
    decoding: Decoding = dataclasses.field(default_factory=Decoding)

    def run(self) -> dict[str, Any]:
        encoding = Reading(self.encoding).encoding
        if self.text:
            return self.of_lines(files.read_lines(storage.as_path(self.text), encoding))
        return self.of_lines(files.decode_lines(sys.stdin.buffer, "standard input", 1, encoding))

    def of_lines(self, lines: Iterable[str]) -> dict[str, Any]:
        """The table appears when it is whole. Until then it grows in a hidden folder beside it."""
        require(not storage.is_remote(self.out), "The table must be written to a local disk.")
        require(self.decoding.n_best == 1, "Back-translation takes one output for each sentence.")
        out = storage.as_path(self.out)
        kind, work = table_format(out), out.with_name(f".{out.name}.work")
        require(
            not out.exists() or (work / "progress.json").exists(),
            f"{out} already exists. Choose another --out, or remove it.",
        )
        source, target = language_tag(self.source), language_tag(self.target)
        model = load(self.model, dtype=self.dtype, mesh=self.devices.mesh)
        model.translation_prefix(source, target, zero_shot=self.zero_shot)
        translator = BackTranslator(
            model, source, target, self.synthetic, self.decoding, self.zero_shot
        )
        about = repr((model.runner.digest, source, target, self.synthetic, self.decoding))
        with locking.exclusive(work):
            growing = _GrowingTable(out, work, about)
            remaining = iter(progress(lines, desc="Back-translating", unit=" lines"))
            for chunk in growing.chunks_to_do(remaining):
                pairs = translator.pairs(chunk, growing.lines, growing.counts)
                growing.add(
                    chunk, pair_rows(kind, (target, source), pairs, header=not growing.size)
                )
            require(growing.counts.total(), "There is no text to translate.")
            growing.finish()
        found = {"table": self.out, "direction": f"{target}:{source}", "lines": growing.lines}
        pairs_made = growing.counts.pop("pairs", 0)
        return found | {"pairs": pairs_made, "dropped": dict(growing.counts.most_common())}

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        counts = {"kept": result["pairs"], **result["dropped"]}
        rows = [(name.replace("_", " "), f"{count:,}") for name, count in counts.items()]
        advice = "Train on them with --pairs {direction}={table}".format(**result)
        return f"{table(['sentences', ''], rows)}\n\n{advice}"


class _GrowingTable:
    def __init__(self, out: Path, work: Path, about: str) -> None:
        self._out, self._partial, self._state = out, work / "table", work / "progress.json"
        self._about, self._digest = about, xxhash.xxh3_128()
        saved = {}
        if self._state.exists() and (self._partial.exists() or out.exists()):
            saved = files.read_json(self._state, format_version=PROGRESS_FORMAT_VERSION)
        self._advice = f"Repeat the first command, use another --out, or remove it and {work}."
        require(
            saved.get("about", about) == about,
            f"{out} was begun with another model or other settings. {self._advice}",
        )
        self._done_digest = saved.get("digest", self._digest.hexdigest())
        self.lines, self.size = saved.get("lines", 0), saved.get("size", 0)
        self.counts = collections.Counter[str](saved.get("counts", {}))

    def _note(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._digest.update(f"{line}\n".encode())

    def chunks_to_do(self, lines: Iterator[str]) -> Iterator[list[str]]:
        self._note(itertools.islice(lines, self.lines))
        require(
            self._digest.hexdigest() == self._done_digest,
            f"{self._out} was begun from other text. {self._advice}",
        )
        if self.lines:
            log.info(f"The first {self.lines:,} lines are done already.")
        return files.in_chunks(lines, CHUNK_LINES)

    def add(self, lines: list[str], rows: bytes) -> None:
        if self.size and not self._partial.exists():  # The text has grown since it was finished.
            is_ours = self._out.stat().st_size == self.size
            require(is_ours, f"{self._out} was changed since it was written. {self._advice}")
            shutil.copyfile(self._out, self._partial)
        with self._partial.open("ab") as stream:
            stream.truncate(self.size)
            stream.write(rows)
            stream.flush()
            os.fsync(stream.fileno())
        self._note(lines)
        self.lines, self.size = self.lines + len(lines), self.size + len(rows)
        state = {"about": self._about, "digest": self._digest.hexdigest(), "lines": self.lines}
        state |= {"size": self.size, "counts": self.counts}
        files.write_json(self._state, {"format_version": PROGRESS_FORMAT_VERSION, **state})

    def finish(self) -> None:
        if self._partial.exists():
            os.truncate(self._partial, self.size)
            self._partial.replace(self._out)
