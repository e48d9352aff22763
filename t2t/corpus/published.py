"""C4's and mC4's rules as their code has them (Raffel et al. 2020; Xue et al. 2021)."""

import functools
import hashlib
import re
from typing import Any

import sentencex

from t2t.corpus.language_id import UNKNOWN
from t2t.corpus.rules import DropPage, Rewrite
from t2t.errors import UserError
from t2t.languages import find_language

_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
_POLICY = re.compile("terms of use|(?:privacy|cookie) policy|uses? cookies|use of cookies")


def url_key(url: str) -> str:
    """What two addresses of one page have in common."""
    return re.sub(r"https?://(?:www\.)?|\?(?:utm_|ref|feed).*", "", url).rstrip("/")


def md5(text: str) -> int:
    return int.from_bytes(hashlib.md5(text.encode(), usedforsecurity=False).digest())


def long_word(line: str, longest: int = 1000) -> str | None:
    return "long_word" if len(line) > longest and max(map(len, line.split())) > longest else None


def citations(line: str) -> Rewrite | None:
    text, count = _CITATION.subn("", line) if "[" in line else (line, 0)
    return Rewrite(text, "citation") if count else None


def no_end_mark(line: str) -> str | None:
    ends = line.endswith((".", "?", "!", '"')) and not line.endswith("...")
    return None if ends else "no_end_mark"


def few_words(line: str, least: int = 5) -> str | None:
    return "few_words" if len(line.split(None, least)) < least else None


def boilerplate(line: str) -> str | DropPage | None:
    lowered = line.lower()
    if "lorem ipsum" in lowered:
        return DropPage("lorem_ipsum")
    if "javascript" in lowered:
        return "javascript"
    if "{" in line:
        return DropPage("curly_bracket")
    return "policy" if _POLICY.search(lowered) else None


@functools.cache
def _punkt() -> Any:
    from nltk.tokenize import PunktTokenizer

    try:
        return PunktTokenizer()
    except LookupError:
        raise UserError("NLTK's model is missing: python -m nltk.downloader punkt_tab") from None


def few_sentences(text: str, least: int = 3, punkt: bool = False) -> str | None:
    """C4 counts with NLTK's Punkt, whose model is a download of its own."""
    split = _punkt().tokenize if punkt else functools.partial(sentencex.segment, "en")
    count = 0
    for line in text.split("\n"):
        if (count := count + len(split(line))) >= least:
            return None
    return "few_sentences"


def few_paragraphs(text: str, least: int = 3, length: int = 200) -> str | None:
    long = sum(len(line) >= length for line in text.split("\n"))
    return "few_paragraphs" if long < least else None


def langdetect_language(text: str, least: float = 0.99) -> str:
    import langdetect

    langdetect.DetectorFactory.seed = 0
    try:
        best = langdetect.detect_langs(text)[0]
    except (langdetect.LangDetectException, IndexError):
        return UNKNOWN
    code = {"zh-cn": "zh", "zh-tw": "zh-Hant"}.get(best.lang, best.lang)
    return code if best.prob >= least else UNKNOWN


@functools.cache
def _cld3() -> Any:
    import gcld3

    return gcld3.NNetLanguageIdentifier(min_num_bytes=100, max_num_bytes=10000)


def cld3_language(text: str, least: float = 0.95) -> str:
    found = _cld3().FindLanguage(text)
    is_sure = found.is_reliable and found.probability >= least
    return (is_sure and find_language(found.language)) or UNKNOWN
