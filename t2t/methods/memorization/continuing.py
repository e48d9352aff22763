"""Writes and scores running text with a model of any objective that can go on from a prefix."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from t2t.batch import EOS_ID
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.objectives.entities import SalientSpans
from t2t.data.objectives.plain import Iid, LanguageModel, PrefixLM
from t2t.data.objectives.ul2 import Ul2
from t2t.decoding import reading
from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.inference import Model

Tokens = list[int]
_WITH_BLANKS = SpanCorruption, Iid, SalientSpans, Ul2
_BLANK_TOKENS = 3
_AT_ONCE = 512


@dataclasses.dataclass(frozen=True)
class Continuer:
    """A few tokens at a time, in the form and at the length that the model was trained on."""

    model: Model
    objective: Objective
    window: int

    def __post_init__(self) -> None:
        require(
            isinstance(self.objective, (*_WITH_BLANKS, LanguageModel, PrefixLM)),
            f"A model trained with {type(self.objective).__name__} does not continue a text.",
        )

    @property
    def _stride(self) -> int:
        return _BLANK_TOKENS if isinstance(self.objective, _WITH_BLANKS) else self.window // 2

    def _posed(self, text: Tokens) -> tuple[Tokens, Tokens]:
        """An input, and the start of a target that goes on as `text` does."""
        recent = text[-max(self.window - self._stride - 1, 1) :]
        if isinstance(self.objective, LanguageModel):
            return [EOS_ID], recent
        if isinstance(self.objective, PrefixLM):
            return [*recent, EOS_ID], []
        blank = self.model.vocabulary.sentinel(0)
        return [*recent, blank, EOS_ID], [blank] * getattr(self.objective, "target_sentinels", True)

    def write(self, prompts: Sequence[Tokens], length: int, settings: Decoding) -> list[Tokens]:
        """`length` tokens after each prompt."""
        texts = [list(prompt) for prompt in prompts]
        for done in range(0, length, self._stride):
            inputs, given = zip(*map(self._posed, texts), strict=True)
            most = max(map(len, given)) + self._stride
            exact = dataclasses.replace(settings, min_length=most, max_length=most)
            identities = [(number, done) for number in range(len(texts))]
            found = self.model.runner.decode(inputs, exact, identities, given)
            for text, known, [best] in zip(texts, given, found, strict=True):
                text += best.tokens[len(known) :][: min(self._stride, length - done)]
        return [text[len(prompt) :] for text, prompt in zip(texts, prompts, strict=True)]

    def nats(self, prompts: Sequence[Tokens], texts: Sequence[Tokens]) -> list[np.ndarray]:
        """Of each token of each text, after its prompt."""
        parts: list[list[np.ndarray]] = [[np.empty(0)] for _ in texts]
        for first in range(0, len(texts), _AT_ONCE):
            inputs, targets, owners = [], [], []
            for number, text in enumerate(texts[first : first + _AT_ONCE], first):
                for start in range(0, len(text), self._stride):
                    posed, given = self._posed(prompts[number] + text[:start])
                    inputs.append(posed)
                    targets.append(given + text[start : start + self._stride])
                    owners.append((number, len(given)))
            found = self.model.runner.read_in_order(reading.log_probs, inputs, targets)
            for (number, known), log_probs in zip(owners, found, strict=True):
                parts[number].append(-log_probs[known:])
        return list(map(np.concatenate, parts))
