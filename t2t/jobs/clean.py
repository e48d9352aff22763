"""`t2t clean`: from a crawl to a corpus."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from t2t import files, locking, storage
from t2t.console import log, printable
from t2t.corpus import CORPUS_FORMAT_VERSION, UNFINISHED, report, shingles
from t2t.corpus.bad_words import read_lists
from t2t.corpus.engine import Engine
from t2t.corpus.inputs import Input, find_inputs
from t2t.corpus.language_id import is_known
from t2t.corpus.pipeline import Pipeline
from t2t.corpus.settings import Rules
from t2t.corpus.stages import Job
from t2t.errors import require
from t2t.languages import language_tag


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clean:
    inputs: Sequence[str]  # Files, folders, patterns or URLs. `qu=PATH` states a language.
    out: str
    languages: Sequence[str] = ()  # Empty keeps all, or for the c4 rules English.
    decontaminate: Sequence[str] = ()  # Tasks, or text files, that no page may quote.
    paths: Sequence[str] = ()  # Where those tasks' data is.
    imports: Sequence[str] = ()
    workers: int | None = None  # None is one for each core.
    scheduler: str | None = None  # Dask's address.
    rules: Rules = dataclasses.field(default_factory=Rules)

    def run(self) -> dict[str, Any]:
        """Returns what `report.json` holds. After a kill, the same job does only the rest."""
        require(self.workers is None or self.workers > 0, "--workers must be at least 1.")
        require(not (self.workers and self.scheduler), "With --scheduler, Dask has the workers.")
        out = storage.as_path(storage.absolute(self.out))
        work = out / UNFINISHED
        _require_unused(out)
        inputs = find_inputs(self.inputs, out)
        languages = self._languages(inputs)
        bad_words, quotes = read_lists(self.rules.bad_words), self._quotes()
        if self.rules.as_published and not bad_words:
            log.warning("The published rules also drop pages with bad words. See --bad-words.")
        with Engine(self.workers, self.scheduler) as engine, locking.exclusive(out):
            _require_unused(out)
            storage.write_whole(work / "started", b"")
            quoted = work / f"quotes.{xxhash.xxh3_64_hexdigest(quotes)}" if quotes else None
            if quoted:
                storage.write_whole(quoted, quotes)
            pipeline = Pipeline(Job(self.rules, languages, bad_words, quoted), engine, work)
            pipeline.run(inputs, out)
            found = {"format_version": CORPUS_FORMAT_VERSION, "rules": self.rules.name}
            found |= pipeline.tally.as_json()
            if _anything_was_read(found):
                storage.write_whole(out / "README.md", report.dataset_card(found).encode())
                files.write_json(out / "report.json", found)
            storage.remove(work)
        storage.remove(out / locking.LOCK)
        _tell_of_losses(found)
        return found

    def _languages(self, inputs: Sequence[Input]) -> list[str]:
        tags = [language_tag(name) for name in self.languages]
        for tag in set(tags) - {own.language for own in inputs}:
            require(
                all(len(detail) == 4 for detail in tag.split("-")[1:]) or self.rules.trust_labels,
                f"The language identifier cannot tell regions apart. Instead of {tag}, give a "
                "language or a language and script, such as pt or zh-Hant.",
            )
            if not is_known(tag):
                log.warning(
                    f"The identifier lacks {tag}. Label such text, or give it as {tag}=PATH."
                )
        return tags or ["en"] * (self.rules.name == "c4")

    def _evaluation_texts(self) -> Iterator[str]:
        from t2t.jobs.selection import Data  # Its libraries are of no use otherwise.

        paths = [name for name in self.decontaminate if storage.as_path(name).is_file()]
        for path in paths:
            yield from files.read_lines(storage.as_path(path))
        if names := [name for name in self.decontaminate if name not in paths]:
            yield from Data(tasks=names, paths=self.paths, imports=self.imports).evaluation_texts()

    def _quotes(self) -> bytes:
        if not self.decontaminate:
            return b""
        chunks = files.in_chunks(filter(None, self._evaluation_texts()), 1024)
        found = [(*shingles.quote_hashes(chunk), len(chunk)) for chunk in chunks]
        hashes = np.unique(np.concatenate([np.empty(0, "<u8"), *(own[0] for own in found)]))
        require(len(hashes), "The evaluation data has no text long enough to look for.")
        short, total = (sum(own[place] for own in found) for place in (1, 2))
        log.info(
            f"Looking for {total - short:,} evaluation texts; {short:,} are too short to tell."
        )
        return hashes.tobytes()

    show = staticmethod(report.show)


def _require_unused(out: Path) -> None:
    names = set() if out.is_file() else {path.name for path in storage.children(out)}
    is_unfinished = UNFINISHED in names and "report.json" not in names
    require(
        not out.is_file() and (is_unfinished or names <= {locking.LOCK}),
        f"{out} already exists and is not empty. Choose another --out, or remove it.",
    )


def _anything_was_read(found: dict[str, Any]) -> bool:
    return not found["unread"] or any(own["bytes_read"] for own in found["languages"].values())


def _tell_of_losses(found: dict[str, Any]) -> None:
    named = [printable(where) for where in found["unread"][:5]]
    require(_anything_was_read(found), f"No page could be read: {'; '.join(named[:2])}.")
    for where in named:
        log.warning(f"Not read: {where}")
    if len(found["unread"]) > len(named):
        log.warning("More records were not read. report.json names them.")
    if not any(counts["pages_kept"] for counts in found["languages"].values()):
        log.warning("No page was kept.")
