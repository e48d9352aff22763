"""Gives a vocabulary pieces for the characters that it lacks.

Every new piece holds such a character, so text that could be written before is split as before.
"""

from collections.abc import Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from t2t.console import log, progress
from t2t.data import vocabulary_training as training
from t2t.data.tasks import Task
from t2t.errors import require
from t2t.files import in_chunks
from t2t.vocabulary import SentencePieceVocabulary

_SPACE = "▁"
_SIZES = 1000, 8000  # Of the vocabulary from which the new pieces are taken.


def extended(
    old: SentencePieceVocabulary, tasks: Sequence[Task], settings: training.VocabularySettings
) -> SentencePieceVocabulary:
    proto = old.proto()
    require(
        proto.trainer_spec.model_type == TrainerSpec.UNIGRAM,
        "Only a unigram vocabulary can be extended, as T5's and those of `t2t vocab` are.",
    )
    normalize = sentencepiece.SentencePieceProcessor(model_proto=old.model).normalize
    characters: set[str] = set()
    texts = (text for _, text in progress(training.texts_of(tasks), desc="Reading", unit=" texts"))
    for chunk in in_chunks(texts, 1000):
        characters.update(normalize(" ".join(chunk)))
    known = {piece.piece for piece in proto.pieces}
    if not (missing := characters - known - {"\0"}):
        return old

    sizes = training.count_bytes(tasks)
    total = sum(sizes.values())
    size = settings.size or min(max(total // training.BYTES_PER_PIECE, _SIZES[0]), _SIZES[1])
    budget = min(total, settings.sample_bytes or _SIZES[1] * training.BYTES_PER_PIECE)
    sample = map(normalize, training.draw_sample(tasks, sizes, budget, settings.temperature))
    lines = [line.replace(_SPACE, " ").strip() for line in sample if not missing.isdisjoint(line)]
    learnt = training.train_pieces(lines, size + 2 * len(missing)).pieces if lines else []
    rarest = min(piece.score for piece in proto.pieces)
    scores = dict.fromkeys(sorted(missing), rarest) | {
        piece.piece: piece.score
        for piece in learnt
        if piece.type == ModelProto.SentencePiece.NORMAL
        and piece.piece not in known
        and not missing.isdisjoint(piece.piece)
    }
    for piece, score in scores.items():
        proto.pieces.add(piece=piece, score=score)
    proto.trainer_spec.vocab_size = len(proto.pieces)
    log.info(f"Added {len(scores):,} pieces to the vocabulary, for {len(missing):,} characters.")
    return SentencePieceVocabulary(proto.SerializeToString(), old.sentinels)
