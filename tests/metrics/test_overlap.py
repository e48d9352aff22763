import pytest
import sacrebleu

from support import MANY_SCRIPTS
from t2t.metrics import DEFAULT_METRICS, compute


@pytest.mark.parametrize("text", MANY_SCRIPTS)
def test_a_perfect_output_scores_100_in_every_script(text):
    assert compute(DEFAULT_METRICS, [text], [text], None) == pytest.approx(
        dict.fromkeys(DEFAULT_METRICS, 100)
    )


@pytest.mark.parametrize(
    ("index", "language", "tokenizer"), [(1, "de", "13a"), (3, "zh-Hant", "zh"), (8, "th", "char")]
)
def test_scores_are_sacrebleus_with_the_tokenizer_for_the_language(index, language, tokenizer):
    reference = MANY_SCRIPTS[index]
    output = reference[:10] + reference[13:]
    scores = compute(["bleu", "chrf"], [output], [reference], language)
    assert (
        30
        < scores["bleu"]
        == sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenizer).score
    )
    assert scores["chrf"] == sacrebleu.corpus_chrf([output], [[reference]]).score
