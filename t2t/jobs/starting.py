"""The model that a training job starts from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh

from t2t import hosts, sharding
from t2t.data.tasks import Task, TextTask
from t2t.data.vocabulary_extension import extended
from t2t.data.vocabulary_training import VocabularySettings, train_vocabulary
from t2t.errors import UserError, require
from t2t.loading import read_model
from t2t.models.config import ModelConfig
from t2t.models.fresh import fresh_params
from t2t.models.transformer import Params
from t2t.models.weights import with_lora_merged
from t2t.stored_model import ModelInfo
from t2t.training.tuning import Tuning
from t2t.vocabulary import ByteVocabulary, SentencePieceVocabulary, Vocabulary


def _given_vocabulary(settings: VocabularySettings) -> Vocabulary | None:
    if settings.file:
        return SentencePieceVocabulary.load(settings.file, settings.sentinels)
    return ByteVocabulary() if settings.bytes else None


def known_vocabulary(init: str | None, settings: VocabularySettings) -> Vocabulary:
    """Of a job that trains none."""
    found = read_model(init).info.vocabulary if init else _given_vocabulary(settings)
    assert found
    return found


def _extended(old: Vocabulary, tasks: Sequence[Task], settings: VocabularySettings) -> Vocabulary:
    if not (settings.extend and isinstance(old, SentencePieceVocabulary)):
        return old
    model = hosts.on_lead(lambda: extended(old, tasks, settings).model.hex())
    return SentencePieceVocabulary(bytes.fromhex(model), old.sentinels)


def _with_new_rows(params: Params, old: Vocabulary, new: Vocabulary) -> Params:
    """A new piece starts as a random one of the old might have. Sentinels stay last."""
    pieces = old.first_sentinel

    @jax.jit
    def widened(matrix: jax.Array) -> jax.Array:
        noise = jax.random.normal(jax.random.key(0), (new.size - old.size, matrix.shape[1]))
        fresh = matrix[:pieces].mean(axis=0) + matrix[:pieces].std(axis=0) * noise
        # Padding rows are never targets. Repeating one that has learnt so keeps them unlikely.
        padding = jnp.repeat(matrix[:1], new.embedding_rows - new.size, axis=0)
        return jnp.concatenate([matrix[:pieces], fresh, matrix[pieces : old.size], padding])

    return params | {
        name: widened(params[name]) for name in ("embedding", "output") if name in params
    }


def _new_vocabulary(settings: VocabularySettings, tasks: Sequence[Task]) -> Vocabulary:
    brought = (task.own_vocabulary() for task in tasks if not isinstance(task, TextTask))
    found = _given_vocabulary(settings) or next(filter(None, brought), None)
    if found:
        return _extended(found, tasks, settings)
    model = hosts.on_lead(lambda: train_vocabulary(tasks, settings).model.hex())
    return SentencePieceVocabulary(bytes.fromhex(model), settings.sentinels)


def _require_same_vocabulary(settings: VocabularySettings, info: ModelInfo) -> None:
    given = _given_vocabulary(settings)
    if given and given.fingerprint != info.vocabulary.fingerprint:
        old, new = (f"{v.size:,} ids, SHA-256 {v.fingerprint:.8}" for v in (info.vocabulary, given))
        raise UserError(
            f"The model was trained with another vocabulary ({old}) than the one given ({new}). "
            "Leave out --vocab."
        )


def _config_of(existing: ModelConfig, asked: ModelConfig) -> ModelConfig:
    """An existing model keeps its shape; it may only change its dtype and gain a condition."""
    # The vocabulary and `Tuning` decide these, whatever is asked.
    decided = {
        name: getattr(existing, name) for name in ("vocab_size", "adapter_size", "lora_rank")
    }
    chosen: dict[str, Any] = {"dtype": asked.dtype}
    chosen["condition_size"] = existing.condition_size or asked.condition_size
    config = dataclasses.replace(existing, **chosen)
    require(
        dataclasses.replace(asked, **decided, **chosen)
        in (config, ModelConfig(**decided, **chosen)),
        "A model given by --init keeps its own shape. Leave out --model and ModelConfig settings.",
    )
    return config


def start(
    init: str | None,
    asked: ModelConfig,
    settings: VocabularySettings,
    tuning: Tuning,
    seed: int,
    tasks: Sequence[Task],
    mesh_for: Callable[[ModelConfig], Mesh],
) -> tuple[ModelInfo, Params | None]:
    """The new model's description, and its first weights unless they are to be random."""
    translations = [
        task
        for task in tasks
        if isinstance(task, TextTask) and task.direction and not task.joined_for
    ]
    directions = {":".join(task.direction or ()): task.prefix for task in translations}
    # A plain seqio task may translate anything, with whatever prefix.
    opaque = not directions and not all(isinstance(task, TextTask) for task in tasks)
    if init is None:
        require(not tuning.adds_weights, f"Tuning.method={tuning.method!r} needs a model: --init.")
        vocabulary = _new_vocabulary(settings, tasks)
        config = dataclasses.replace(asked, vocab_size=vocabulary.embedding_rows)
        return ModelInfo(
            config=config, vocabulary=vocabulary, directions=None if opaque else directions
        ), None
    stored = read_model(init, mesh_for)
    _require_same_vocabulary(settings, stored.info)
    config, params = with_lora_merged(_config_of(stored.info.config, asked), stored.params)
    old, vocabulary = stored.info.vocabulary, _extended(stored.info.vocabulary, tasks, settings)
    if vocabulary.size != old.size:
        require(not tuning.adds_weights, f"{tuning.method} would leave new pieces untrained.")
        config = dataclasses.replace(config, vocab_size=vocabulary.embedding_rows)
        params = _with_new_rows(params, old, vocabulary)
    config = tuning.applied_to(config)
    params = unflatten_dict(flatten_dict(fresh_params(config, seed)) | flatten_dict(params))
    known = None if opaque else (stored.info.directions or {}) | directions
    info = dataclasses.replace(stored.info, config=config, vocabulary=vocabulary, directions=known)
    return info, sharding.place_weights(params, mesh_for(config))


def resumed_config(
    init: str | None, asked: ModelConfig, settings: VocabularySettings, info: ModelInfo
) -> ModelConfig:
    """The shape that `start` would give now, to compare with the one that the run has."""
    if not settings.extend:
        _require_same_vocabulary(settings, info)
    if init is None:
        return dataclasses.replace(asked, vocab_size=info.config.vocab_size)
    return _config_of(info.config, asked)
