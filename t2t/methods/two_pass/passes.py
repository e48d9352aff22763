"""The two models' vocabularies and examples.

Ids are padding, end, the placeholder, the first set and then the second. The template's model has
only the first of these, so to it the placeholder is the unknown word.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from t2t.batch import EOS_ID, PAD_ID, UNK_ID
from t2t.data.packing import Example
from t2t.vocabulary import SentencePieceVocabulary

PLACEHOLDER = UNK_ID
FIRST_WORD = PLACEHOLDER + 1
RARE = "<rare>"  # Stands for every word outside the vocabulary, and is a word like any other.
_NOTHING = np.array([EOS_ID], np.int32)


def word_vocabulary(words: Iterable[str]) -> SentencePieceVocabulary:
    proto, kinds = ModelProto(), ModelProto.SentencePiece
    proto.trainer_spec.model_type = TrainerSpec.WORD
    proto.trainer_spec.unk_surface = " _"
    for piece, kind in (
        ("<pad>", kinds.CONTROL),
        ("</s>", kinds.CONTROL),
        ("<unk>", kinds.UNKNOWN),
    ):
        proto.pieces.add(piece=piece, type=kind)
    for word in words:
        proto.pieces.add(piece=f"▁{word}")
    return SentencePieceVocabulary(proto.SerializeToString(), sentinels=0)


@dataclasses.dataclass(frozen=True)
class Passes:
    first: Sequence[str]
    second: Sequence[str]  # For a model of one pass it is RARE alone, which needs no filler.

    @property
    def words(self) -> list[str]:
        return [*self.first, *self.second]

    @property
    def second_ids(self) -> range:
        start = FIRST_WORD + len(self.first)
        return range(start, start + len(self.second))

    def encode(self, sentences: Iterable[Sequence[str]]) -> list[np.ndarray]:
        """With their end tokens."""
        ids = {word: n for n, word in enumerate(self.words, FIRST_WORD)}
        rare = ids[RARE]
        return [np.array([*(ids.get(w, rare) for w in own), EOS_ID], np.int32) for own in sentences]

    def template(self, sentence: np.ndarray) -> np.ndarray:
        return np.where(sentence < self.second_ids.start, sentence, PLACEHOLDER)

    def template_example(self, sentence: np.ndarray) -> Example:
        return Example(_NOTHING, self.template(sentence))

    def filling_example(self, sentence: np.ndarray) -> Example:
        return Example(self.template(sentence), sentence)


def copied(template: Sequence[int]) -> list[int]:
    """What the second pass is given."""
    return [PAD_ID if token == PLACEHOLDER else token for token in template]
