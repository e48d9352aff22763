import io
import json
import random

import pytest
import sentencepiece

import t2t
from support import (
    MANY_SCRIPTS,
    SMALL_MODEL,
    cli_error,
    number_pairs,
    pairs_flag,
    run_cli,
    write_lines,
)
from t2t.run_folder import RunFolder


def _inspect(*flags):
    return json.loads(run_cli("inspect", *flags, "--no-measure", "--json"))


def _table(path, pairs):
    return f"en:de={write_lines(path, map(chr(9).join, pairs))}"


def test_shares_and_epochs_are_what_training_draws(tmp_path, command):
    command += ["--steps", 100, "--out", tmp_path / "run"]
    found = json.loads(run_cli("inspect", *command[1:], "--json"))
    assert (
        not (tmp_path / "run").exists()
        and found["job"]["step_bytes"] < found["job"]["memory_bytes"]
    )
    assert found["job"]["seconds"] > 0 and found["job"]["input_fill"] > 0.8
    assert found["tasks"]["translate_en_de"]["examples"] == len(number_pairs("de"))
    run_cli(*command)
    drawn = RunFolder(tmp_path / "run").read_log()[-1]["examples_drawn"]
    for name, task in found["tasks"].items():
        assert drawn[name] / sum(drawn.values()) == pytest.approx(task["share"], abs=0.005)
        assert drawn[name] / (task["examples"] - task["held_out"]) == pytest.approx(
            task["epochs"], rel=0.05
        )
    assert "|<extra_id_0>|" in run_cli("inspect", *command[1:], "--no-measure")


def test_flaws_in_the_data_are_counted(tmp_path, trained_run):
    english, german = MANY_SCRIPTS[:2]
    pairs = [(f"{english} {n}", f"{german} {n}") for n in range(80)]
    flawed = [
        *pairs,
        *pairs[:7],
        *(own[::-1] for own in pairs[:10]),
        ("one " * 300, ""),
        ("six", "six"),
        ("a", "b"),
    ]
    flags = [
        "--pairs",
        _table(tmp_path / "a.tsv", flawed),
        "--valid",
        _table(tmp_path / "v.tsv", [pairs[0], ("x y", "z")]),
    ]
    found = _inspect(*flags, "--init", trained_run, "--set", "Training.max_length=200")
    task = found["tasks"]["translate_en_de"]
    expected = {
        "examples": 100,
        "duplicates": 7,
        "empty_targets": 1,
        "copied": 1,
        "cut": 1,
        "validation_in_training": 1,
        "share_swapped": 0.1,
    }
    assert {key: task[key] for key in expected} == expected
    assert task["input"]["lengths"]["max"] > 300 > task["input"]["lengths"]["p90"]
    assert task["target"]["unknown_rate"] == task["target"]["share_altered"] == 0
    assert all(
        word in " ".join(found["warnings"])
        for word in ("SWAPPED", "1 examples are cut", "flatters")
    )


@pytest.mark.parametrize("lost", [None, 450])
def test_a_lost_line_is_located(lost, tmp_path, trained_run):
    rng = random.Random(0)
    lengths = [rng.randint(2, 25) for _ in range(1000)]
    sources, targets = (
        ["one " * n for n in lengths],
        ["eins " * (n + rng.randint(0, 3)) for n in lengths],
    )
    if lost:
        targets = [*targets[:lost], *targets[lost + 1 :], "eins"]
    found = _inspect(
        "--pairs",
        _table(tmp_path / "a.tsv", zip(sources, targets, strict=True)),
        "--init",
        trained_run,
    )
    misaligned = found["tasks"]["translate_en_de"]["misaligned"]
    assert misaligned is None if lost is None else abs(misaligned["from_pair"] - lost) < 200
    assert lost is None or misaligned["shift"] == -1


def test_a_vocabulary_that_cannot_write_the_targets_stops_and_can_be_extended(
    tmp_path, number_files
):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(
            f"translate English to German Russian: {a} {b}" for a, b in number_pairs("de")
        ),
        model_writer=model,
        vocab_size=60,
        hard_vocab_limit=False,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    (tmp_path / "latin.model").write_bytes(model.getvalue())
    first = ["--vocab", tmp_path / "latin.model", *SMALL_MODEL, "--steps", 200]
    run_cli("finetune", *pairs_flag(number_files, "de"), *first, "--out", tmp_path / "de")

    both = [*pairs_flag(number_files, "de"), *pairs_flag(number_files, "ru")]
    command = [
        "finetune",
        *both,
        "--init",
        tmp_path / "de",
        "--steps",
        400,
        "--out",
        tmp_path / "ru",
    ]
    message = cli_error(*command)
    assert (
        "cannot write 100% of the texts of translate_en_ru" in message
        and "--extend-vocab" in message
    )
    run_cli(*command, "--extend-vocab")
    run_cli(*command, "--extend-vocab")
    old, new = t2t.load(tmp_path / "de"), t2t.load(tmp_path / "ru")
    assert new.vocabulary.encode("eins zwei drei.") == old.vocabulary.encode("eins zwei drei.")
    sources, targets = zip(*number_pairs("ru")[:20], strict=True)
    found = new.translate(sources, source="en", target="ru")
    assert sum(a == b for a, b in zip(found, targets, strict=True)) >= 15
