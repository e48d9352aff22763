"""Metrics for outputs that list things: named entities, or an entity's types."""

import collections
from collections.abc import Callable

from t2t.metrics.answers import Answers, Score, from_totals, mean_of, ratio

SPAN_SEPARATOR, TYPE_SEPARATOR = " $$ ", ", "

Parser = Callable[[str], collections.Counter[str]]


def spans(text: str) -> collections.Counter[str]:
    """Of `PER: x $$ LOC: y`."""
    parts = (part.partition(":") for part in text.split(SPAN_SEPARATOR.strip()))
    return collections.Counter(f"{a.strip()}:{b.strip()}" for a, colon, b in parts if colon)


def types(text: str) -> collections.Counter[str]:
    return collections.Counter({part.strip() for part in text.split(TYPE_SEPARATOR.strip())} - {""})


def _counts(answers: Answers, parse: Parser) -> list[tuple[int, int, int]]:
    """For each case, the items that are right, given and wanted."""
    both = ((parse(output), parse(case.references[0])) for output, case in answers.pairs())
    return [((given & wanted).total(), given.total(), wanted.total()) for given, wanted in both]


def micro_f1(answers: Answers, parse: Parser) -> Score:
    return from_totals(_counts(answers, parse), lambda r, g, w: 100 * ratio(2 * r, g + w))


def loose_macro_f1(answers: Answers, parse: Parser) -> Score:
    """The F1 of the mean precision and the mean recall (Ling and Weld 2012)."""
    each = [(ratio(r, given), ratio(r, wanted), 1) for r, given, wanted in _counts(answers, parse)]
    return from_totals(each, lambda p, r, cases: 100 * ratio(2 * p * r, p + r) / cases)


def set_match(answers: Answers, parse: Parser) -> Score:
    return mean_of([right == given == wanted for right, given, wanted in _counts(answers, parse)])
