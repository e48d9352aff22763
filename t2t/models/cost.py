"""How much arithmetic training takes, and how much the devices can do."""

import jax

from t2t.models.config import ModelConfig

# Their makers' figures for dense bfloat16, in TFLOP/s. The first name that fits counts.
_PEAKS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}
_PEAKS |= {"TPU v4": 275, "TPU v5 lite": 197, "TPU v5": 459, "TPU v6": 918}


def peak_flops() -> float | None:
    """Of all the devices together, if their kind is known."""
    kind = jax.devices()[0].device_kind
    return next((1e12 * jax.device_count() * own for n, own in _PEAKS.items() if n in kind), None)


def row_flops(config: ModelConfig, inputs: int, targets: int) -> int:
    """The matrix products for one row of a batch, forward and back, padding included."""
    width, heads = config.d_model, config.heads * config.d_kv

    def attention(queries: int, keys: int) -> int:
        return 2 * heads * (width * (queries + keys) + queries * keys)

    def layer(tokens: int) -> int:
        return attention(tokens, tokens) + tokens * width * config.d_ff * (2 + config.gated)

    stacks = config.stacks
    if len(stacks) == 2:
        decoder = layer(targets) + attention(targets, inputs)
        body = stacks["encoder"] * layer(inputs) + stacks["decoder"] * decoder
    else:
        body = sum(stacks.values()) * layer(inputs + targets * ("decoder" in stacks))
    return 6 * (body + targets * width * len(config.outputs))
