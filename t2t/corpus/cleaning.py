"""Applies the rules, language id and line dedup to one page after another."""

import collections
import dataclasses
from collections.abc import Collection

import xxhash

from t2t.corpus.language_id import UNKNOWN, identify
from t2t.corpus.readers import Page
from t2t.corpus.rules import Rules, first_reason


@dataclasses.dataclass
class Counts:
    """For one language. Lines are counted on every page, whether it was kept or not."""

    pages_read: int = 0
    pages_kept: int = 0
    bytes_read: int = 0
    bytes_kept: int = 0
    pages_dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    lines_dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class Cleaner:
    def __init__(self, rules: Rules, languages: Collection[str] = ()) -> None:
        """Keeps only `languages` if there are any. `zh` takes in `zh-Hant`, but not the reverse."""
        self._rules = rules
        self._languages = set(languages)
        self._seen: set[int] = set()
        self.counts: dict[str, Counts] = collections.defaultdict(Counts)

    def clean(self, page: Page) -> tuple[str, str] | None:
        """The page's language and what remains of its text, or None if it is dropped."""
        dropped: collections.Counter[str] = collections.Counter()
        language, text, reason = self._judge(page, dropped)
        counts = self.counts[language]
        counts.pages_read += 1
        counts.bytes_read += len(page.text.encode())
        counts.lines_dropped.update(dropped)
        if reason:
            counts.pages_dropped[reason] += 1
            return None
        counts.pages_kept += 1
        counts.bytes_kept += len(text.encode())
        return language, text

    def _judge(self, page: Page, dropped: collections.Counter[str]) -> tuple[str, str, str | None]:
        rules = self._rules
        if page.damaged or len(page.text) > rules.max_page_characters:
            reason = "damaged_record" if page.damaged else "oversized_page"
            return identify(page.text[:10_000]).language, "", reason

        lines = []
        for line in filter(None, map(str.strip, page.text.split("\n"))):
            if line_reason := first_reason(rules.lines, line):
                dropped[line_reason] += 1
            else:
                lines.append(line)
        text = "\n".join(lines)
        if page_reason := first_reason(rules.pages, text) if text else "no_prose":
            return identify(page.text).language, "", page_reason

        # Judged on the prose alone: menus are often in another language.
        language, share = identify(text)
        if language == UNKNOWN:
            return language, "", "unknown_language"
        if share < rules.min_language_share:
            return language, "", "mixed_languages"
        if self._languages and not {language, language.partition("-")[0]} & self._languages:
            return language, "", "other_language"
        return language, *(self._dedup(lines, dropped) if rules.dedup_lines else (text, None))

    def _dedup(self, lines: list[str], dropped: collections.Counter[str]) -> tuple[str, str | None]:
        fresh: dict[int, str] = {}
        for line in lines:
            key = xxhash.xxh3_64_intdigest(line.lower().encode())
            if key in self._seen or key in fresh:
                dropped["duplicate_line"] += 1
            else:
                fresh[key] = line
        text = "\n".join(fresh.values())
        if len(fresh) < len(lines) and (not text or first_reason(self._rules.pages, text)):
            return "", "duplicate_page"
        # Only now, so that a dropped page does not use up the one copy of a line.
        self._seen.update(fresh)
        return text, None
