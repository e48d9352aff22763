"""How the decoder sees a document: a sentence at a time, given its latent and the text before it.

    inputs   latent, the current section's mark, the last tokens so far, EOS
    targets  a mark if a section opens, the sentence, the end mark if it is the last, EOS

Marks are sentinels, so no text can be taken for one.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from t2t.batch import EOS_ID
from t2t.data.packing import Example, cut
from t2t.methods.time_control.documents import Document, Sentence
from t2t.vocabulary import Vocabulary

_END, _START, FIRST_NAME = range(3)  # Among the sentinels.
MOST_TOKENS = 128  # Of a sentence.


@dataclasses.dataclass(frozen=True)
class Script:
    vocabulary: Vocabulary
    names: Sequence[str]  # Of sections or speakers. The first is the usual one to start with.
    context: int  # Tokens.

    def _mark(self, name: str) -> int:
        return self.vocabulary.sentinel(FIRST_NAME + self.names.index(name))

    def typed(self, text: str, *, is_first: bool) -> Sentence:
        """A user's sentence, which may start with `[NAME]`."""
        for name in self.names:
            if text.startswith(f"[{name}]"):
                return Sentence(text[len(name) + 2 :].strip(), name)
        return Sentence(text, self.names[0] if is_first and self.names else None)

    def tokens(self, sentence: Sentence) -> list[int]:
        opening = [self._mark(sentence.opens)] if sentence.opens else []
        return opening + self.vocabulary.encode(sentence.text)

    def inputs(self, latent: np.ndarray, before: Document) -> list[int]:
        name = next((own.opens for own in reversed(before) if own.opens), None)
        recent: list[int] = []
        for sentence in reversed(before):
            if len(recent := self.tokens(sentence) + recent) >= self.context:
                break
        mark = self._mark(name) if name else self.vocabulary.sentinel(_START)
        return [*latent.tolist(), mark, *recent[-self.context :], EOS_ID]

    def examples(self, document: Document, latents: np.ndarray) -> Iterator[Example]:
        for place, (sentence, latent) in enumerate(zip(document, latents, strict=True)):
            ending = [self.vocabulary.sentinel(_END)] * (place + 1 == len(document))
            targets = np.array([*self.tokens(sentence), *ending, EOS_ID], np.int32)
            inputs = np.array(self.inputs(latent, document[:place]), np.int32)
            yield Example(inputs, cut(targets, MOST_TOKENS))

    def read(self, tokens: Sequence[int]) -> tuple[Sentence, bool]:
        """With whether it ends its document."""
        text = self.vocabulary.decode([t for t in tokens if t < self.vocabulary.first_sentinel])
        opens = next((name for name in self.names if self._mark(name) == tokens[0]), None)
        return Sentence(text.strip(), opens), self.vocabulary.sentinel(_END) in tokens
