"""How much arithmetic training takes."""

from t2t.models.config import ModelConfig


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
    return 6 * (body + targets * width * config.vocab_size)
