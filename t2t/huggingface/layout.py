"""How our config and weights correspond to those of transformers. Import and export both use it."""

from typing import Any

from t2t.errors import require, require_one_of
from t2t.models.config import ModelConfig

MODEL_TYPES = ("t5", "mt5", "umt5")

# Ours: theirs, and what transformers takes it to be when a T5 or an mT5 config leaves it out.
_SETTINGS = {
    "vocab_size": ("vocab_size", 32128, 250112),
    "d_model": ("d_model", 512, 512),
    "d_ff": ("d_ff", 2048, 1024),
    "d_kv": ("d_kv", 64, 64),
    "heads": ("num_heads", 8, 6),
    "encoder_layers": ("num_layers", 6, 8),
    "position_buckets": ("relative_attention_num_buckets", 32, 32),
    "position_max_distance": ("relative_attention_max_distance", 128, 128),
    "norm_epsilon": ("layer_norm_epsilon", 1e-6, 1e-6),
}
# Plain "gelu" is the exact function there, and ours is the tanh form, which it calls gelu_new.
_FEED_FORWARD = {
    "relu": ("relu", False),
    "gated-relu": ("relu", True),
    "silu": ("silu", False),
    "gated-silu": ("silu", True),
    "gelu_new": ("gelu", False),
    "gated-gelu": ("gelu", True),
}
_ATTENTION = {"query": "q", "key": "k", "value": "v", "output": "o"}
SPECIAL_IDS = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}


def config_from(theirs: dict[str, Any], *, tied_output: bool) -> ModelConfig:
    kind = theirs.get("model_type", "t5")
    require_one_of("model_type", kind, MODEL_TYPES)
    for name, value in SPECIAL_IDS.items():
        require(
            theirs.get(name) in (value, None), f"{name} is {theirs.get(name)}, not T5's {value}."
        )
    ours = {
        name: theirs.get(key, for_t5 if kind == "t5" else for_mt5)
        for name, (key, for_t5, for_mt5) in _SETTINGS.items()
    }
    for name, value in ours.items():
        require(isinstance(value, int | float), f"{_SETTINGS[name][0]} is {value!r}, not a number.")
    feed_forward = theirs.get("feed_forward_proj", "relu" if kind == "t5" else "gated-gelu")
    feed_forward = "gated-gelu" if feed_forward == "gated-gelu_new" else feed_forward
    require_one_of("feed_forward_proj", feed_forward, _FEED_FORWARD)
    activation, gated = _FEED_FORWARD[feed_forward]
    return ModelConfig(
        **ours,
        decoder_layers=theirs.get("num_decoder_layers") or ours["encoder_layers"],
        activation=activation,
        gated=gated,
        tied_output=tied_output,
        position_bias_per_layer=kind == "umt5",
    )


_BEYOND_T5 = "architecture norm positions experts adapter_size output_range condition_size".split()


def config_for(ours: ModelConfig) -> dict[str, Any]:
    departures = [
        f"{name}={getattr(ours, name)!r}"
        for name in _BEYOND_T5
        if getattr(ours, name) != getattr(ModelConfig(), name)
    ]
    require(
        not departures,
        f"transformers' T5 cannot hold a model with {' and '.join(departures)}, so it cannot be "
        "exported. t2t's own commands and `t2t.load` can use it.",
    )
    # mT5 differs from T5 1.1 only in its vocabulary, so "t5" serves both, and is the best known.
    kind = "UMT5" if ours.position_bias_per_layer else "T5"
    feed_forward = {value: name for name, value in _FEED_FORWARD.items()}
    return {
        "architectures": [f"{kind}ForConditionalGeneration"],
        "model_type": kind.lower(),
        **{key: getattr(ours, name) for name, (key, _, _) in _SETTINGS.items()},
        "num_decoder_layers": ours.decoder_layers,
        "feed_forward_proj": feed_forward[ours.activation, ours.gated],
        "tie_word_embeddings": ours.tied_output,
        "is_encoder_decoder": True,
        "dropout_rate": 0.1,
        **SPECIAL_IDS,
    }


def tensor_name(path: tuple[str, ...], config: ModelConfig) -> str:
    """Their name for one of our weights. Their kernels are the transposes of ours."""
    match path:
        case ("embedding",):
            return "shared.weight"
        case ("output",):
            return "lm_head.weight"
        case (stack, "final_norm", _):
            return f"{stack}.final_layer_norm.weight"
        case (stack, table, "table"):
            block = table.rpartition("_")[2]
            return f"{stack}.block.{block}.layer.0.SelfAttention.relative_attention_bias.weight"
    stack, layer, part, *rest = path
    sublayers = ["self_attention", *["cross_attention"] * (stack == "decoder"), "feed_forward"]
    block, sublayer = layer.rpartition("_")[2], sublayers.index(part.removesuffix("_norm"))
    where = f"{stack}.block.{block}.layer.{sublayer}"
    if part.endswith("_norm"):
        return f"{where}.layer_norm.weight"
    if part == "feed_forward":
        names = {"gate": "wi_0", "up": "wi_1" if config.gated else "wi", "down": "wo"}
        return f"{where}.DenseReluDense.{names[rest[0]]}.weight"
    kind = "SelfAttention" if part == "self_attention" else "EncDecAttention"
    return f"{where}.{kind}.{_ATTENTION[rest[0]]}.weight"
