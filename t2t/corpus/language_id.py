"""Language identification, by CLD2."""

import functools
from typing import NamedTuple

import pycld2
import regex

from t2t.languages import find_language, usual_script

UNKNOWN = "und"
_SAMPLE = 600  # A long page is judged on a few stretches of so many characters.

# CLD2 raises an error on these.
_UNREADABLE = regex.compile(r"[[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]--[\n\t]]", regex.V1)
_SCRIPTS = {name: regex.compile(rf"\p{{Script={name}}}") for name in ("Latn", "Cyrl", "Arab")}
# CLD2 gives these one label in whichever of the scripts above they are written.
_SEVERAL_SCRIPTS = frozenset(
    {"az", "bs", "ha", "kk", "ku", "ky", "sr", "tg", "tk", "tt", "ug", "uz"}
)


class Guess(NamedTuple):
    language: str
    share: float  # Of the text that is in this language.


def _with_script(language: str, text: str) -> str:
    script = max(_SCRIPTS, key=lambda name: len(_SCRIPTS[name].findall(text[:1000])))
    return language if script == usual_script(language) else f"{language}-{script}"


def identify(text: str, expected: str | None = None) -> Guess:
    """In doubt, as with a short text or close languages, it leans to the `expected` one."""
    # Without its best effort, CLD2 gives no answer for most Yoruba that is written with tone marks.
    detect = functools.partial(pycld2.detect, isPlainText=True, bestEffort=True)
    if hint := expected and known_languages().get(expected.partition("-")[0]):
        detect = functools.partial(detect, hintLanguage=hint)
    try:
        _, _, found = detect(text)
    except (pycld2.error, ValueError):
        _, _, found = detect(_UNREADABLE.sub(" ", text))
    main = found[0][1]
    language = find_language(main)
    if language is None:
        return Guess(UNKNOWN, 0.0)
    # Simplified and traditional Chinese on one page are not two languages.
    percent = sum(own for _, code, own, _ in found if code.split("-")[0] == main.split("-")[0])
    if language in _SEVERAL_SCRIPTS:
        language = _with_script(language, text)
    return Guess(language, percent / 100)


def main_language(text: str, least_share: float = 0.7) -> str:
    """Unknown for a page on which no language has that share of the text."""
    if len(text) > 4 * _SAMPLE:
        starts = range(0, len(text) - _SAMPLE, (len(text) - _SAMPLE) // 4)
        text = "\n".join(text[start : start + _SAMPLE] for start in starts)
    language, share = identify(text)
    return language if share >= least_share else UNKNOWN


@functools.cache
def known_languages() -> dict[str, str]:
    """Tags without scripts, and CLD2's codes for them."""
    codes = dict(pycld2.LANGUAGES)
    tags = {codes[name]: find_language(codes[name]) for name in pycld2.DETECTED_LANGUAGES}
    return {tag.partition("-")[0]: code for code, tag in tags.items() if tag}


def is_known(tag: str) -> bool:
    return tag.partition("-")[0] in known_languages()
