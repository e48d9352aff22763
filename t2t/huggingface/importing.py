"""Reads a T5-family model from a Hugging Face folder or the hub."""

from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

from t2t import files
from t2t.errors import UserError, require
from t2t.huggingface.layout import config_from, tensor_name
from t2t.huggingface.weights import read_weights
from t2t.models.config import ModelConfig
from t2t.models.transformer import Params
from t2t.models.weights import param_shapes
from t2t.stored_model import ModelInfo, StoredModel
from t2t.vocabulary import DEFAULT_SENTINELS, ByteVocabulary, SentencePieceVocabulary, Vocabulary

EXPORT_FORMAT_VERSION = 1

_SHARED, _HEAD = "shared.weight", "lm_head.weight"
_EMBEDDING_COPIES = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
# The first T5 checkpoints carry this, and nothing reads it.
_UNUSED = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"


def uses_bytes(folder: Path) -> bool:
    paths = (folder / name for name in ("config.json", "tokenizer_config.json"))
    kinds = (files.read_json(path).get("tokenizer_class") for path in paths if path.is_file())
    return "ByT5Tokenizer" in kinds


def _read_vocabulary(folder: Path, rows: int, sentinels: int | None) -> Vocabulary:
    if uses_bytes(folder):
        return ByteVocabulary()
    path = folder / "spiece.model"
    require(
        path.is_file(),
        f"{folder} has no spiece.model. transformers 5 does not save it: copy it there from the "
        "model that this one was fine-tuned from.",
    )
    if sentinels is None:
        settings = folder / "tokenizer_config.json"
        stated = files.read_json(settings).get("extra_ids") if settings.is_file() else None
        room = rows - SentencePieceVocabulary.load(path, 0).size
        sentinels = min(DEFAULT_SENTINELS, max(room, 0)) if stated is None else stated
    return SentencePieceVocabulary.load(path, sentinels)


def _settle_output(tensors: dict[str, np.ndarray], theirs: dict[str, Any]) -> bool:
    """Leaves `lm_head` among the tensors only if it is a matrix of its own. Says if it is tied.

    transformers 5 writes tie_word_embeddings=true whatever the model is, so tying is read from the
    tensors. Whether logits are scaled by 1/sqrt(d_model), as T5 1.0's are, is a separate matter.
    """
    for name in _EMBEDDING_COPIES:
        if (copy := tensors.pop(name, None)) is not None:
            same = np.array_equal(tensors.setdefault(_SHARED, copy), copy)
            require(same, f"{name} differs from {_SHARED}, but T5 has one embedding.")
    require(_SHARED in tensors, f"The tensor {_SHARED} is missing.")
    said_tied = theirs.get("tie_word_embeddings", True)
    require(said_tied or _HEAD in tensors, f"The tensor {_HEAD} is missing.")
    head = tensors.pop(_HEAD, tensors[_SHARED])
    is_same = np.array_equal(head, tensors[_SHARED])
    if theirs.get("model_type") == "mt5":
        # transformers 4 scaled a tied mT5, and 5 scales none.
        scaled = is_same and said_tied and str(theirs.get("transformers_version")).startswith("4.")
    else:
        scaled = theirs.get("scale_decoder_outputs", said_tied and is_same)
    if not (scaled and is_same):
        tensors[_HEAD] = head * np.float32(head.shape[-1] ** -0.5) if scaled else head
    return _HEAD not in tensors


def _as_params(tensors: dict[str, np.ndarray], config: ModelConfig) -> Params:
    """Views of `tensors`, in the types that they were stored in."""
    tensors.pop(_UNUSED, None)
    params = {}
    for path, wanted in traverse_util.flatten_dict(param_shapes(config)).items():
        name, is_kernel = tensor_name(path, config), path[-1] == "kernel"
        require(name in tensors, f"The tensor {name} is missing.")
        tensor, shape = tensors.pop(name), wanted.shape[::-1] if is_kernel else wanted.shape
        require(
            tensor.shape == shape,
            f"The tensor {name} has shape {tensor.shape}, but config.json implies {shape}.",
        )
        params[path] = tensor.T if is_kernel else tensor
    require(
        not tensors, f"Unknown tensors, which T5 has no place for: {', '.join(list(tensors)[:5])}."
    )
    return traverse_util.unflatten_dict(params)


def import_model(folder: Path) -> StoredModel:
    require(
        (folder / "config.json").is_file(),
        f"{folder} is not a model: it has neither a run's model.json nor a config.json.",
    )
    theirs = files.read_json(folder / "config.json")
    # What `t2t export` adds, so that nothing is forgotten on the way back.
    ours = folder / "t2t.json"
    notes = files.read_json(ours, format_version=EXPORT_FORMAT_VERSION) if ours.exists() else {}
    try:
        rows = config_from(theirs, tied_output=True).vocab_size  # Refuse before reading weights.
        vocabulary = _read_vocabulary(folder, rows, notes.get("sentinels"))
        tensors = read_weights(folder)
        config = config_from(theirs, tied_output=_settle_output(tensors, theirs))
        info = ModelInfo(
            config=config,
            vocabulary=vocabulary,
            directions=notes.get("directions"),
            published=notes.get("published", True),
        )
        return StoredModel(info, _as_params(tensors, config))
    except UserError as error:
        raise UserError(str(error) if str(folder) in str(error) else f"{folder}: {error}") from None
