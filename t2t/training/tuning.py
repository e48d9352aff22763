"""Which of a model's weights a run trains, and which it adds."""

import dataclasses
import fnmatch
import math
from collections.abc import Sequence
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from t2t.errors import require, require_one_of
from t2t.models.config import ModelConfig
from t2t.models.weights import LORA, param_shapes

METHODS = ("all", "gradual", "adapters", "lora")
NEVER = math.inf


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    method: str = "all"
    frozen: Sequence[str] = ()  # Such as "embedding", "encoder" or "decoder/*/feed_forward".
    rank: int = 16  # Of LoRA's updates, or the adapters' width.

    def __post_init__(self) -> None:
        require_one_of("tuning method", self.method, METHODS)
        require(self.rank > 0, f"Tuning.rank must be positive, got {self.rank}.")

    @property
    def adds_weights(self) -> bool:
        return self.method in ("adapters", "lora")

    def applied_to(self, config: ModelConfig) -> ModelConfig:
        if self.method == "lora":
            return dataclasses.replace(config, lora_rank=self.rank)
        if self.method != "adapters":
            return config
        require(
            config.adapter_size in (None, self.rank),
            f"The model has adapters. To train those, set Tuning.rank={config.adapter_size}.",
        )
        return dataclasses.replace(config, adapter_size=self.rank)

    def _start(self, path: tuple[str, ...], config: ModelConfig) -> float:
        if self.method == "lora":
            return 0 if LORA in path else NEVER
        if self.method == "adapters":
            return 0 if "adapter" in path or (path[-2:-1] and path[-2].endswith("norm")) else NEVER
        if self.method == "gradual" and path[1:] and path[1].startswith("layer_"):
            # As in the T5 paper, both stacks thaw from the top, side by side.
            depth = 1 if config.shared_layers else config.stacks[path[0]]
            return 1 - (int(path[1].removeprefix("layer_")) + 1) / depth
        return 0

    def starts(self, config: ModelConfig) -> Any:
        """For each array, the share of the run after which it is trained."""
        starts = {path: self._start(path, config) for path in flatten_dict(param_shapes(config))}
        for pattern in self.frozen:
            whole = f"{pattern.strip('/')}/*"
            named = [path for path in starts if fnmatch.fnmatchcase("/".join([*path, ""]), whole)]
            require(
                named,
                f"Tuning.frozen: {pattern!r} names no weights. Names are like embedding and "
                f"{'/'.join(max(starts, key=len))}; give their start, perhaps with *.",
            )
            starts |= dict.fromkeys(named, NEVER)
        require(min(starts.values()) < NEVER, "Tuning.frozen leaves nothing to train.")
        return unflatten_dict(starts)
