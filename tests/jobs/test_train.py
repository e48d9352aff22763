import json
import os
import shutil

import jax
import numpy as np
import pytest

import t2t
from support import (
    MANY_SCRIPTS,
    SMALL_MODEL,
    cli_error,
    number_pairs,
    pairs_flag,
    run_cli,
    run_python,
    write_lines,
)
from t2t.loading import read_model
from t2t.run_folder import RunFolder
from t2t.training.loop import Loop


@pytest.fixture
def command(tmp_path, number_files):
    """Span corruption in two languages mixed with translation, with packing and dropout."""
    write_lines(tmp_path / "corpus" / "zh.txt", MANY_SCRIPTS * 5)
    write_lines(tmp_path / "corpus" / "ru.txt", [text for _, text in number_pairs("ru")])
    data = ["--corpus", tmp_path / "corpus", *pairs_flag(number_files, "de")]
    settings = ["--set", "Training.dropout=0.1", "--set", "Training.input_length=32"]
    return [
        "pretrain",
        *data,
        *SMALL_MODEL,
        *settings,
        "--steps",
        30,
        "--log-every",
        5,
        "--checkpoint-every",
        10,
    ]


def _assert_same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, read_model(first).params, read_model(second).params)


def _losses(run):
    return [(line["step"], line["loss"]) for line in RunFolder(run).read_log() if "loss" in line]


def test_resumed_and_replayed_runs_equal_an_unbroken_one(tmp_path, command, monkeypatch, messages):
    result = json.loads(run_cli(*command, "--out", tmp_path / "whole", "--json"))
    assert set(result["tasks"]) == {"ru", "zh", "translate_en_de"}
    for task in result["tasks"].values():
        assert task["last_loss"] < task["first_loss"]
        assert task["drawn"] == pytest.approx(task["share"], abs=0.03)

    fetch, calls = Loop._fetch, iter(range(17))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Loop, "_fetch", lambda self: (next(calls), fetch(self))[1])
        run_cli(*command, "--out", tmp_path / "broken")
    run_cli(*command, "--out", tmp_path / "broken")
    assert any("at step 10 of 30" in message for message in messages)
    run_cli("run", tmp_path / "whole" / "config.gin", "--out", tmp_path / "replayed")
    for other in ("broken", "replayed"):
        _assert_same_weights(tmp_path / "whole", tmp_path / other)
        assert _losses(tmp_path / "whole") == _losses(tmp_path / other)
    assert [step for step, _ in _losses(tmp_path / "whole")] == [5, 10, 15, 20, 25, 30]


def test_only_the_same_run_is_resumed(tmp_path, command, messages):
    command += ["--out", tmp_path / "run"]
    run_cli(*command)
    run_cli(*command)
    run_cli("run", tmp_path / "run" / "config.gin")
    assert sum("already trained" in message for message in messages) == 2
    assert "Training.seed was 0 and is now 1" in cli_error(*command, "--seed", 1)
    assert "not a Finetune job" in cli_error("finetune", *command[1:])
    run_cli(*command, "--steps", 35)
    assert read_model(tmp_path / "run").step == 35
    write_lines(tmp_path / "corpus" / "zh.txt", MANY_SCRIPTS)
    assert "the data of zh has changed" in cli_error(*command)


def test_minutes_become_steps_once(tmp_path, number_files, messages):
    command = [
        "finetune",
        *pairs_flag(number_files, "de"),
        *SMALL_MODEL,
        "--minutes",
        0.2,
        "--out",
        tmp_path,
    ]
    steps = json.loads(run_cli(*command, "--json"))["steps"]
    assert f"t2t.Training.steps = {steps}\n" in (tmp_path / "config.gin").read_text()
    run_cli(*command)
    assert f"already trained for {steps:,} steps" in messages[-1]


def test_fine_tuning_keeps_the_weights_and_restarts_the_rest(tmp_path, trained_run, messages):
    table = write_lines(tmp_path / "t.tsv", [f"{ru}\t{en}" for en, ru in number_pairs("ru")])
    valid = write_lines(tmp_path / "v.tsv", ["один два.\tone two."])
    flags = [
        "--pairs",
        f"ru:en={table}",
        "--valid",
        f"ru:en={valid}",
        "--examples",
        f"copy={table}",
    ]
    run_cli("finetune", *flags, "--init", trained_run, "--steps", 2, "--out", tmp_path / "run")
    assert any("fresh optimizer and schedule" in message for message in messages)
    model = t2t.load(tmp_path / "run")
    assert model.step == 2 and list(model.info.directions) == ["en:de", "en:ru", "ru:en"]
    assert model.translate(["one two."], source="en", target="de") == ["eins zwei."]


def test_other_folders_are_left_alone(tmp_path, command, trained_run):
    assert "holds other files" in cli_error(*command, "--out", tmp_path)
    run = shutil.copytree(trained_run, tmp_path / "newer")
    (run / "model.json").write_text('{"format_version": 99}')
    assert "Upgrade t2t" in cli_error("generate", run)


def test_a_diverged_run_saves_nothing(tmp_path, command):
    flags = [
        "--set",
        "Optimizer.learning_rate=1e30",
        "--checkpoint-every",
        1,
        "--out",
        tmp_path / "run",
    ]
    assert "not finite at step" in cli_error(*command, *flags)
    for step in (tmp_path / "run" / "checkpoints").iterdir():
        assert int(step.name) <= 2
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(read_model(tmp_path / "run").params))


def test_four_devices_train_as_one_does(tmp_path, command):
    command += [
        "--steps",
        5,
        "--set",
        "Training.input_length=32",
        "--set",
        "Training.target_length=32",
    ]
    command += ["--set", "Training.batch_tokens=512"]
    run_cli(*command, "--out", tmp_path / "one")
    code = "import sys, jax, t2t.cli; assert jax.device_count() == 4; sys.exit(t2t.cli.main())"
    run_python(
        code, *command, "--out", tmp_path / "four", env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    )
    np.testing.assert_allclose(_losses(tmp_path / "one"), _losses(tmp_path / "four"), rtol=1e-4)
    assert read_model(tmp_path / "four").step == 5


def test_a_byte_model_trains_in_bfloat16(tmp_path, command):
    flags = ["--set", "VocabularySettings.bytes=True", "--set", "ModelConfig.dtype='bfloat16'"]
    result = json.loads(run_cli(*command, *flags, "--out", tmp_path / "run", "--json"))
    assert all(task["last_loss"] < task["first_loss"] - 1 for task in result["tasks"].values())
    assert t2t.load(tmp_path / "run").vocabulary.encode("a") == [100]
