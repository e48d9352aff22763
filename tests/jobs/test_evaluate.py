import json

import numpy as np
import pytest

import t2t
from support import (
    SMALL_MODEL,
    number_pairs,
    pairs_flag,
    run_cli,
    run_python,
    text_task,
    write_lines,
)
from t2t.evaluation import evaluate_cases
from t2t.gin_text import HEADER
from t2t.metrics.answers import Case


def test_every_example_is_scored_once_at_any_batch_size(tmp_path, trained_run, number_files):
    flags = [*pairs_flag(number_files, "de"), "--limit", 37, "--json"]
    for size in (5, 64):
        printed = run_cli(
            "evaluate", trained_run, *flags, "--batch-size", size, "--out", tmp_path / str(size)
        )
        assert json.loads(printed)["translate_en_de"]["examples"] == 37
    small, large = ((tmp_path / size / "translate_en_de.jsonl").read_text() for size in ("5", "64"))
    assert small == large
    references = [json.loads(line)["references"] for line in small.splitlines()]
    assert references == [[german] for _, german in number_pairs("de")[:37]]


def test_two_models_are_compared_by_task_with_a_mean(tmp_path, trained_run, number_files):
    data = [*pairs_flag(number_files, "de"), *pairs_flag(number_files, "ru")]
    weak = tmp_path / "weak"
    run_cli("finetune", *data, *SMALL_MODEL, "--steps", 30, "--out", weak)
    flags = ["--against", weak, "--limit", 37, "--metric", "perplexity", "--out", tmp_path / "out"]
    table = run_cli("evaluate", trained_run, *data, *flags)
    assert all(word in table for word in ("95% interval", "difference", "mean of 2", "tok:13a"))
    found = json.loads((tmp_path / "out" / "scores.json").read_text())["translate_en_ru"]["metrics"]
    assert found["chrf"]["value"] > found["chrf"]["other"] and found["chrf"]["p_value"] < 0.01
    model, pairs = t2t.load(trained_run), number_pairs("ru")[:37]
    nats = -sum(
        model.score([f"translate English to Russian: {a}" for a, _ in pairs], [b for _, b in pairs])
    )
    tokens = sum(len(model.vocabulary.encode(b)) + 1 for _, b in pairs)
    assert found["perplexity"]["value"] == pytest.approx(np.exp(nats / tokens), rel=1e-4)


def test_a_corpus_is_scored_by_what_the_model_restores(tmp_path, command):
    run_cli(*command, "--validate-every", 6, "--out", run := tmp_path / "run")
    early, late = (
        json.loads(run_cli("evaluate", f"{run}@{step}", "--corpus", tmp_path / "corpus", "--json"))[
            "ru"
        ]
        for step in (20, 30)
    )
    assert 0 < late["bits_per_byte"] < early["bits_per_byte"] and late["examples"] > 100


def test_partial_scoring_prefers_the_context_that_predicts_the_rest(trained_run):
    english = "translate English to German: {}"
    options = [(english.format(text), "eins zwei.") for text in ("one two.", "six nine.")]
    cases = [Case("", [options[0][0]], options=own) for own in (options, options[::-1])]
    done = evaluate_cases(t2t.load(trained_run), text_task("a", [], metrics=["accuracy"]), cases)
    assert done.values() == {"accuracy": 100}


_USERS_MODULE = """
from t2t.tasks import add_metric, add_task

add_metric("length_gap", lambda outs, refs: [abs(len(a) - len(b)) for a, b in zip(outs, refs)])
add_task("mine", {"train": lambda: [(str(n), "one") for n in range(99)]}, metrics=["length_gap"])
"""
_SCRIPT = """
import os, sys, t2t.cli
for line in sys.argv[1:]:
    assert t2t.cli.main(line.split()) == 0
"""


def test_a_users_task_and_metric_work_through_gin_and_from_another_folder(tmp_path, trained_run):
    write_lines(tmp_path / "own" / "mine.py", [_USERS_MODULE])
    lines = [f"{HEADER}import mine", "JOB = @t2t.Finetune", "t2t.Data.tasks = ['mine']"]
    write_lines(tmp_path / "own" / "job.gin", lines)
    write_lines(tmp_path / "a", ["abc"])
    write_lines(tmp_path / "b", ["a"])
    commands = [
        f"run own/job.gin --init {trained_run} --steps 2 --best-by length_gap --out run",
        "score a b --import own/mine.py --metric length_gap --json",
    ]
    assert run_python(_SCRIPT, *commands, cwd=tmp_path).endswith('{"length_gap": 2.0}\n')
    assert str(tmp_path / "own" / "mine.py") in (tmp_path / "run" / "config.gin").read_text()
