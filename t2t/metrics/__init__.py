"""Text in, numbers out, on a scale of 0 to 100 for all but perplexity and bits per byte."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from t2t.errors import require, require_one_of
from t2t.metrics import fluency, labels, overlap, questions, sets
from t2t.metrics.answers import Answers, Case, Metric, Score, mean_of

_ROUGE = ("rouge1", "rouge2", "rougeLsum")

METRICS: dict[str, Metric] = {
    "bleu": overlap.bleu,
    "intl_bleu": partial(overlap.bleu, tokenizer="intl"),
    "chrf": overlap.chrf,
    **{kind: partial(overlap.rouge, kind=kind) for kind in _ROUGE},
    **{f"ascii_{kind}": partial(overlap.rouge, kind=kind, ascii_only=True) for kind in _ROUGE},
    "exact_match": overlap.exact_match,
    "accuracy": overlap.exact_match,
    "f1": labels.f1,
    "macro_f1": labels.macro_f1,
    "matthews": labels.matthews,
    "pearson": partial(labels.correlation, name="pearsonr"),
    "spearman": partial(labels.correlation, name="spearmanr"),
    "group_match": labels.group_match,
    "referent_accuracy": labels.referent_accuracy,
    "relation_f1": labels.directed_relation_f1,
    "squad_match": partial(questions.answer_match, split=questions.squad_words),
    "squad_f1": partial(questions.answer_f1, split=questions.squad_words),
    "mlqa_match": partial(questions.answer_match, split=questions.mlqa_words),
    "mlqa_f1": partial(questions.answer_f1, split=questions.mlqa_words),
    "word_f1": partial(questions.answer_f1, split=questions.any_script_words),
    "off_context": questions.off_context,
    "span_f1": partial(sets.micro_f1, parse=sets.spans),
    "types_match": partial(sets.set_match, parse=sets.types),
    "types_f1": partial(sets.micro_f1, parse=sets.types),
    "types_macro_f1": partial(sets.loose_macro_f1, parse=sets.types),
    "perplexity": fluency.perplexity,
    "bits_per_byte": fluency.bits_per_byte,
    "off_target": fluency.off_target,
}
DEFAULT_METRICS = ("exact_match", "bleu", "chrf")
FROM_LIKELIHOOD = ("perplexity", "bits_per_byte")
LOWER_IS_BETTER = {*FROM_LIKELIHOOD, "off_target", "off_context"}

# Keys of METRICS, or a mapping to them from the names under which they are reported.
Metrics = Sequence[str] | Mapping[str, str]


def by_name(metrics: Metrics) -> dict[str, str]:
    named = dict(metrics) if isinstance(metrics, Mapping) else {name: name for name in metrics}
    for key in named.values():
        require_one_of("metric", key, METRICS)
    return named


def measure(metrics: Metrics, answers: Answers) -> dict[str, Score]:
    require(answers.cases, "There are no examples to score.")
    return {name: METRICS[key](answers) for name, key in by_name(metrics).items()}


def compute(
    metrics: Metrics, outputs: Sequence[str], references: Sequence[str], language: str | None = None
) -> dict[str, float]:
    """For plain texts, with one reference each."""
    answers = Answers([Case("", [reference]) for reference in references], outputs, language)
    return {name: score.value for name, score in measure(metrics, answers).items()}


def add_metric(
    name: str,
    function: Callable[[list[str], list[str]], float | Iterable[float]],
    *,
    lower_is_better: bool = False,
) -> None:
    """`function(outputs, references)` gives one score, or one for each example.

    Scores for each example are averaged, and only they get an interval.
    """
    require(name not in {*METRICS, "examples", "loss"}, f"The metric name {name} is taken.")

    def metric(answers: Answers) -> Score:
        result = function(list(answers.outputs), answers.references)
        if isinstance(result, numbers.Real):
            return Score(float(result))
        each = list(result)  # type: ignore[arg-type]
        require(
            len(each) == len(answers.cases),
            f"The metric {name} gave {len(each)} scores for {len(answers.cases)} examples.",
        )
        return mean_of(each, scale=1)

    METRICS[name] = metric
    if lower_is_better:
        LOWER_IS_BETTER.add(name)
