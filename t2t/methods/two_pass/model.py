"""A trained pair of models, which writes sentences and gives their exact probabilities."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from t2t.batch import EOS_ID
from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.inference import Model, Output, numbered_chunks
from t2t.methods.two_pass.passes import FIRST_WORD, PLACEHOLDER, RARE, Passes, copied
from t2t.methods.two_pass.splits import words_of


def _words(model: Model) -> list[str]:
    return [model.vocabulary.decode([n]) for n in range(FIRST_WORD, model.vocabulary.size)]


class TwoPassModel:
    """Sentences are in lower case, with spaces around punctuation. At `max_words` they must end."""

    def __init__(self, template: Model, filler: Model | None, max_words: int) -> None:
        self._template, self._filler, self._max_words = template, filler, max_words
        first = _words(template)
        self._passes = Passes(first, _words(filler)[len(first) :] if filler else [RARE])

    def _encode(self, sentences: Iterable[Sequence[str]]) -> list[np.ndarray]:
        encoded = self._passes.encode(sentences)
        is_short = all(len(own) <= self._max_words + 1 for own in encoded)
        require(is_short, f"This model's sentences have up to {self._max_words} words and marks.")
        return encoded

    def score_words(self, sentences: Iterable[Sequence[str]]) -> np.ndarray:
        """A sentence has one template, so this is log p(template) + log p(sentence | template)."""
        encoded = self._encode(sentences)
        inputs, templates = zip(*map(self._passes.template_example, encoded), strict=True)
        chosen = [own[: self._max_words] for own in templates]
        scores = np.array(self._template.runner.score(inputs, chosen))
        return scores + (self._filler.runner.score(templates, encoded) if self._filler else 0)

    def score(self, sentences: Iterable[str]) -> list[float]:
        """The log-probability of each."""
        words = list(map(words_of, sentences))
        return self.score_words(words).tolist() if words else []

    def generate(self, texts: Iterable[str], **options: Any) -> list[str]:
        return [outputs[0].text for outputs in self.stream(texts, **options)]

    def stream(self, texts: Iterable[str], **options: Any) -> Iterator[list[Output]]:
        """A sentence that starts as each text does, which may be empty."""
        settings = Decoding(**options)
        settings.require_plain("A two-pass model")
        longest = min(settings.max_length or self._max_words, self._max_words)
        settings = dataclasses.replace(settings, max_length=longest)
        for chunk in numbered_chunks(texts):
            numbers, lines = zip(*chunk, strict=True)
            starts = [own[:-1] for own in self._encode(map(words_of, lines))]
            yield from ([own] for own in self._write(starts, numbers, settings))

    def _write(
        self, starts: Sequence[np.ndarray], numbers: Sequence[int], settings: Decoding
    ) -> Iterator[Output]:
        found = self._template.runner.decode(
            [[EOS_ID]] * len(starts),
            settings,
            [(number, 0) for number in numbers],
            list(map(self._passes.template, starts)),
        )
        templates = [[*(t for t in own.tokens if t != EOS_ID), EOS_ID] for [own] in found]
        fillings = [[own._replace(score=0.0)] for [own] in found]
        if self._filler:
            given = [[*a, *copied(b[len(a) :])] for a, b in zip(starts, templates, strict=True)]
            whole = dataclasses.replace(settings, max_length=max(map(len, given)), min_length=0)
            identities = [(number, 1) for number in numbers]
            fillings = self._filler.runner.decode(templates, whole, identities, given)
        words = {PLACEHOLDER: RARE} | dict(enumerate(self._passes.words, FIRST_WORD))
        for [first], [second] in zip(found, fillings, strict=True):
            text = " ".join(words[token] for token in second.tokens if token != EOS_ID)
            yield Output(text, first.score + second.score)
