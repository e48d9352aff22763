import itertools
import json
import select
import subprocess
import sys

import numpy as np
import pytest

import t2t
from support import (
    MANY_SCRIPTS,
    cli_error,
    number_pairs,
    pairs_flag,
    random_params,
    run_cli,
    toy_config,
)
from t2t.stored_model import ModelInfo, StoredModel

TO_GERMAN = {"source": "en", "target": "de"}


@pytest.fixture(scope="module")
def model(trained_run):
    return t2t.load(trained_run)


@pytest.fixture(scope="module")
def babbler(vocabulary):
    """Random weights that favour padding rows, then sentinels, and never end."""
    config = toy_config(vocab_size=vocabulary.size + 30, tied_output=False)
    params = random_params(config)
    params["output"][vocabulary.size :] *= 100
    params["output"][vocabulary.size - 100 : vocabulary.size] *= 3
    params["output"][1] = 0
    return t2t.Model(
        StoredModel(ModelInfo(config=config, vocabulary=vocabulary, directions=None), params)
    )


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("language", ["de", "ru"])
def test_the_prefix_chooses_the_language(trained_run, number_files, language, beams):
    flags = [*pairs_flag(number_files, language), "--beams", beams, "--limit", 50, "--json"]
    [(name, scores)] = json.loads(run_cli("evaluate", trained_run, *flags)).items()
    assert (name, scores["examples"]) == (f"translate_en_{language}", 50)
    assert scores["bleu"] > 90 and scores["chrf"] > 90


def test_a_line_out_for_each_line_in(trained_run):
    typed = "\ufeffone two.\r\n\n   \nsix four nine.\nthree five."
    out = run_cli("translate", trained_run, "--from", "EN", "--to", "German", stdin=typed)
    assert out == "eins zwei.\n\n\nsechs vier neun.\ndrei fünf.\n"
    assert "line 2: byte 0xff" in cli_error("generate", trained_run, stdin=b"one\n\xff\n")


def test_a_line_is_answered_while_input_is_still_open(trained_run):
    command = [sys.executable, "-m", "t2t", "translate", trained_run, "--from", "en", "--to", "de"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        child.stdin.write(b"one two.\n")
        assert select.select([child.stdout], [], [], 120)[0]
        assert child.stdout.readline() == b"eins zwei.\n"


def test_a_stream_is_answered_in_order_across_chunks(model, monkeypatch):
    monkeypatch.setattr("t2t.inference.CHUNK", 3)
    sources, targets = zip(*number_pairs("de")[:7], strict=True)
    results = model.stream_translations(itertools.cycle(sources), **TO_GERMAN)
    assert tuple(outputs[0].text for outputs in itertools.islice(results, 7)) == targets


def test_no_sentence_of_a_paragraph_is_dropped(model):
    sources, targets = zip(*number_pairs("de")[:4], strict=True)
    assert model.translate(["{} {}\n{} {}".format(*sources)], **TO_GERMAN) == [
        "{} {}\n{} {}".format(*targets)
    ]


def test_a_generated_line_break_stays_only_in_json(trained_run, monkeypatch):
    monkeypatch.setattr("t2t.vocabulary.Vocabulary.decode", lambda self, ids: "a\nb\u2028c")
    assert run_cli("generate", trained_run, stdin="one\n") == "a b c\n"
    [output] = json.loads(run_cli("generate", trained_run, "--json", stdin="one\n"))["outputs"]
    assert output["text"] == "a\nb\u2028c"


def test_an_untrained_direction_needs_zero_shot(trained_run):
    command = ["translate", trained_run, "--from", "de", "--to", "en"]
    assert "It knows en:de, en:ru" in cli_error(*command)
    assert run_cli(*command, "--zero-shot", stdin="eins zwei.\n").count("\n") == 1


def test_beam_scores_are_those_of_scoring(model):
    text = "translate English to German: one two."
    [outputs] = model.stream([text], beams=4, n_best=3, length_penalty=0)
    texts, scores = zip(*outputs, strict=True)
    assert len(set(texts)) == 3 and list(scores) == sorted(scores, reverse=True)
    assert model.score([text], texts[:1]) == pytest.approx(scores[:1], abs=1e-4)
    assert (
        model.choose([text, text], [["drei", "eins zwei."], ["eins zwei.", "x"]])
        == ["eins zwei."] * 2
    )


@pytest.mark.parametrize("options", [{}, {"beams": 3}, {"sample": True, "top_p": 0.9, "seed": 5}])
def test_batching_changes_nothing(babbler, options):
    together = babbler.generate(MANY_SCRIPTS, max_length=8, **options)
    assert together == babbler.generate(MANY_SCRIPTS, max_length=8, batch_size=1, **options)
    assert len(set(together)) > 1


def test_samples_differ_by_seed_line_and_copy(babbler):
    options = {"sample": True, "temperature": 3.0, "max_length": 8, "n_best": 2}
    drawn = [
        o.text
        for seed in (0, 1)
        for own in babbler.stream(["a", "a"], seed=seed, **options)
        for o in own
    ]
    assert len(set(drawn)) == 8


def test_sentinels_only_fill_blanks_and_padding_rows_never_appear(babbler):
    plain, blanked = babbler.generate(["one two", "one <extra_id_0>"], max_length=8)
    assert "<extra_id_" not in plain and "<extra_id_" in blanked and "<extra_id_-" not in blanked
    assert "<extra_id_" not in babbler.translate(["one <extra_id_0>"], max_length=8, **TO_GERMAN)[0]


def test_the_limit_follows_the_input_and_losses_are_counted(babbler, messages):
    inputs = [[5, 1], [5] * 30 + [1]]
    found = babbler.runner.decode(inputs, t2t.Decoding(), [(0,), (1,)])
    assert [len(own[0].tokens) for own in found] == [3 * 2 + 64, 3 * 31 + 64]
    babbler.generate(["one", "one " * 50], max_length=8, max_input_length=20)
    assert [message.split()[:2] for message in messages] == [["1", "inputs"], ["2", "outputs"]]


def test_bfloat16_translates_and_float16_is_refused(trained_run):
    assert t2t.load(trained_run, dtype="bfloat16").translate(["one two."], **TO_GERMAN) == [
        "eins zwei."
    ]
    assert "65,504" in cli_error("generate", trained_run, "--dtype", "float16")


def test_misuse_is_named(model, tmp_path, babbler):
    with pytest.raises(t2t.UserError, match="list of texts"):
        model.generate("one")
    with pytest.raises(t2t.UserError, match="--sample"):
        model.generate(["one"], top_k=5)
    assert "no such model folder" in cli_error("generate", tmp_path / "nowhere")
    assert "is not a model" in cli_error("generate", tmp_path)
    broken = random_params(babbler.info.config)
    broken["embedding"] *= np.nan
    for beams in (1, 2):
        with pytest.raises(t2t.UserError, match="not finite"):
            t2t.Model(StoredModel(babbler.info, broken)).generate(["one"], beams=beams)
