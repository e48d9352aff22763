"""`t2t clean`: from a crawl to a corpus."""

import collections
import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from t2t import files
from t2t.console import log, progress, table
from t2t.corpus import CORPUS_FORMAT_VERSION
from t2t.corpus.cleaning import Cleaner
from t2t.corpus.language_id import known_languages
from t2t.corpus.readers import find_inputs, read_pages
from t2t.corpus.rules import Rules
from t2t.corpus.writer import CorpusWriter
from t2t.errors import require
from t2t.languages import language_tag


@dataclasses.dataclass(frozen=True, kw_only=True)
class Clean:
    inputs: Sequence[str]
    out: str
    languages: Sequence[str] = ()  # Empty keeps all.
    rules: Rules = dataclasses.field(default_factory=Rules)

    def run(self) -> dict[str, Any]:
        """Returns what `report.json` holds."""
        paths = find_inputs(self.inputs)
        cleaner = Cleaner(self.rules, [_identifiable(name) for name in self.languages])
        pages = (page for path in paths for page in read_pages(path))
        with (
            files.new_folder(Path(self.out)) as folder,
            contextlib.closing(CorpusWriter(folder)) as writer,
        ):
            for page in progress(pages, desc="Cleaning", unit=" pages"):
                if kept := cleaner.clean(page):
                    writer.write(*kept, page.url)
            by_size = sorted(
                cleaner.counts.items(), key=lambda item: (-item[1].bytes_kept, item[0])
            )
            report = {
                "format_version": CORPUS_FORMAT_VERSION,
                "languages": {language: vars(counts) for language, counts in by_size},
            }
            files.write_json(folder / "report.json", report)
        if not any(counts.pages_kept for _, counts in by_size):
            log.warning("No page was kept.")
        return report

    @staticmethod
    def show(report: dict[str, Any]) -> str:
        languages = report["languages"]
        rows = [
            (name, f"{c['pages_read']:,}", f"{c['pages_kept']:,}", f"{c['bytes_kept']:,}")
            for name, c in languages.items()
        ]
        parts = [table(("language", "pages read", "pages kept", "bytes kept"), rows)]
        for unit in ("pages", "lines"):
            total: collections.Counter[str] = collections.Counter()
            for counts in languages.values():
                total.update(counts[f"{unit}_dropped"])
            if total:
                reasons = [(reason, f"{count:,}") for reason, count in total.most_common()]
                parts.append(table(("dropped as", unit), reasons))
        return "\n\n".join(parts)


def _identifiable(name: str) -> str:
    tag = language_tag(name)
    language, *details = tag.split("-")
    require(language in known_languages(), f"The language identifier does not know {name}.")
    require(
        all(len(detail) == 4 for detail in details),
        f"The language identifier cannot tell regions apart. Instead of {name}, give a language "
        "or a language and script, such as pt or zh-Hant.",
    )
    return tag
