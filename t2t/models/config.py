"""The shape of a model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from t2t.batch import PAD_ID
from t2t.errors import require, require_one_of

ARCHITECTURES = ("encoder_decoder", "shared_stacks", "decoder_only", "prefix_lm", "encoder_only")
ACTIVATIONS = ("relu", "gelu", "silu")
NORMS = ("rms", "layer")
POSITIONS = ("relative", "learned", "sinusoidal", "rotary")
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

    # Departures from T5.
    architecture: str = "encoder_decoder"
    shared_layers: bool = False  # As in ALBERT, one layer's weights serve a whole stack.
    embedding_size: int | None = None  # As in ALBERT, embeddings are this wide, and projected.
    norm: str = "rms"
    positions: str = "relative"
    max_positions: int = 1024  # For learned positions.
    experts: int | None = None  # Feed-forward layers, of which a router picks one for each token.
    balance_weight: float = 0.01  # Of the loss that keeps the experts equally busy.
    adapter_size: int | None = None  # `Tuning` sets these two.
    lora_rank: int | None = None
    # The first id that it predicts, and the one after the last. Other targets have no loss.
    output_range: Sequence[int] = ()
    # Inputs start with a vector of this size, which is added to the decoder's embeddings.
    condition_size: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "output_range", tuple(self.output_range))
        require(
            not self.output_range or (len(self.output_range) == 2 and len(self.outputs) > 0),
            "ModelConfig.output_range is a first id and a greater one.",
        )
        require(
            len(self.stacks) == 2 or not self.condition_size,
            "ModelConfig.condition_size needs an encoder and a decoder.",
        )
        check_dtype(self.dtype)
        require_one_of("architecture", self.architecture, ARCHITECTURES)
        require_one_of("activation", self.activation, ACTIVATIONS)
        require_one_of("norm", self.norm, NORMS)
        require_one_of("kind of positions", self.positions, POSITIONS)
        for name, value in vars(self).items():
            if type(value) is int and name != "balance_weight":
                require(value > 0, f"ModelConfig.{name} must be positive, got {value}.")
        require(self.balance_weight >= 0, "ModelConfig.balance_weight must not be negative.")
        require(
            self.positions != "rotary" or not self.d_kv % 2, "Rotary positions need an even d_kv."
        )
        require(
            self.architecture != "shared_stacks" or self.encoder_layers == self.decoder_layers,
            "Shared stacks need ModelConfig.encoder_layers and decoder_layers to be equal.",
        )

    @property
    def stacks(self) -> dict[str, int]:
        """The depth of each that the architecture has."""
        both = {"encoder": self.encoder_layers, "decoder": self.decoder_layers}
        only = {"encoder_only": "encoder", "decoder_only": "decoder", "prefix_lm": "decoder"}
        return {name: both[name] for name in both if only.get(self.architecture, name) == name}

    @property
    def outputs(self) -> range:
        return range(*self.output_range or [self.vocab_size])

    def predicts(self, targets: Any) -> Any:
        """Which count in the loss. For an encoder alone, an example has padding among its own."""
        is_real, outputs = targets != PAD_ID, self.outputs
        if not self.output_range:
            return is_real
        return is_real & (targets >= outputs.start) & (targets < outputs.stop)

    def is_causal(self, stack: str) -> bool:
        """Whether no token of the stack ever sees a later one."""
        return stack == "decoder" and self.architecture != "prefix_lm"
