"""Our vocabularies behind seqio's interface."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import seqio
import tensorflow as tf
import tensorflow_text

from t2t.batch import EOS_ID, UNK_ID
from t2t.errors import UserError
from t2t.vocabulary import ByteVocabulary, SentencePieceVocabulary, Vocabulary


@functools.cache
def _tf_tokenizer(model: bytes) -> tensorflow_text.SentencepieceTokenizer:
    return tensorflow_text.SentencepieceTokenizer(model=model)


class SeqioVocabulary(seqio.Vocabulary):
    """May be made before its vocabulary exists: tasks are registered before one is trained."""

    def __init__(self, vocabulary: Vocabulary | None = None) -> None:
        super().__init__()
        self.bound = vocabulary
        self.was_used = False

    @property
    def vocabulary(self) -> Vocabulary:
        if self.bound is None:
            raise UserError("To read this task through seqio, call t2t.tasks.use_vocabulary first.")
        return self.bound

    @property
    def bos_id(self) -> None:
        return None

    @property
    def eos_id(self) -> int:
        return EOS_ID

    @property
    def unk_id(self) -> int:
        return UNK_ID

    @property
    def _base_vocab_size(self) -> int:
        return self.vocabulary.size

    def _encode(self, s: str) -> list[int]:
        self.was_used = True
        return self.vocabulary.encode(s)

    def _decode(self, ids: Sequence[int]) -> str:
        return self.vocabulary.decode(ids)

    def _encode_tf(self, s: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
        self.was_used = True
        if not isinstance(vocabulary := self.vocabulary, SentencePieceVocabulary):
            return seqio.ByteVocabulary().encode_tf(s)
        with tf.init_scope():  # The tokenizer must outlive the function that is being traced.
            tokenizer = _tf_tokenizer(vocabulary.model)
        return tokenizer.tokenize(s)

    def _decode_tf(self, ids: tf.Tensor) -> tf.Tensor:
        decode = self.vocabulary.decode

        def texts(rows: np.ndarray) -> bytes | np.ndarray:
            if rows.ndim == 1:
                return decode(rows).encode()
            return np.array([texts(row) for row in rows], object)

        return tf.numpy_function(texts, [ids], tf.string, stateful=False)


SHARED_VOCABULARY = SeqioVocabulary()


def use_vocabulary(vocabulary: Vocabulary | str | Path) -> None:
    """Sets the vocabulary with which seqio reads our tasks. t2t's commands use the run's own."""
    if not isinstance(vocabulary, Vocabulary):
        vocabulary = SentencePieceVocabulary.load(vocabulary)
    SHARED_VOCABULARY.bound = vocabulary


def from_seqio(vocabulary: seqio.Vocabulary) -> Vocabulary | None:
    if isinstance(vocabulary, SeqioVocabulary):
        return vocabulary.bound
    if isinstance(vocabulary, seqio.SentencePieceVocabulary):
        return SentencePieceVocabulary(vocabulary.sp_model)
    return ByteVocabulary() if isinstance(vocabulary, seqio.ByteVocabulary) else None
