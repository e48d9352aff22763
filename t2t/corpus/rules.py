"""Which lines and pages are prose. C4's intent, measured in ways that suit every script.

A rule is a function from text to the reason for dropping it, or None to keep it. A rule for lines
may also give `DropPage(reason)` or `Rewrite(text, reason)`.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import regex

from t2t.corpus.characters import count_dense, count_letters


class DropPage(NamedTuple):
    reason: str


class Rewrite(NamedTuple):
    text: str
    reason: str


Rule = Callable[[str], str | DropPage | Rewrite | None]

_CLOSERS = r"""[\p{Pe}\p{Pi}\p{Pf}\p{Cf}"'\s]*"""
# Beside Unicode's own list: Tibetan shad, Greek question marks, and the danda and the Ethiopic
# full stop as they are typed on keyboards that lack them.
_SENTENCE_END = regex.compile(
    r"(?r)(?:\p{Sentence_Terminal}|[\u0f0d\u0f0e\u037e]|\p{Greek};|፡፡|\p{Ethiopic} ?::"
    rf"|[\p{{Devanagari}}\p{{Bengali}}\p{{Gurmukhi}}\p{{Oriya}}] ?\|){_CLOSERS}(?:\[\d+\])*"
)
# Inside a line, a stop with no space after it is more often a number's or an address's.
_ANY_END = re.compile(r"[.!?](?:[\"')”’»]|\s|$)|[。！？।॥؟۔።។။։\u0f0d]")
_NO_FULL_STOP = re.compile("[\u0e00-\u0eff]+")  # Thai and Lao.
_ELLIPSIS = regex.compile(rf"(?r)(?:\.\.\.|…|。。。){_CLOSERS}")
_LONG_WORD = re.compile(r"(?<![!-~])[!-~]{1000}")
# Each with the stem that is looked for first, since one search is much faster than several.
_NOTICES = {
    "cookie": ("cookie policy", "uses cookies", "use of cookies", "use cookies"),
    "javascript": ("javascript",),
    "©": ("©",),
    "rights reserved": ("all rights reserved",),
    "privacy p": ("privacy policy",),
    "terms of use": ("terms of use",),
}
_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}", re.ASCII)
_WIDE_EMAIL = regex.compile(
    r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[\p{Latin}\p{Cyrillic}\p{Greek}]{2,24}"
)
_PHONE = re.compile(
    r"(?<![\d.,/-])(?:[+＋]\d{1,3}[ .-]?)?(?:\(\d{1,5}\)[ .-]?)?"
    r"\d{1,12}(?:[ ./-]\d{2,8}){0,5}(?!\d)"
)
_NO_PHONE = re.compile(
    r"\d{1,3}([ .])\d{3}(?:\1\d{3})*"  # An amount.
    r"|(?:(?:1\d|20)\d\d[ ./-]?)+|(?:\d\d?[./-]\d\d?[./-]\d{4}|\d{4}[./-]\d\d?[./-]\d\d?)(?: .*)?"
)


def reading_length(text: str) -> int:
    """About how many characters the same content would take in English.

    Counting words fails where there are no spaces, and counting bytes favours scripts that take
    three to a letter. One ideograph or syllable says about as much as two and a half letters.
    """
    return len(text) if text.isascii() else len(text) + count_dense(text) * 3 // 2


def _is_shorter(text: str, length: int) -> bool:
    return len(text) < length and (len(text) * 5 < length * 2 or reading_length(text) < length)


def short_line(line: str, least: int = 20) -> str | None:
    return "short_line" if len(line) < least and _is_shorter(line, least) else None


@functools.lru_cache(2**16)
def _ends_a_sentence(ending: str) -> bool:
    return bool(_SENTENCE_END.match(ending) and not _ELLIPSIS.match(ending))


def no_sentence_end(line: str, long: int = 300) -> str | None:
    """Menus, titles and teasers do not end as sentences do. A long paragraph need not."""
    if line[-1] in ".。" and line[-2:-1].isalnum():
        return None
    if not line[-1].isalnum() and _ends_a_sentence(line[-16:]):
        return None
    # Thai and Lao mark a sentence's end only by a space, so their prose is known by long runs.
    runs = () if line.isascii() else list(map(len, _NO_FULL_STOP.findall(line)))
    if sum(runs) >= 40 and max(runs) >= 25 and not _ELLIPSIS.match(line):
        return None
    ends = 0 if _is_shorter(line, long) else len(_ANY_END.findall(line))
    return None if ends >= max(2, reading_length(line) / 400 if ends else 0) else "no_sentence_end"


def link_list(line: str) -> str | None:
    """Menus and keywords between bars. Hindi typed with a bar for its full stop has far fewer."""
    return "link_list" if "|" in line and line.count("|") >= max(4, len(line) / 30) else None


def bad_encoding(line: str) -> str | None:
    return "bad_encoding" if "\N{REPLACEMENT CHARACTER}" in line or "\0" in line else None


def not_prose(line: str, least_letters: float = 0.4) -> str | None:
    """Code, encoded data and tables of numbers."""
    is_code = "{" in line or (len(line) >= 1000 and _LONG_WORD.search(line))
    sample = line[:: 1 + len(line) // 48]
    if count_letters(sample) < (least_letters + 0.2) * len(sample):
        is_code = is_code or count_letters(line) < least_letters * len(line)
    return "not_prose" if is_code else None


def site_notice(line: str, longest: int = 400) -> str | None:
    """Notices about cookies, scripts and rights. A long paragraph that names one is kept."""
    if len(line) > longest:
        return None
    # The notices are in ASCII or have the copyright sign, and bytes are lowered much faster.
    lowered = line.encode("latin-1", "ignore").lower().decode("latin-1")
    for stem, notices in _NOTICES.items():
        if stem in lowered and any(notice in lowered for notice in notices):
            return "site_notice"
    return None


def short_page(text: str, least: int = 150) -> str | None:
    return "short_page" if _is_shorter(text, least) else None


def placeholder_text(text: str) -> str | None:
    return "lorem_ipsum" if any(own in text for own in ("orem ipsum", "orem Ipsum")) else None


def _masked_phone(found: re.Match[str]) -> str:
    number = found[0]
    digits = sum(map(str.isdigit, number))
    is_marked = number[0] in "+＋(" or int(number[0]) == 0
    is_phone = (7 if is_marked else 9) <= digits <= 15 and not _NO_PHONE.fullmatch(number)
    return "[phone]" if is_phone else number


def mask_contacts(line: str) -> Rewrite | None:
    """E-mail addresses, and numbers that are written as phone numbers are, in any digits."""
    masked = _WIDE_EMAIL.sub("[email]", _EMAIL.sub("[email]", line)) if "@" in line else line
    masked = _PHONE.sub(_masked_phone, masked)
    return Rewrite(masked, "masked_contact") if masked != line else None
