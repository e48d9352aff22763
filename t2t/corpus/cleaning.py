"""What happens to one page: before dedup, and after it."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from t2t.corpus import published
from t2t.corpus.bad_words import WordLists, has_bad_word
from t2t.corpus.counts import SAMPLE_CHARACTERS, Counts, Tally
from t2t.corpus.language_id import UNKNOWN, identify, is_known
from t2t.corpus.pages import Page
from t2t.corpus.rules import DropPage, Rewrite, Rule, mask_contacts, reading_length
from t2t.corpus.settings import Rules
from t2t.errors import UserError
from t2t.languages import find_language

_SPARED_BY_MC4 = 1000  # It keeps one in so many pages that have a bad word.


class Document(NamedTuple):
    """A page on its way through dedup. One that was dropped has no text."""

    text: str
    url: str
    date: str
    language: str
    is_labelled: bool
    bytes_read: int


def first_reason(rules: Iterable[Rule], text: str) -> str | None:
    for rule in rules:
        if reason := rule(text):
            if not isinstance(reason, str):
                raise UserError(f"A rule should give a reason or None, but gave {reason!r:.80}.")
            return reason
    return None


@dataclasses.dataclass
class _Lines:
    """What the rules made of a page's lines."""

    kept: list[str] = dataclasses.field(default_factory=list)
    dropped: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    changed: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    reason: str | None = None  # For dropping the whole page.


def _sift(lines: Iterable[str], rules: Sequence[Rule]) -> _Lines:
    result = _Lines()
    for line in lines:
        for rule in rules:
            if not (verdict := rule(line)):
                continue
            if isinstance(verdict, str):
                result.dropped.setdefault(verdict, []).append(line)
                break
            if isinstance(verdict, DropPage):
                result.reason = verdict.reason
                return result
            if not isinstance(verdict, Rewrite):
                raise UserError(f"A rule should give a reason or None, but gave {verdict!r:.80}.")
            result.changed[verdict.reason] += 1
            if not (line := verdict.text):
                break
        else:
            result.kept.append(line)
    return result


class Cleaner:
    def __init__(self, rules: Rules, languages: Collection[str], bad_words: WordLists) -> None:
        """Keeps only `languages` if there are any. `zh` takes in `zh-Hant`, but not the reverse."""
        self._rules, self._languages, self._bad_words = rules, set(languages), bad_words
        self._line_rules, self._page_rules = rules.for_lines(), rules.for_pages()
        self.tally = Tally()

    def filter(self, page: Page, stated_language: str = "") -> Document:
        """A page is only counted as read once it is dropped or kept, under its final language."""
        rules = self._rules
        label = stated_language or (page.label and find_language(page.label)) or ""
        is_labelled = bool(label and (stated_language or rules.trust_labels or not is_known(label)))
        stripped = list(filter(None, map(str.strip, page.text.splitlines())))
        if sum(map(len, stripped)) + len(stripped) - 1 > (rules.max_page_characters or 0):
            lines = _Lines(reason="oversized_page")
        else:
            lines = _sift(stripped, self._line_rules)
        text = "\n".join(lines.kept).strip()
        reason = lines.reason or (first_reason(self._page_rules, text) if text else "no_prose")
        if reason or rules.as_published:
            # Only for the report, so a glance will do.
            glance = (page.text if reason else text)[:2000]
            language = label if is_labelled else identify(glance).language
        else:
            # Judged on the prose alone: menus are often in another language.
            language = label if is_labelled else self._identify(text)
            if language == UNKNOWN and (main := self._in_main_language(lines)):
                text, language = main, self._identify(main)
            reason = self._reason_by_language(text, language, page.url)
        size = len(page.text.encode())
        document = Document(text, page.url, page.date, language, is_labelled, size)
        counts = self.tally.languages[language]
        counts.lines_changed.update(lines.changed)
        for line_reason, own in lines.dropped.items():
            self._count_lines(counts, line_reason, own, page.url)
        if reason:
            self.drop(document._replace(text=text or page.text), reason)
            is_rival = rules.as_published and reason != "oversized_page"
            return document._replace(text="", url=page.url if is_rival else "")
        return document

    def finish(
        self, document: Document, text: str, removed: dict[str, list[str]]
    ) -> Document | None:
        """`text` is what dedup left, and `removed` what it took, by reason."""
        rules, reason = self._rules, None
        if removed and (not text or first_reason(rules.after_dedup or (), text)):
            reason = "duplicate_text"
        elif rules.as_published:
            if not document.is_labelled:
                document = document._replace(language=self._identify(text))
            reason = self._reason_by_language(text, document.language, document.url)
        counts = self.tally.languages[document.language]
        for line_reason, own in removed.items():
            self._count_lines(counts, line_reason, own, document.url)
        if reason:
            self.drop(document, reason)
            return None
        counts.pages_read += 1
        counts.pages_kept += 1
        counts.bytes_read += document.bytes_read
        counts.bytes_kept += len(text.encode())
        return document._replace(text=text)

    def drop(self, document: Document, reason: str) -> None:
        counts = self.tally.languages[document.language]
        counts.pages_read += 1
        counts.bytes_read += document.bytes_read
        counts.pages_dropped[reason] += 1
        self._sample(counts, reason, document.text, document.url)

    def _count_lines(self, counts: Counts, reason: str, lines: list[str], url: str) -> None:
        counts.lines_dropped[reason] += len(lines)
        self._sample(counts, reason, lines[len(lines) // 2], url)

    def _sample(self, counts: Counts, reason: str, text: str, url: str) -> None:
        shown = [text[: 2 * SAMPLE_CHARACTERS], url]
        if self._rules.mask_contacts:
            shown = [masked.text if (masked := mask_contacts(own)) else own for own in shown]
        counts.add_sample(reason, *shown)

    def _identify(self, text: str) -> str:
        assert self._rules.language
        return find_language(self._rules.language(text)) or UNKNOWN

    def _in_main_language(self, lines: _Lines) -> str:
        """Of a page in several languages, the lines in its main one, if they make a page."""
        languages, sizes = list(map(self._identify, lines.kept)), collections.Counter[str]()
        for line, language in zip(lines.kept, languages, strict=True):
            sizes[language] += reading_length(line)
        [(main, _)] = sizes.most_common(1)
        own, others = (
            [x for x, tag in zip(lines.kept, languages, strict=True) if (tag == main) is wanted]
            for wanted in (True, False)
        )
        if main == UNKNOWN or not others or first_reason(self._page_rules, "\n".join(own)):
            return ""
        lines.dropped["second_language"] = others
        return "\n".join(own)

    def _reason_by_language(self, text: str, language: str, url: str) -> str | None:
        rules = self._rules
        if language == UNKNOWN and rules.name != "mc4":
            return "unknown_language"
        if self._languages and not {language, language.partition("-")[0]} & self._languages:
            return "other_language"
        if has_bad_word(text, language, self._bad_words, as_published=rules.as_published):
            is_spared = rules.name == "mc4" and not published.md5(url) % _SPARED_BY_MC4
            return None if is_spared else "bad_word"
        return None
