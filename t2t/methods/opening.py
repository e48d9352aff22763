"""Opens any MODEL, including the folders in which a method keeps several models."""

from pathlib import Path
from typing import Any

from t2t import files, loading, storage
from t2t.errors import UserError, require, require_one_of
from t2t.inference import Model
from t2t.run_folder import METHOD_FILE
from t2t.sharding import AUTOMATIC

METHOD_FORMAT_VERSION = 1


def describe(folder: Path, method: str, parts: str = ".", **settings: Any) -> None:
    """Makes `folder` a MODEL. Its models are in the subfolder `parts`."""
    about = {"format_version": METHOD_FORMAT_VERSION, "method": method, "parts": parts}
    files.write_json(folder / METHOD_FILE, about | settings)


def _time_control(saved: dict[str, Any], folder: Path, decoder: Model, mesh: str) -> Any:
    from t2t.methods.time_control.model import TimeControlModel
    from t2t.methods.time_control.planner import Planner
    from t2t.methods.time_control.script import Script

    name, digest = saved["encoder"], saved["digest"]

    def open_encoder() -> Model:
        encoder = loading.load(name, mesh=mesh)
        require(encoder.runner.digest == digest, f"The sentence encoder, {name}, has changed.")
        return encoder

    script = Script(decoder.vocabulary, saved["names"], saved["context"])
    planner = Planner.read(saved["variant"], folder)
    return TimeControlModel(planner, decoder, script, saved["sentences"], open_encoder)


def load(name: str | Path, *, dtype: str = "float32", mesh: str = AUTOMATIC) -> Any:
    """A `t2t.Model`, ready to generate, translate and score. `dtype` may also be bfloat16.

    The folder of a two-pass or Time Control job gives that method's model.
    """
    if not (path := storage.as_path(name) / METHOD_FILE).exists():
        return loading.load(name, dtype=dtype, mesh=mesh)
    saved = files.read_json(path, format_version=METHOD_FORMAT_VERSION)
    try:
        folder = path.parent.joinpath(*Path(saved["parts"]).parts)

        def part(name: str) -> Any:
            require((folder / name).is_dir(), f"{folder / name} is missing.")
            return loading.load(f"{folder / name}@best", dtype=dtype, mesh=mesh)

        if saved["method"] == "two_pass":
            from t2t.methods.two_pass.model import TwoPassModel

            filler = part("filler") if saved["passes"] == 2 else None
            return TwoPassModel(part("template"), filler, saved["max_words"])
        require_one_of("method", saved["method"], ("two_pass", "time_control"))
        return _time_control(saved, folder, part("decoder"), mesh)
    except (KeyError, TypeError) as error:
        raise UserError(f"{path.parent} is damaged: {error!r}") from None
