"""How to turn a model's probabilities into text."""

import dataclasses

from t2t.errors import require


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    beams: int = 1  # 1 is greedy.
    length_penalty: float = 0.6  # Beams are ranked by log p / ((5 + length) / 6) ** this.
    n_best: int = 1  # Outputs for each input: the best beams, or separate samples.
    min_length: int = 0  # Tokens before the end token.
    max_length: int | None = None  # Tokens with the end token. None follows the input's length.
    no_repeat_ngram: int = 0  # No run of this many tokens appears twice. 0 is off.
    sample: bool = False
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 0
    mbr: int | None = None  # Draw so many samples, and take the one most like the others.
    knn: str | None = None  # A datastore from `t2t index`, whose neighbours vote on each token.
    max_input_length: int = 2048  # Longer inputs are cut, and counted.
    batch_size: int | None = None  # Inputs decoded at once. None suits the model and lengths.

    def __post_init__(self) -> None:
        for name in (
            "beams",
            "n_best",
            "max_length",
            "top_k",
            "max_input_length",
            "batch_size",
            "mbr",
        ):
            value = getattr(self, name)
            require(value is None or value >= 1, f"{name} must be at least 1, got {value}.")
        for name in ("length_penalty", "min_length", "no_repeat_ngram", "seed"):
            value = getattr(self, name)
            require(value >= 0, f"{name} must not be negative, got {value}.")
        require(self.temperature > 0, f"temperature must be above 0, got {self.temperature}.")
        require(0 < self.top_p <= 1, f"top_p must be above 0 and at most 1, got {self.top_p}.")
        require(
            self.max_length is None or self.min_length <= self.max_length,
            f"min_length ({self.min_length}) is above max_length ({self.max_length}).",
        )
        require(
            self.n_best <= (self.mbr or self.n_best) and (self.mbr or 0) <= 1024,
            f"mbr must be from n_best to 1,024, got {self.mbr}.",
        )
        if self.is_random:
            require(self.beams == 1, "Choose either sampling (or MBR) or beam search, not both.")
        else:
            require(
                (self.temperature, self.top_k, self.top_p) == (1, None, 1),
                "temperature, top_k and top_p only apply to sampling: add --sample (sample=True).",
            )
            require(
                self.n_best <= self.beams,
                f"The {self.n_best} best outputs need as many beams, but beams is {self.beams}.",
            )

    def require_plain(self, what: str) -> None:
        is_plain = self.n_best == 1 and not (self.mbr or self.knn)
        require(is_plain, f"{what} gives one output for each input, without MBR or kNN.")

    @property
    def is_random(self) -> bool:
        return self.sample or bool(self.mbr)
