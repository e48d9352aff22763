"""Which lines and pages are prose. C4's intent, measured in ways that suit every script.

A rule is a function from text to the reason for dropping it, or None to keep it.
"""

import dataclasses
from collections.abc import Callable, Sequence

import regex

Rule = Callable[[str], str | None]

_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}\p{Yi}]+")
_CLOSERS = r"""[\p{Pe}\p{Pi}\p{Pf}\p{Cf}"'\s]*"""
# Beside Unicode's own list: Tibetan shad, Greek question marks, and the danda and the Ethiopic
# full stop as they are typed on keyboards that lack them.
_SENTENCE_END = regex.compile(
    r"(?r)(?:\p{Sentence_Terminal}|[\u0f0d\u0f0e\u037e]|\p{Greek};|፡፡|\p{Ethiopic} ?::"
    rf"|[\p{{Devanagari}}\p{{Bengali}}\p{{Gurmukhi}}\p{{Oriya}}] ?\|){_CLOSERS}(?:\[\d+\])*"
)
_NO_FULL_STOP = regex.compile(r"[\p{Thai}\p{Lao}]+")
_ELLIPSIS = regex.compile(rf"(?r)(?:\.\.\.|…|。。。){_CLOSERS}")
_LONG_WORD = regex.compile(r"(?<![!-~])[!-~]{1000}")
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
_NOTICES = (
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
    "all rights reserved",
    "©",
    "javascript",
)


def reading_length(text: str) -> int:
    """About how many characters the same content would take in English.

    Counting words fails where there are no spaces, and counting bytes favours scripts that take
    three to a letter. One ideograph or syllable says about as much as two and a half letters.
    """
    if text.isascii():
        return len(text)
    return len(text) + sum(map(len, _DENSE.findall(text))) * 3 // 2


def short_line(line: str, least: int = 20) -> str | None:
    return "short_line" if len(line) < least and reading_length(line) < least else None


def no_sentence_end(line: str, long: int = 300) -> str | None:
    """Menus, titles and teasers do not end as sentences do. A long paragraph need not."""
    if _SENTENCE_END.match(line) and not _ELLIPSIS.match(line):
        return None
    # Thai and Lao mark a sentence's end only by a space, so their prose is known by long runs.
    runs = [len(run) for run in _NO_FULL_STOP.findall(line)]
    if sum(runs) >= 40 and max(runs) >= 25 and not _ELLIPSIS.match(line):
        return None
    if reading_length(line) >= long and len(_SENTENCE_END.findall(line)) >= 2:
        return None
    return "no_sentence_end"


def bad_encoding(line: str) -> str | None:
    return "bad_encoding" if "\N{REPLACEMENT CHARACTER}" in line or "\0" in line else None


def not_prose(line: str) -> str | None:
    """Code, encoded data and tables of numbers."""
    is_code = "{" in line or (len(line) >= 1000 and _LONG_WORD.search(line))
    return "not_prose" if is_code or len(_NOT_LETTERS.sub("", line)) < 0.4 * len(line) else None


def site_notice(line: str, longest: int = 400) -> str | None:
    """Notices about cookies, scripts and rights. A long paragraph that names one is kept."""
    lowered = line.lower()
    if len(line) <= longest and any(notice in lowered for notice in _NOTICES):
        return "site_notice"
    return None


def short_page(text: str, least: int = 150) -> str | None:
    return "short_page" if len(text) < least and reading_length(text) < least else None


def placeholder_text(text: str) -> str | None:
    return "lorem_ipsum" if "lorem ipsum" in text.lower() else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rules:
    lines: Sequence[Rule] = (short_line, no_sentence_end, bad_encoding, not_prose, site_notice)
    pages: Sequence[Rule] = (short_page, placeholder_text)  # These see the lines that were kept.
    max_page_characters: int = 5_000_000
    min_language_share: float = 0.7  # Of a page's text, in its main language.
    dedup_lines: bool = True


def first_reason(rules: Sequence[Rule], text: str) -> str | None:
    for rule in rules:
        if reason := rule(text):
            return reason
    return None
