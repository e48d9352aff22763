"""Finds the entities and phrases of a text."""

import abc
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

PHRASE_KIND = "phrase"


class Mention(NamedTuple):
    start: int  # In characters.
    end: int
    kind: str  # Any name for a type of entity, or "phrase" for what is none.


class Tagger(abc.ABC):
    """A subclass is a frozen dataclass. Its name and fields identify its results in the cache."""

    @abc.abstractmethod
    def __call__(self, text: str, language: str | None) -> Iterable[tuple[int, int, str]]:
        """Each mention's start, end and kind. Of two that overlap, the first counts."""


_CAPITALISED = r"\p{Lu}[\p{L}\p{M}]+"
_DATE_UNIT = "[年月日년월일]"
_MENTIONS = regex.compile(
    rf"""(?P<date> (?:\d{{1,4}}\ ?{_DATE_UNIT}\ ?){{1,3}}(?<!\ )
        | (?<!\d)(?:\d{{1,4}}[./-]\d\d?[./-]\d{{2,4}} | \d{{4}})(?!\d) )
    | (?P<number> \d+(?:[.,]\d+)* )
    | (?P<name> (?<![\p{{Cased}}\p{{M}}]) (?: {_CAPITALISED}(?:[\ -]{_CAPITALISED}){{1,4}}
            | (?<=[\p{{L}}\p{{M}},]\ ?){_CAPITALISED} )
        | [\p{{Katakana}}][\p{{Katakana}}ー・]{{2,20}}
        | (?<=[《「『]) [^》」』\n]{{1,20}} (?=[》」』]) )
    | (?P<{PHRASE_KIND}> (?<=[,;:(“«،]\ ?) \w+(?:\ \w+){{1,3}} (?=[,;:)”».،।])
        | \b\w{{1,30}}(?:-\w{{1,30}}){{1,3}} )""",
    regex.VERBOSE,
)


@dataclasses.dataclass(frozen=True)
class SurfaceTagger(Tagger):
    """Goes by looks: dates, numbers, capitals within a sentence, katakana and CJK title marks.

    A phrase is a hyphenated compound, or a few words set off by punctuation.
    """

    def __call__(self, text: str, language: str | None) -> Iterator[Mention]:
        return (
            Mention(own.start(), own.end(), own.lastgroup or "") for own in _MENTIONS.finditer(text)
        )
