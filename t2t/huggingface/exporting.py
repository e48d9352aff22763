"""Writes a folder that transformers 4 and 5 load, and that CTranslate2 converts."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from flax import traverse_util

from t2t import files
from t2t.huggingface.importing import EXPORT_FORMAT_VERSION
from t2t.huggingface.layout import SPECIAL_IDS, config_for, tensor_name
from t2t.huggingface.tokenizer import tokenizer_files
from t2t.models.weights import unfolded
from t2t.stored_model import StoredModel
from t2t.vocabulary import SentencePieceVocabulary


def export_model(stored: StoredModel, folder: Path) -> None:
    info, vocabulary = stored.info, stored.info.vocabulary
    config, params = unfolded(info.config, stored.params)
    theirs = config_for(config)
    tensors = {
        tensor_name(path, config): np.ascontiguousarray(
            np.asarray(value).T if path[-1] == "kernel" else value
        )
        for path, value in traverse_util.flatten_dict(params).items()
    }
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    notes = {
        "format_version": EXPORT_FORMAT_VERSION,
        "directions": info.directions,
        "published": info.published,
        "sentinels": vocabulary.sentinels,
    }
    contents = {
        "config.json": theirs,
        # transformers would otherwise stop every output after 20 tokens.
        "generation_config.json": {**SPECIAL_IDS, "max_length": 512},
        "t2t.json": notes,
        **tokenizer_files(vocabulary),
    }
    for name, content in contents.items():
        files.write_json(folder / name, content)
    if isinstance(vocabulary, SentencePieceVocabulary):
        (folder / "spiece.model").write_bytes(vocabulary.model)
    # safetensors makes its file private, which would keep a server's user from reading it.
    (folder / "model.safetensors").chmod((folder / "config.json").stat().st_mode)
