"""Metrics that compare an output's words or characters with a reference's."""

from collections.abc import Sequence

import regex
import sacrebleu

from t2t.languages import usual_script, written_without_spaces

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


def bleu_tokenizer(references: Sequence[str], language: str | None) -> str:
    """sacreBLEU's default, 13a, would take a whole Chinese or Thai sentence for one word."""
    if language is None:
        text = "".join(references[:1000])
        return "char" if len(_UNSPACED.findall(text)) > len(text) / 3 else "13a"
    if usual_script(language) in ("Hans", "Hant"):
        return "zh"
    return "char" if written_without_spaces(language) else "13a"


def bleu(outputs: Sequence[str], references: Sequence[str], language: str | None) -> float:
    metric = sacrebleu.BLEU(tokenize=bleu_tokenizer(references, language), force=True)
    return min(metric.corpus_score(outputs, [references]).score, 100.0)


def chrf(outputs: Sequence[str], references: Sequence[str], language: str | None) -> float:
    return sacrebleu.CHRF().corpus_score(outputs, [references]).score


def exact_match(outputs: Sequence[str], references: Sequence[str], language: str | None) -> float:
    same = sum(a.strip() == b.strip() for a, b in zip(outputs, references, strict=True))
    return 100 * same / len(references)
