"""Asks a model to fill a blank with one word."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from t2t.batch import EOS_ID, UNK_ID
from t2t.decoding import reading
from t2t.inference import Model
from t2t.methods.facts.relations import ANSWER, SUBJECT

_SPACE_BEFORE_A_MARK = re.compile(r" (?=[.,;:?!)]|'s\b)")
_HAS_A_LETTER = regex.compile(r"[\p{L}\p{N}]")


def tidy(pattern: str) -> str:
    """LAMA's are spaced for BERT's tokenizer. To SentencePiece, " ." is another text than "."."""
    return _SPACE_BEFORE_A_MARK.sub("", " ".join(pattern.split()))


class Cloze:
    """As in LAMA, an answer is one token, and all the words of the vocabulary compete."""

    def __init__(self, model: Model) -> None:
        self._runner, self._vocabulary = model.runner, model.vocabulary
        self._blank = model.vocabulary.sentinel(0)
        ids = range(UNK_ID + 1, model.vocabulary.first_sentinel)
        words = {model.vocabulary.written([token]).strip() for token in ids}
        words = {word for word in words if _HAS_A_LETTER.search(word)}
        whole = {word: token for word in sorted(words) if (token := self._token(word))}
        self._tokens = np.array(list(whole.values()))
        self.columns = {word: column for column, word in enumerate(whole)}

    def _token(self, word: str) -> int | None:
        """A script without spaces may have the space before the word as a token of its own."""
        tokens = self._vocabulary.encode(word)
        if len(tokens) == 2 and not self._vocabulary.written(tokens[:1]).strip():
            tokens = tokens[1:] if not word.isascii() else tokens
        return tokens[0] if len(tokens) == 1 else None

    def _input(self, pattern: str, subject: str) -> list[int]:
        before, after = (part.replace(SUBJECT, subject) for part in tidy(pattern).split(ANSWER))
        return [*self._vocabulary.encode_around(before, self._blank, after), EOS_ID]

    def log_probs(self, queries: Iterable[tuple[str, str]]) -> np.ndarray:  # [queries, columns]
        """For pairs of pattern and subject."""
        inputs = [self._input(*query) for query in queries]
        found = np.empty((len(inputs), len(self._tokens)), np.float32)
        targets = [[self._blank, EOS_ID]] * len(inputs)
        for number, own in self._runner.read(reading.all_log_probs, inputs, targets):
            found[number] = own[1, self._tokens]
        return found

    def by_pattern(self, patterns: Sequence[str], subjects: Sequence[str]) -> np.ndarray:
        """[patterns, subjects, columns]"""
        found = self.log_probs((pattern, subject) for pattern in patterns for subject in subjects)
        return found.reshape(len(patterns), len(subjects), -1)
