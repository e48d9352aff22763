"""Exact match and word F1 of short answers, against the best reference."""

import collections
import re
import string
from collections.abc import Callable

import regex

from t2t.metrics.answers import Answers, Score, mean_of, ratio
from t2t.metrics.words import words

# (text, language) -> the words that count
Normaliser = Callable[[str, str | None], list[str]]

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PUNCTUATION = regex.compile(r"\p{P}")
_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "es": r"\b(?:un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(?:ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(?:của|là|cái|chiếc|những)\b",
    "ar": "ال",  # MLQA's script removes it inside words too.
}


def squad_words(text: str, language: str | None) -> list[str]:
    """As SQuAD's script has them, whatever the language."""
    return re.sub(_ARTICLES["en"], " ", text.lower().translate(_ASCII_PUNCTUATION)).split()


def mlqa_words(text: str, language: str | None) -> list[str]:
    text = _PUNCTUATION.sub("", text.lower().translate(_ASCII_PUNCTUATION))
    if language in _ARTICLES:
        text = re.sub(_ARTICLES[language], " ", text)
    return (re.sub("[\u4e00-\u9fa5]", r" \g<0> ", text) if language == "zh" else text).split()


def any_script_words(text: str, language: str | None) -> list[str]:
    return words(text)


def _best(answers: Answers, split: Normaliser, compare: Callable[[list, list], float]) -> Score:
    def best(output: list[str], references: list[list[str]]) -> float:
        return max(compare(output, reference) for reference in references)

    tag = answers.language
    return mean_of(
        [best(split(o, tag), [split(r, tag) for r in c.references]) for o, c in answers.pairs()]
    )


def answer_match(answers: Answers, split: Normaliser) -> Score:
    return _best(answers, split, list.__eq__)


def answer_f1(answers: Answers, split: Normaliser) -> Score:
    def f1(output: list[str], reference: list[str]) -> float:
        shared = collections.Counter(output) & collections.Counter(reference)
        return ratio(2 * shared.total(), len(output) + len(reference))

    return _best(answers, split, f1)


def off_context(answers: Answers) -> Score:
    """Answers that are not in the input, as when a model translates them into English."""
    return mean_of(["".join(words(o)) not in "".join(words(c.input)) for o, c in answers.pairs()])
