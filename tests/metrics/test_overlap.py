import pytest
import sacrebleu

from support import MANY_SCRIPTS
from t2t.metrics import DEFAULT_METRICS, compute

PERFECT = [*DEFAULT_METRICS, "rouge1", "rouge2", "rougeLsum", "word_f1"]


@pytest.mark.parametrize("text", MANY_SCRIPTS)
def test_a_perfect_output_scores_100_in_every_script(text):
    assert compute(PERFECT, [text], [text], None) == pytest.approx(dict.fromkeys(PERFECT, 100))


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


@pytest.mark.parametrize(
    ("output", "reference", "expected"),
    [
        ("नदी चढ़ आई", "नदी चढ़ गई", 2 / 3),  # Vowel signs do not split words.
        ("河水上涨。", "河水下降", 1 / 2),
        ("STRASSE, ｆｕｌｌ", "Straße full!", 1),
        ("น้ำ", "นา", 0.5),
    ],
)
def test_rouge_counts_each_scripts_words(output, reference, expected):
    assert compute(["rouge1"], [output], [reference])["rouge1"] == pytest.approx(100 * expected)


def test_summary_level_rouge_ignores_the_order_of_sentences():
    first, second = "河水上涨。", "大桥封闭。"
    assert compute(["rougeLsum"], [first + second], [second + first])["rougeLsum"] == 100
