"""Metrics that compare an output's words or characters with a reference's."""

import itertools
import re
import types
from typing import Any

import sacrebleu

from t2t.languages import usual_script, written_without_spaces
from t2t.metrics.answers import Answers, Score, from_totals, mean_of
from t2t.metrics.words import is_mostly_unspaced, words

_BETWEEN_SENTENCES = re.compile(r"(?<= \.) |(?<=[。！？।؟።]) ?")


def bleu_tokenizer(answers: Answers) -> str:
    """sacreBLEU's default, 13a, would take a whole Chinese or Thai sentence for one word."""
    if answers.language is None:
        return "char" if is_mostly_unspaced("".join(answers.references[:1000])) else "13a"
    if usual_script(answers.language) in ("Hans", "Hant"):
        return "zh"
    return "char" if written_without_spaces(answers.language) else "13a"


def _sacrebleu(metric: Any, answers: Answers) -> Score:
    # These two steps are what its own significance tests call.
    references = list(itertools.zip_longest(*(case.references for case in answers.cases)))
    statistics = metric._extract_corpus_statistics(answers.outputs, references)
    score = from_totals(statistics, lambda *s: min(metric._compute_score_from_stats(s).score, 100))
    return score._replace(signature=str(metric.get_signature()))


def bleu(answers: Answers, tokenizer: str | None = None) -> Score:
    metric = sacrebleu.BLEU(tokenize=tokenizer or bleu_tokenizer(answers), force=True)
    return _sacrebleu(metric, answers)


def chrf(answers: Answers) -> Score:
    return _sacrebleu(sacrebleu.CHRF(), answers)


def rouge(answers: Answers, kind: str, *, ascii_only: bool = False) -> Score:
    """F-measure against the best reference, unstemmed. `ascii_only` is the original tokenizer."""
    from rouge_score.rouge_scorer import RougeScorer  # It takes seconds to import.

    tokenizer = None if ascii_only else types.SimpleNamespace(tokenize=words)
    scorer = RougeScorer([kind], tokenizer=tokenizer)

    def in_lines(text: str) -> str:
        return _BETWEEN_SENTENCES.sub("\n", text)

    return mean_of(
        [
            scorer.score_multi(list(map(in_lines, case.references)), in_lines(output))[kind][2]
            for output, case in answers.pairs()
        ]
    )


def exact_match(answers: Answers) -> Score:
    return mean_of([out.strip() in map(str.strip, c.references) for out, c in answers.pairs()])
