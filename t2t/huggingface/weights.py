"""Reads the tensors of a Hugging Face folder. No reader here can run code from a file."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

from t2t import files
from t2t.errors import UserError, require

# In order of preference. Each may instead be an index, NAME.index.json, of several shards.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")

_FLOAT_TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
}


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Mapped from the file, so that only the parts in use are ever in memory."""
    try:
        with safetensors.safe_open(path, "np"):  # Checks the header against the file.
            content = np.asarray(np.memmap(path, np.uint8, mode="r"))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or cut short: {error}") from None
    start = 8 + int(content[:8].view("<u8")[0])
    entries = json.loads(content[8:start].tobytes())
    entries.pop("__metadata__", None)
    tensors = {}
    for name, entry in entries.items():
        require(entry["dtype"] in _FLOAT_TYPES, f"{path}: {name} is {entry['dtype']}, not a float.")
        values = content[start:][slice(*entry["data_offsets"])].view(_FLOAT_TYPES[entry["dtype"]])
        tensors[name] = values.reshape(entry["shape"])
    return tensors


def _read_pickle(path: Path) -> dict[str, np.ndarray]:
    advice = f"{path} is in PyTorch's own format, which needs torch 2.6 or later to read safely."
    advice += ' Install t2t with "[torch]".'
    try:
        import torch
    except ImportError:
        raise UserError(advice) from None
    require(torch.__version__ >= "2.6", advice)  # Before that, weights_only could be escaped.
    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # Anything can come out of a bad pickle; the messages advise unsafe loading.
        raise UserError(f"{path} is damaged, or holds more than plain weights.") from None
    require(isinstance(loaded, dict), f"{path} does not hold named tensors.")
    for name, value in loaded.items():
        is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
        require(is_float, f"{path}: {name} is not a tensor of floats.")
    return {name: value.detach().float().numpy() for name, value in loaded.items()}


def _shards(folder: Path, index: Path) -> list[Path]:
    weight_map = files.read_json(index).get("weight_map")
    if not isinstance(weight_map, dict):
        raise UserError(f"{index} has no weight_map.")
    names = sorted(set(map(str, weight_map.values())))
    for name in names:
        require(Path(name).name == name, f"{index} points outside its folder, to {name}.")
        require((folder / name).is_file(), f"{index} names the shard {name}, which is missing.")
    return [folder / name for name in names]


def weight_files(folder: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            return _shards(folder, index)
    raise UserError(f"{folder} has no weights: expected {' or '.join(WEIGHT_FILES)}.")


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for path in weight_files(folder):
        tensors |= (_read_safetensors if path.suffix == ".safetensors" else _read_pickle)(path)
    return tensors
