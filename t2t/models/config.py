"""The shape of a model."""

import dataclasses

from t2t.errors import require, require_one_of

ACTIVATIONS = ("relu", "gelu")
DTYPES = ("float32", "bfloat16")


def check_dtype(dtype: str) -> None:
    require(
        dtype != "float16",
        "float16 is not supported: T5's activations pass its largest value, 65,504, and turn into "
        "NaN. Use bfloat16, which has the range of float32.",
    )
    require_one_of("dtype", dtype, DTYPES)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Covers T5 1.0, T5 1.1, mT5, umT5 and ByT5. The defaults are the `tiny` size."""

    vocab_size: int = 8192  # Embedding rows. A training job fits them to its vocabulary.
    d_model: int = 128
    d_ff: int = 256
    d_kv: int = 32
    heads: int = 4
    encoder_layers: int = 3
    decoder_layers: int = 2
    activation: str = "gelu"
    gated: bool = True
    tied_output: bool = True
    position_bias_per_layer: bool = False
    position_buckets: int = 32
    position_max_distance: int = 128
    local_start: bool = True  # Fresh position biases favour near tokens. False is T5's random.
    norm_epsilon: float = 1e-6
    dtype: str = "float32"  # Of activations. Weights, norms and softmaxes stay float32.

    def __post_init__(self) -> None:
        check_dtype(self.dtype)
        require_one_of("activation", self.activation, ACTIVATIONS)
        for name, value in vars(self).items():
            if type(value) is int:
                require(value > 0, f"ModelConfig.{name} must be positive, got {value}.")
