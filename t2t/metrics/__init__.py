"""Text in, numbers out, on a scale of 0 to 100."""

from collections.abc import Callable, Sequence

from t2t.errors import require, require_one_of
from t2t.metrics.overlap import bleu, chrf, exact_match

# (outputs, references, the references' language if it is known) -> score
Metric = Callable[[Sequence[str], Sequence[str], str | None], float]

METRICS: dict[str, Metric] = {"bleu": bleu, "chrf": chrf, "exact_match": exact_match}
DEFAULT_METRICS = ("exact_match", "bleu", "chrf")


def compute(
    names: Sequence[str], outputs: Sequence[str], references: Sequence[str], language: str | None
) -> dict[str, float]:
    require(references, "There are no examples to score.")
    for name in names:
        require_one_of("metric", name, METRICS)
    return {name: METRICS[name](outputs, references, language) for name in names}
