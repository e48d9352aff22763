"""Cuts a model's vocabulary, and the matrices that are indexed by it, to what some text needs."""

import dataclasses
import string
from collections.abc import Iterable

import numpy as np
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from t2t.errors import UserError, require
from t2t.stored_model import StoredModel
from t2t.vocabulary import SentencePieceVocabulary


def _needed_pieces(vocabulary: SentencePieceVocabulary, texts: Iterable[list[str]]) -> np.ndarray:
    pieces = vocabulary.proto().pieces
    used = np.zeros(len(pieces), bool)
    for chunk in texts:
        used[[token for tokens in vocabulary.encode_all(chunk) for token in tokens]] = True
    require(used.any(), "The data holds no text.")
    # Single characters too, so that words that the data lacks can still be spelt.
    characters = set(string.printable).union(*(pieces[i].piece for i in np.flatnonzero(used)))
    always = [p.type != ModelProto.SentencePiece.NORMAL or p.piece in characters for p in pieces]
    return np.flatnonzero(used | always)


def trim(stored: StoredModel, texts: Iterable[list[str]]) -> tuple[StoredModel, np.ndarray]:
    """The trimmed model, and the old id of each of its ids. `texts` come in chunks.

    A unigram model splits a text in the likeliest way, and that way is still the likeliest once
    unused pieces are gone. So these texts are split exactly as before.
    """
    info, old = stored.info, stored.info.vocabulary
    if not isinstance(old, SentencePieceVocabulary):
        raise UserError("This model reads bytes, so it has no vocabulary to trim.")
    proto = old.proto()
    require(
        proto.trainer_spec.model_type == TrainerSpec.UNIGRAM,
        "Only a unigram vocabulary can be trimmed, as T5's and those of `t2t vocab` are.",
    )
    kept = _needed_pieces(old, texts)
    pieces = [proto.pieces[index] for index in kept]
    trimmed = old.proto()
    del trimmed.pieces[:]
    trimmed.pieces.extend(pieces)
    trimmed.trainer_spec.vocab_size = len(pieces)
    vocabulary = SentencePieceVocabulary(trimmed.SerializeToString(), old.sentinels)

    old_ids = np.append(kept, np.arange(old.first_sentinel, old.size))
    # No padding rows: they would have to be made up, and would take a share of the probability.
    config = dataclasses.replace(info.config, vocab_size=len(old_ids))
    params = stored.params | {
        name: np.asarray(stored.params[name])[old_ids]
        for name in ("embedding", "output")
        if name in stored.params
    }
    return StoredModel(
        dataclasses.replace(info, config=config, vocabulary=vocabulary), params
    ), old_ids
