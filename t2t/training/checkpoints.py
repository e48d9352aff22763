"""Weights, optimizer state and the place in the data, saved by orbax."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from t2t.errors import UserError, require
from t2t.models.transformer import Params
from t2t.training.step import TrainState


class Checkpoints:
    def __init__(self, folder: Path, *, keep: int | None = None, read_only: bool = False) -> None:
        self._folder = folder
        # orbax's own read_only option would log warnings into the user's program.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep, create=not read_only, cleanup_tmp_directories=not read_only
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        self._manager.close()  # Waits for a save in progress.

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, state: TrainState, progress: dict[str, Any]) -> None:
        items = {
            "params": ocp.args.StandardSave(state.params),
            "progress": ocp.args.JsonSave(progress),
        }
        if state.optimizer is not None:
            items["optimizer"] = ocp.args.StandardSave(state.optimizer)
        self._manager.save(step, args=ocp.args.Composite(**items), force=True)

    def _restore(self, **items: Any) -> Any:
        step = self.latest_step()
        require(step is not None, f"{self._folder} holds no finished checkpoint yet.")
        try:
            return self._manager.restore(step, args=ocp.args.Composite(**items))
        except Exception as error:  # orbax and tensorstore raise several unrelated types.
            raise UserError(
                f"The checkpoint {self._folder / str(step)} cannot be read ({error!s:.200}). "
                "Move it away to use the one before it."
            ) from None

    def restore_params(self, shapes: Params, where: jax.sharding.Sharding) -> Params:
        return self._restore(params=ocp.args.StandardRestore(_placed(shapes, where)))["params"]

    def restore(
        self, shapes: TrainState, where: jax.sharding.Sharding
    ) -> tuple[TrainState, dict[str, Any]]:
        restored = self._restore(
            params=ocp.args.StandardRestore(_placed(shapes.params, where)),
            optimizer=ocp.args.StandardRestore(_placed(shapes.optimizer, where)),
            progress=ocp.args.JsonRestore(),
        )
        return TrainState(restored["params"], restored["optimizer"]), restored["progress"]


def latest_step(folder: Path) -> int | None:
    if not folder.is_dir():
        return None
    with Checkpoints(folder, read_only=True) as checkpoints:
        return checkpoints.latest_step()


def _placed(shapes: Any, where: jax.sharding.Sharding) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), shapes)
