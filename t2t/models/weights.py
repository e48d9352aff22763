"""The weights that a model stores, and from them those that its network computes with.

The two differ where weights are shared, factored or adapted by LoRA. So the network knows nothing
of these, and such a model exports as an ordinary T5.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from t2t.batch import Batch
from t2t.models.architectures import network
from t2t.models.config import ModelConfig
from t2t.models.layers import OFFSET
from t2t.models.transformer import Params

Path = tuple[str, ...]
_BY_TOKEN = ("embedding",), ("output",)
_PROJECTION = "embedding_projection", "kernel"
LORA = "lora"


@functools.cache
def _network_shapes(config: ModelConfig) -> dict[Path, Any]:
    """Tracing is slow and layers are alike, so one of each stack stands for all."""
    shallow = network(dataclasses.replace(config, encoder_layers=1, decoder_layers=1))
    batch = Batch(*[jax.ShapeDtypeStruct((1, 1), jnp.int32)] * 4)
    found = jax.eval_shape(lambda own: shallow.init(jax.random.key(0), own)["params"], batch)
    repeated = ("layer_0", "position_bias_0")[: 1 + config.position_bias_per_layer]
    shapes: dict[Path, Any] = {}
    for path, shape in flatten_dict(found).items():
        if path[1:2] and path[1] in repeated:
            names = (f"{path[1][:-1]}{index}" for index in range(config.stacks[path[0]]))
            shapes |= {(path[0], name, *path[2:]): shape for name in names}
        else:
            shapes[path] = shape
    return shapes


def _home(path: Path, config: ModelConfig) -> Path:
    """Where the weights that serve at `path` are stored."""
    if len(path) < 3 or not path[1].startswith("layer_"):
        return path
    stack, layer, part = path[:3]
    if config.architecture == "shared_stacks" and not part.startswith("cross_attention"):
        stack = "encoder"
    return stack, "layer_0" if config.shared_layers else layer, *path[2:]


def _has_lora(path: Path, config: ModelConfig) -> bool:
    return bool(config.lora_rank) and path[-1] == "kernel" and path[1].startswith("layer_")


def param_shapes(config: ModelConfig) -> Params:
    def array(*shape: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    shapes = {_home(path, config): own for path, own in _network_shapes(config).items()}
    for path, own in list(shapes.items()):
        if config.embedding_size and path in _BY_TOKEN:
            shapes[path] = array(config.vocab_size, config.embedding_size)
            shapes[_PROJECTION] = array(config.embedding_size, config.d_model)
        if _has_lora(path, config):
            shapes[*path[:-1], LORA, "kernel"] = array(own.shape[0], config.lora_rank)
            shapes[*path[:-1], LORA, OFFSET] = array(config.lora_rank, own.shape[1])
    return unflatten_dict(shapes)


def parameter_count(config: ModelConfig) -> int:
    return sum(shape.size for shape in jax.tree.leaves(param_shapes(config)))


def with_lora_merged(config: ModelConfig, params: Params) -> tuple[ModelConfig, Params]:
    if not config.lora_rank:
        return config, params
    stored = flatten_dict(params)
    merged = {path: own for path, own in stored.items() if LORA not in path}
    for path, kernel in merged.items():
        if _has_lora(path, config):
            narrow, wide = (stored[*path[:-1], LORA, name] for name in ("kernel", OFFSET))
            # In the kernel's own units, since T5's kernels differ in scale a hundredfold.
            scale = (jnp.mean(kernel**2) * len(kernel) / config.lora_rank) ** 0.5
            merged[path] = kernel + narrow @ (scale * wide)
    return dataclasses.replace(config, lora_rank=None), unflatten_dict(merged)


def unfolded(config: ModelConfig, params: Params) -> tuple[ModelConfig, Params]:
    """The same model with nothing shared, factored or low in rank."""
    config, params = with_lora_merged(config, params)
    stored = flatten_dict(params)
    if config.embedding_size:
        stored |= {path: stored[path] @ stored[_PROJECTION] for path in _BY_TOKEN if path in stored}
    architecture = config.architecture.replace("shared_stacks", "encoder_decoder")
    plain = dataclasses.replace(
        config, architecture=architecture, shared_layers=False, embedding_size=None
    )
    if plain == config:
        return config, params
    return plain, unflatten_dict({p: stored[_home(p, config)] for p in _network_shapes(config)})
