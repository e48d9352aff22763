"""The model that a training job starts from."""

import dataclasses
from collections.abc import Sequence

from t2t.data.tasks import Task, TextTask
from t2t.data.vocabulary_training import VocabularySettings, train_vocabulary
from t2t.errors import require
from t2t.loading import read_model
from t2t.models.config import ModelConfig
from t2t.models.transformer import Params
from t2t.stored_model import ModelInfo
from t2t.vocabulary import ByteVocabulary, SentencePieceVocabulary, Vocabulary


def _given_vocabulary(settings: VocabularySettings) -> Vocabulary | None:
    if settings.file:
        return SentencePieceVocabulary.load(settings.file, settings.sentinels)
    return ByteVocabulary() if settings.bytes else None


def _new_vocabulary(settings: VocabularySettings, tasks: Sequence[Task]) -> Vocabulary:
    brought = (task.own_vocabulary() for task in tasks if not isinstance(task, TextTask))
    found = _given_vocabulary(settings) or next(filter(None, brought), None)
    return found or train_vocabulary(tasks, settings)


def _require_same_vocabulary(settings: VocabularySettings, info: ModelInfo) -> None:
    given = _given_vocabulary(settings)
    require(
        given is None or given.fingerprint == info.vocabulary.fingerprint,
        "The model was trained with another vocabulary than the one given. Leave out --vocab.",
    )


def _config_of(existing: ModelConfig, asked: ModelConfig) -> ModelConfig:
    """An existing model keeps its shape; only the type of its activations can be chosen."""
    config = dataclasses.replace(existing, dtype=asked.dtype)
    require(
        asked in (config, ModelConfig(dtype=asked.dtype)),
        "A model given by --init keeps its own shape. Leave out --model and ModelConfig settings.",
    )
    return config


def start(
    init: str | None, asked: ModelConfig, settings: VocabularySettings, tasks: Sequence[Task]
) -> tuple[ModelInfo, Params | None]:
    """The new model's description, and its first weights unless they are to be random."""
    translations = [task for task in tasks if isinstance(task, TextTask) and task.direction]
    directions = {":".join(task.direction or ()): task.prefix for task in translations}
    # A plain seqio task may translate anything, with whatever prefix.
    opaque = not directions and not all(isinstance(task, TextTask) for task in tasks)
    if init is None:
        vocabulary = _new_vocabulary(settings, tasks)
        config = dataclasses.replace(asked, vocab_size=vocabulary.embedding_rows)
        return ModelInfo(
            config=config, vocabulary=vocabulary, directions=None if opaque else directions
        ), None
    stored = read_model(init)
    _require_same_vocabulary(settings, stored.info)
    info = dataclasses.replace(
        stored.info,
        config=_config_of(stored.info.config, asked),
        directions=None if opaque else (stored.info.directions or {}) | directions,
    )
    return info, stored.params


def resumed_config(
    init: str | None, asked: ModelConfig, settings: VocabularySettings, info: ModelInfo
) -> ModelConfig:
    """The shape that `start` would give now, to compare with the one that the run has."""
    _require_same_vocabulary(settings, info)
    if init is None:
        return dataclasses.replace(asked, vocab_size=info.config.vocab_size)
    return _config_of(info.config, asked)
