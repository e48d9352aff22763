"""Writes a corpus folder: `<language>/<number>.jsonl.gz`."""

import collections
from pathlib import Path
from typing import IO

import orjson
from xopen import xopen

SHARD_BYTES = 256 * 2**20  # Before compression.


class CorpusWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: collections.Counter[str] = collections.Counter()
        self._open: dict[str, tuple[int, IO[bytes]]] = {}

    def write(self, language: str, text: str, url: str | None) -> None:
        shard = self._written[language] // SHARD_BYTES
        current, stream = self._open.get(language, (None, None))
        if stream is None or current != shard:
            if stream is not None:
                stream.close()
            (self._folder / language).mkdir(exist_ok=True)
            stream = xopen(self._folder / language / f"{shard:05}.jsonl.gz", "wb", threads=0)
            self._open[language] = shard, stream
        line = orjson.dumps({"text": text, "url": url or ""}, option=orjson.OPT_APPEND_NEWLINE)
        stream.write(line)
        self._written[language] += len(line)

    def close(self) -> None:
        for _, stream in self._open.values():
            stream.close()
