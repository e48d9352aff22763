"""Finds a model by its hub name, downloading it once."""

import re
from pathlib import Path

import huggingface_hub

from t2t.console import log
from t2t.errors import UserError, require
from t2t.huggingface.importing import uses_bytes
from t2t.huggingface.weights import WEIGHT_FILES, weight_files

_SMALL_FILES = ["config.json", "tokenizer_config.json", "spiece.model"]


def _weight_patterns(names: list[str]) -> list[str]:
    """One format only: most repositories hold the same weights several times."""
    for name in WEIGHT_FILES:
        if name in names:
            return [name]
        if f"{name}.index.json" in names:
            return [f"{name}.index.json", name.replace(".", "-*.")]
    return []


def _already_here(name: str) -> Path | None:
    """A whole download, if there is one, so that later uses need no network."""
    config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    try:
        weight_files(folder)
    except UserError:
        return None
    return folder if (folder / "spiece.model").exists() or uses_bytes(folder) else None


def find_folder(name: str) -> Path:
    if Path(name).exists():
        return Path(name)
    # A mistyped path must not be sent to the hub as a name.
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*|t5-(?:small|base|large|3b|11b)", name)
    require(
        is_name and not Path(name.partition("/")[0]).exists(),
        f"{name}: there is no such model folder. A hub name looks like google-t5/t5-small.",
    )
    if folder := _already_here(name):
        return folder
    log.info(f"Downloading {name} from the Hugging Face hub.")
    try:
        patterns = _SMALL_FILES + _weight_patterns(huggingface_hub.list_repo_files(name))
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The HTTP client, and so its errors, change between versions.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name} is no folder here, and the hub did not give it: {reason}"
        ) from None
