"""Opens a MODEL: a run folder, a Hugging Face folder or a hub name."""

import dataclasses
from pathlib import Path

import jax

from t2t.errors import require
from t2t.inference import Model
from t2t.models.config import check_dtype
from t2t.models.transformer import param_shapes
from t2t.run_folder import RunFolder
from t2t.stored_model import StoredModel


def run_of(name: str | Path) -> RunFolder | None:
    run = RunFolder(name)
    return run if run.model.exists() else None


def read_model(name: str | Path) -> StoredModel:
    # Each kind of folder needs libraries that the other does not, and both are slow to import.
    run = RunFolder(name)
    if not run.model.exists():
        from t2t.huggingface.hub import find_folder
        from t2t.huggingface.importing import import_model

        return import_model(find_folder(str(name)))

    from t2t.training.checkpoints import Checkpoints

    info = run.read_info()
    require(run.checkpoints.is_dir(), f"{run.path} has no checkpoint yet.")
    with Checkpoints(run.checkpoints, read_only=True) as checkpoints:
        device = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
        params = checkpoints.restore_params(param_shapes(info.config), device)
        return StoredModel(info, params, checkpoints.latest_step())


def load(name: str | Path, *, dtype: str = "float32") -> Model:
    """A model ready to generate, translate and score. `dtype` may also be bfloat16."""
    check_dtype(dtype)
    stored = read_model(name)
    config = dataclasses.replace(stored.info.config, dtype=dtype)
    return Model(dataclasses.replace(stored, info=dataclasses.replace(stored.info, config=config)))
