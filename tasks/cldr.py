"""Dates, quantities and relative times, worded by the Unicode CLDR patterns that Babel ships.

They need no download, and a tiny model learns them in minutes, which makes them a test of the
pipeline. They are formulaic, so they say nothing about translating free text.
"""

import datetime
import functools
import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from babel import Locale, dates, units

from t2t.data.tasks import TRAIN, VALIDATION
from t2t.languages import language_name
from t2t.tasks.helpers import add_mixture, add_task, add_translation

LANGUAGES = ("en", "de", "es", "ru", "el", "hi", "ja", "zh")

_UNITS = (
    "length-meter",
    "length-kilometer",
    "length-mile",
    "mass-gram",
    "mass-kilogram",
    "volume-liter",
    "duration-hour",
    "duration-minute",
    "duration-day",
    "temperature-celsius",
    "digital-megabyte",
    "power-watt",
)
_SECONDS: dict[Any, int] = {
    "minute": 60,
    "hour": 3600,
    "day": 86400,
    "week": 7 * 86400,
    "year": 365 * 86400,
}

Phrase = Callable[..., str]  # Takes `locale=`.


def _random_phrase(rng: random.Random) -> Phrase:
    kind, number = rng.random(), rng.randint(2, rng.choice((30, 200, 999)))
    if kind < 0.4:
        day = datetime.date(1950, 1, 1) + datetime.timedelta(rng.randrange(36500))
        return functools.partial(dates.format_date, day, rng.choice(("full", "long")))
    if kind < 0.75:
        return functools.partial(units.format_unit, number, rng.choice(_UNITS))
    unit = rng.choice(list(_SECONDS))
    delta = rng.choice((-1, 1)) * number * _SECONDS[unit]
    # A threshold that is never reached keeps the unit as it was drawn.
    return functools.partial(dates.format_timedelta, delta, unit, 10**9, add_direction=True)


@functools.cache
def _phrases() -> dict[str, list[Phrase]]:
    """Split by the English wording, so a held-out phrase is unseen in every language."""
    rng, english = random.Random(0), Locale("en")
    distinct = {p(locale=english): p for p in (_random_phrase(rng) for _ in range(7000))}
    splits: dict[str, list[Phrase]] = {TRAIN: [], VALIDATION: [], "test": []}
    for text, phrase in distinct.items():
        splits[{0: VALIDATION, 1: "test"}.get(zlib.crc32(text.encode()) % 40, TRAIN)].append(phrase)
    return splits


@functools.cache
def _worded(language: str, split: str) -> list[str]:
    locale = Locale(language)
    return [phrase(locale=locale) for phrase in _phrases()[split]]


def _translations(target: str, split: str) -> Iterator[tuple[str, str]]:
    return zip(_worded("en", split), _worded(target, split), strict=True)


def _identifications(split: str) -> Iterator[tuple[str, str]]:
    for number in range(len(_phrases()[split])):
        language = LANGUAGES[number % len(LANGUAGES)]
        yield _worded(language, split)[number], language_name(language)


def _splits(pairs: Callable[..., Iterator[tuple[str, str]]], *arguments: str) -> dict:
    return {s: functools.partial(pairs, *arguments, s) for s in (TRAIN, VALIDATION, "test")}


_tasks = [
    add_translation(f"cldr_en_{target}", _splits(_translations, target), source="en", target=target)
    for target in LANGUAGES[1:]
]
_tasks.append(
    add_task(
        "cldr_language_id", _splits(_identifications), prefix="language", metrics=["exact_match"]
    )
)
add_mixture("cldr", [task.name for task in _tasks])
