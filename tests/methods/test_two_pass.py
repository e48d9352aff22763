import collections
import dataclasses
import itertools
import json

import numpy as np
import pytest

import t2t
from support import (
    SMALL_MODEL,
    cli_error,
    number_pairs,
    random_params,
    run_cli,
    set_flags,
    toy_config,
    write_lines,
)
from t2t.methods.two_pass.model import TwoPassModel
from t2t.methods.two_pass.passes import RARE, word_vocabulary
from t2t.methods.two_pass.splits import first_sets, tagged_function_words
from t2t.stored_model import ModelInfo, StoredModel

WORDS = ["the", "河", RARE, "dog", "ran"]


def _toy(first):
    variant = t2t.TwoPass(out="", model=toy_config(encoder_layers=1, decoder_layers=1))._variant(
        WORDS, first
    )
    models = []
    for config in variant.configs.values():
        words = variant.passes.words[: config.vocab_size - 3]
        config = dataclasses.replace(config, vocab_size=16)  # With rows of padding.
        info = ModelInfo(config=config, vocabulary=word_vocabulary(words), directions={})
        models.append(t2t.Model(StoredModel(info, random_params(config))))
    return TwoPassModel(*[*models, None][:2], max_words=3)


@pytest.mark.parametrize("first", [{"the", "河"}, set(WORDS) - {RARE}])
def test_the_probabilities_of_all_sentences_sum_to_one_and_samples_follow_them(first):
    model = _toy(first)
    every = [own for length in range(4) for own in itertools.product(WORDS, repeat=length)]
    chances = dict(zip(map(" ".join, every), np.exp(model.score_words(every)), strict=True))
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)

    drawn = [own for [own] in model.stream([""] * 2000, sample=True)]
    counts = collections.Counter(own.text for own in drawn)
    assert all(np.exp(own.score) == pytest.approx(chances[own.text], rel=1e-3) for own in drawn)
    assert max(abs(counts[text] / 2000 - chance) for text, chance in chances.items()) < 0.035


def test_the_splits_are_the_papers():
    sets = first_sets({"the": 6, "dog": 5, ".": 4, "ran": 3, "of": 2}, {"the", "of"})
    assert sets == {
        "common_first": {"the", "dog"},
        "rare_first": {".", "ran", "of"},
        "function_first": {"the", ".", "of"},
        "content_first": {"dog", "ran"},
        "odd_first": {"dog", "ran"},
    }
    tags = {"Can": "AUX", "can": "NOUN", "will": "NOUN"}
    sentences = ["Can", "Can", "can", "will"]
    assert tagged_function_words(lambda t, _: [(0, len(t), tags[t])], sentences, "en") == {"can"}


def test_the_enhanced_baseline_has_as_many_parameters_as_two_passes():
    sentences = [[f"w{n}" for n in range(length)] for length in range(1, 900, 9)]
    variants = t2t.TwoPass(out="")._variants(sentences, {"w1"})
    sizes = [own.parameters for own in variants.values()]
    assert len(sizes) == 7 and sizes[6] == pytest.approx(np.mean(sizes[:5]), rel=0.01)


def test_the_job_scores_plots_resumes_and_leaves_a_model(tmp_path):
    lines = [f"The {text[:-1]} of it." for text, _ in number_pairs("de")]
    corpus, out = write_lines(tmp_path / "en.txt", lines), tmp_path / "out"
    settings = set_flags("TwoPass", variants=["function_first"], max_words=15)
    command = ["run", "runs/two_pass.gin", "--corpus", corpus, *SMALL_MODEL, *settings]
    command += ["--steps", 60, "--out", out]
    run_cli(*command)
    results = json.loads((out / "results.json").read_text())
    # Three words of ten and their number take about 7.5 nats, over eight tokens.
    assert 2.3 < results["perplexity"]["function_first"] < 3.2 and (out / "results.svg").exists()
    free, begun = run_cli("generate", out, stdin="\nThe two\n").splitlines()
    assert free.startswith("the ") and begun.startswith("the two ") and begun.endswith(" of it .")
    assert json.loads(run_cli(*command, "--json"))["perplexity"] == results["perplexity"]
    assert "several models" in cli_error("export", out, "--out", tmp_path / "no")
    write_lines(corpus, lines[1:])
    assert "data has changed" in cli_error(*command)
