import json

import numpy as np
import pytest
import sklearn.metrics

from support import MANY_SCRIPTS, cli_error, run_cli, write_lines
from t2t.metrics import METRICS, compute
from t2t.metrics.answers import Answers, Case, Likelihood, mean_of
from t2t.metrics.scoreboard import Entry, averages, figures


@pytest.mark.parametrize(
    ("metric", "outputs", "references", "expected"),
    [
        ("f1", ["yes", "what", "what", "no"], ["yes", "yes", "no", "no"], 50),
        ("macro_f1", ["a", "b", "b"], ["a", "b", "c"], 100 * (1 + 2 / 3) / 3),
        ("matthews", ["a", "a", "a"], ["a", "b", "a"], 0),
        ("pearson", ["nan", "0", "1"], ["0", "1", "2"], 100),
        ("spearman", ["1", "1"], ["0", "1"], 0),
        ("squad_f1", ["The red bridge!"], ["a bridge"], 100 * 2 / 3),
        ("span_f1", ["PER: A $$ LOC: b: c", "None"], ["LOC: b: c", "ORG: D"], 50),
        ("types_macro_f1", ["a, b", ""], ["a", "c"], 100 * 2 * 0.25 * 0.5 / 0.75),
        (
            "relation_f1",
            ["A(e2,e1)", "B(e1,e2)", "B(e1,e2)"],
            ["A(e1,e2)", "B(e1,e2)", "Other"],
            100 / 3,
        ),
    ],
)
def test_worked_examples(metric, outputs, references, expected):
    assert compute([metric], outputs, references)[metric] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("language", "output", "reference", "f1"),
    [
        ("zh", "河水，上涨", "河水", 2 / 3),
        ("de", "„die Brücke“", "Brücke", 1),
        ("ar", "الجسر", "جسر", 1),
    ],
)
def test_mlqa_normalises_by_language(language, output, reference, f1):
    assert compute(["mlqa_f1"], [output], [reference], language)["mlqa_f1"] == pytest.approx(
        100 * f1
    )


def test_off_target_counts_outputs_in_another_language():
    english, german, russian = MANY_SCRIPTS[:3]
    found = compute(["off_target"], [german, english, russian, "12"], [german] * 4, "de")
    assert found["off_target"] == 50


def test_perplexity_and_bits_per_byte():
    likelihood = Likelihood(np.log([4, 16]), np.array([1, 2]), np.array([1, 11]))
    answers = Answers([Case("", ["x"])] * 2, ["", ""], likelihood=likelihood)
    assert METRICS["perplexity"](answers).value == pytest.approx(4)
    assert METRICS["bits_per_byte"](answers).value == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["bleu", "chrf", "f1", "matthews", "spearman", "word_f1"])
def test_reweighting_equals_repeating_the_examples(name):
    rng = np.random.default_rng(0)
    texts = MANY_SCRIPTS[:3] if name in ("bleu", "chrf", "word_f1") else ["0", "1"]
    outputs, references = rng.choice(texts, (2, 40))
    weights = rng.integers(3, size=40)
    score = METRICS[name](Answers([Case("", [r]) for r in references], list(outputs), "en"))
    repeated = (list(np.repeat(side, weights)) for side in (outputs, references))
    assert score.reweighted(weights) == pytest.approx(compute([name], *repeated, "en")[name])
    if name == "matthews":
        expected = 100 * sklearn.metrics.matthews_corrcoef(references, outputs)
        assert score.value == pytest.approx(expected)


def _summary(*systems, groups=None):
    cases = [Case("", [], group) for group in groups or [None] * len(systems[0])]
    return figures([{"m": mean_of(own)} for own in systems], cases, 1000)["m"].summary()


def test_intervals_have_the_binomial_width_and_widen_for_groups():
    right = [0] * 200 + [1] * 200
    assert _summary(right)["interval"] == pytest.approx([45.1, 54.9], abs=0.6)
    grouped = _summary(right, groups=[n // 4 for n in range(400)])
    assert grouped["interval"] == pytest.approx([40.2, 59.8], abs=1.3)


def test_the_paired_test_sees_a_small_steady_gain_but_not_noise():
    base = np.random.default_rng(0).random(300)
    assert _summary(base + 0.005, base)["p_value"] < 0.01
    assert _summary(base, base[::-1])["p_value"] > 0.5
    assert _summary(base, base)["p_value"] == 1


def test_a_benchmarks_average_weighs_each_task_once():
    def entry(name, counts_as=None, **values):
        scores = {metric: mean_of([value], 1) for metric, value in values.items()}
        own = figures([scores], [Case("", [])], 0)
        return Entry(name=name, figures=own, examples=1, family="g", counts_as=counts_as)

    entries = [
        entry("a", f1=10, accuracy=30),
        entry("b", accuracy=50),
        entry("c", "b", accuracy=70),
    ]
    assert averages(entries)[0].summary()["metrics"] == {"score": {"value": 40}}


def test_the_score_command(tmp_path):
    chinese = MANY_SCRIPTS[3]
    references = write_lines(tmp_path / "ref", [chinese] * 30)
    (good := tmp_path / "good").write_bytes(f"\ufeff{chinese}\r\n".encode() * 30)
    bad = write_lines(tmp_path / "bad", [chinese[:12], MANY_SCRIPTS[0], ""] * 10)
    scores = json.loads(run_cli("score", good, references, "--language", "Chinese", "--json"))
    assert scores.pop("off_target") == 0 and set(scores.values()) == {100}

    flags = ["--language", "zh", "--against", good, "--metric", "bleu"]
    assert "tok:zh" in run_cli("score", bad, references, *flags)
    compared = json.loads(run_cli("score", bad, references, *flags, "--json"))
    assert compared["bleu"] < 50 and compared["p_value"]["bleu"] < 0.01
    message = cli_error("score", write_lines(tmp_path / "short", ["x"]), references)
    assert "30 lines" in message and "has 1." in message
