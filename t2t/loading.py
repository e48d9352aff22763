"""Opens a MODEL: a run folder, a Hugging Face folder or a hub name."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from t2t import sharding, storage
from t2t.console import log
from t2t.devices import Devices
from t2t.errors import require, require_one_of
from t2t.inference import Model
from t2t.models.config import ModelConfig, check_dtype
from t2t.models.weights import param_shapes
from t2t.run_folder import METHOD_FILE, RunFolder
from t2t.stored_model import StoredModel
from t2t.training.checkpoints import Checkpoints


def _run_and_choice(name: str | Path) -> tuple[RunFolder | None, str]:
    """Of `RUN` or `RUN@best`."""
    folder, _, choice = str(name).rpartition("@")
    for path, own in ((str(name), ""), (folder, choice)):
        if path and (run := RunFolder(path)).model.exists():
            return run, own
    return None, ""


def run_of(name: str | Path) -> RunFolder | None:
    return _run_and_choice(name)[0]


def absolute_name(name: str) -> str:
    """A hub name stays as it is."""
    return storage.absolute(name) if storage.as_path(name).exists() or run_of(name) else name


def _chosen(checkpoints: Checkpoints, choice: str) -> list[Sequence[object]]:
    """The checkpoints to average, each with those that may stand in for it if it is damaged."""
    steps, progress = checkpoints.steps(), checkpoints.newest_progress()
    best = progress.get("loop", {}).get("best", {}).get("step")
    if choice == "best" or (not choice and best and progress["prefers_best"]):
        require(best, f"{checkpoints.folder} has no best checkpoint: nothing was validated yet.")
        log.info(f"Using the best checkpoint, from step {best:,}.")
        return [[best]]
    if choice in ("", "newest"):
        return [steps[::-1]]
    if choice == "average":
        newest = steps[-progress.get("keep", len(steps)) :]
        log.info(f"Averaging the checkpoints of steps {', '.join(map(str, newest))}.")
        return [[step] for step in newest] or [[]]
    names = [path.name for path in storage.children(checkpoints.folder)]
    for name in choice.split(","):
        require_one_of("checkpoint", name, ["best", "newest", "average", *names])
    return [[name] for name in choice.split(",")]


def read_model(
    name: str | Path, mesh_for: Callable[[ModelConfig], Mesh] | None = None
) -> StoredModel:
    """With `mesh_for`, each host reads only the parts for its devices. Else, whole NumPy arrays."""
    run, choice = _run_and_choice(name)
    if run is None:
        require(
            not (storage.as_path(name) / METHOD_FILE).exists(),
            f"{name} holds several models, which only `t2t generate` uses together. Name one of "
            "the runs inside it.",
        )
        from t2t.huggingface.hub import find_folder
        from t2t.huggingface.importing import import_model

        stored = import_model(find_folder(str(name)))
        if mesh_for:
            params = sharding.place_weights(stored.params, mesh_for(stored.info.config))
        else:
            params = jax.tree.map(lambda x: np.array(x, np.float32, order="C"), stored.params)
        return dataclasses.replace(stored, params=params)

    info, checkpoints = run.read_info(), Checkpoints(run.checkpoints)
    shapes = {"params": param_shapes(info.config)}
    where = mesh_for and sharding.weight_shardings(shapes, mesh_for(info.config))
    chosen = _chosen(checkpoints, choice)
    step, mean, _ = checkpoints.restore(chosen[0], shapes, where)
    for count, names in enumerate(chosen[1:], 2):
        other = checkpoints.restore(names, shapes, where).tree
        mean = jax.tree.map(lambda old, new, count=count: old + (new - old) / count, mean, other)
    return StoredModel(info, mean["params"], step if len(chosen) == 1 else None)


def load(name: str | Path, *, dtype: str = "float32", mesh: str = sharding.AUTOMATIC) -> Model:
    check_dtype(dtype)
    mesh_for = functools.cache(functools.partial(Devices(mesh=mesh).make_mesh, training=False))
    stored = read_model(name, mesh_for)
    info = dataclasses.replace(
        stored.info, config=dataclasses.replace(stored.info.config, dtype=dtype)
    )
    return Model(dataclasses.replace(stored, info=info), mesh_for(stored.info.config))
