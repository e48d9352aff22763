"""T5's recasting of pronoun problems: the pronoun is starred, and the target is its referent."""

import re
from typing import NamedTuple

from t2t.data.origins import Row
from t2t.metrics.answers import Case

_PRONOUNS = frozenset({"he", "she", "they", "it", "her", "his", "their", "them", "him"})
_STOP = "[.,?!]"


def _starred(words: list[str], index: int, length: int) -> str:
    """Stars the first `length` characters of one word."""
    pronoun, rest = words[index][:length], words[index][length:]
    return " ".join(["wsc:", *words[:index], f"*{pronoun}* {rest}".strip(), *words[index + 1 :]])


def _case(text: str, candidate: str, label: object) -> Case:
    if label in (None, -1, ""):
        return Case(text, [])
    return Case(text, [candidate], holds=label in (1, "1"))


def from_spans(row: Row) -> Case:
    """SuperGLUE's WSC, where a few indices are off, or a quote clings to the pronoun."""
    text, pronoun, stated = row["text"], row["span2_text"], row["span2_index"]
    words = text.split(" ")
    if words[stated] != pronoun:
        words = text.rstrip().split(" ")
    fitting = [i for i, word in enumerate(words) if re.match(rf"{re.escape(pronoun)}\b", word)]
    index = min(fitting, key=lambda i: abs(i - stated))
    return _case(_starred(words, index, len(pronoun)), row["span1_text"], row.get("label"))


def from_candidates(row: Row) -> Case:
    """The Definite Pronoun Resolution set, which T5 adds to WSC's few training examples."""
    pronoun = re.compile(rf"(?<= ){re.escape(row['pronoun'])}(?=[ .,])")
    text = pronoun.sub(r"*\g<0>*", row["sentence"], count=1)
    return Case(f"wsc: {text}", [row["candidates"][row["label"]]])


class _Reading(NamedTuple):
    place: int  # Of a pronoun in the premise.
    before: list[str]  # The words around it that the hypothesis repeats.
    after: list[str]


def _plain_words(text: str) -> list[str]:
    return list(filter(None, (re.sub(f"{_STOP}$", "", w) for w in text.strip().lower().split(" "))))


def _repeated_start(words: list[str], other: list[str]) -> list[str]:
    count, text = 0, " ".join(other)
    while count < len(words) and " ".join(words[: count + 1]) in text:
        count += 1
    return words[:count]


def _stand_in(reading: _Reading, hypothesis: list[str]) -> list[str]:
    """The words that the hypothesis has where the premise has the pronoun."""
    before = "".join(f"{re.escape(word)} " for word in reading.before)
    after = "".join(f" {re.escape(word)}" for word in reading.after)
    patterns = (f"{before}(.+){after}", f"^(.+){after}", f"{before}(.+)$") if before + after else ()
    found = next(filter(None, (re.search(own, " ".join(hypothesis)) for own in patterns)), None)
    words = found[1].split(" ") if found else []
    articles = [words.index(article) for article in ("a", "an", "the") if article in words]
    return words[max(articles, default=0) :]


def from_inference(row: Row) -> Case:
    """WNLI, whose hypothesis repeats part of the premise with a noun for one of its pronouns."""
    premise, hypothesis = _plain_words(row["sentence1"]), _plain_words(row["sentence2"])
    readings = [
        _Reading(
            index,
            _repeated_start(premise[:index][::-1], hypothesis[::-1])[::-1],
            _repeated_start(premise[index + 1 :], hypothesis),
        )
        for index, word in enumerate(premise)
        if word in _PRONOUNS
    ]
    best = max(readings, key=lambda reading: len(reading.before) + len(reading.after))
    spelling = f"{_STOP}? ".join(map(re.escape, _stand_in(best, hypothesis)))
    candidate = re.findall(spelling, row["sentence2"], re.IGNORECASE)[0]
    words = row["sentence1"].split(" ")
    text = _starred(words, best.place, len(re.sub(f"{_STOP}$", "", words[best.place])))
    return _case(text, re.sub("'s?$", "", candidate), row.get("label"))
