import json
import shutil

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
    write_lines,
)
from t2t.loading import read_model
from t2t.run_folder import RunFolder
from t2t.training.loop import Loop
from training_support import assert_same_weights, losses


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
    assert any("at step 12 of 30" in message for message in messages)
    run_cli("run", tmp_path / "whole" / "config.gin", "--out", tmp_path / "replayed")
    for other in ("broken", "replayed"):
        assert_same_weights(tmp_path / "whole", tmp_path / other)
        assert losses(tmp_path / "whole") == losses(tmp_path / other)
    assert [step for step, _ in losses(tmp_path / "whole")] == [5, 10, 15, 20, 25, 30]


def test_only_the_same_run_is_resumed(tmp_path, command, trained_run, messages):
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
    assert "it was zh.txt with 55 records, and is now zh.txt with 11" in cli_error(*command)
    assert "another vocabulary" in cli_error(*command, "--vocab", trained_run / "vocabulary.model")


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


def test_a_byte_model_trains_in_bfloat16(tmp_path, command):
    flags = ["--set", "VocabularySettings.bytes=True", "--set", "ModelConfig.dtype='bfloat16'"]
    result = json.loads(run_cli(*command, *flags, "--out", tmp_path / "run", "--json"))
    assert all(task["last_loss"] < task["first_loss"] - 1 for task in result["tasks"].values())
    assert t2t.load(tmp_path / "run").vocabulary.encode("a") == [100]


def test_the_best_checkpoint_is_kept_and_patience_ends_the_run(
    tmp_path, number_files, trained_run, messages
):
    """Taught to copy, the model gets worse and worse at the German that it is validated on."""
    english, german = (
        write_lines(tmp_path / tag, own[:40])
        for tag, own in zip("ab", zip(*number_pairs("de"), strict=True), strict=True)
    )
    text = number_files / "text.en"
    data = ["--pairs", f"en:de={text},{text}", "--valid", f"en:de={english},{german}"]
    flags = ["--best-by", "chrf", "--patience", 4, "--validate-every", 3, "--steps", 300]
    flags += ["--set", "Schedule.warmup_steps=0"]
    run = tmp_path / "run"
    command = ["finetune", *data, *flags, "--init", trained_run, "--out", run]
    result = json.loads(run_cli(*command, "--json"))
    log = RunFolder(run).read_log()
    scores = {
        x["step"]: x["scores"]["translate_en_de"]["chrf"]
        for x in log
        if "scores" in x and x["step"]
    }
    best = max(scores, key=scores.get)
    assert result["steps"] == best + 12 < 300 and scores[best] > scores[best + 12]
    assert t2t.load(run).step == best and t2t.load(f"{run}@newest").step == best + 12
    run_cli(*command)
    assert "raise --patience" in messages[-1]
    assert "Choose from" in cli_error(*command[:-1], tmp_path / "other", "--best-by", "blue")


def test_checkpoints_are_averaged(trained_run):
    parts = [read_model(f"{trained_run}@{step}").params["embedding"] for step in (240, 320, 400)]
    for name, expected in (("average", parts), ("240,400", parts[::2])):
        found = read_model(f"{trained_run}@{name}").params["embedding"]
        np.testing.assert_allclose(found, np.mean(expected, axis=0), atol=1e-5)
    assert "Choose from: best" in cli_error("generate", f"{trained_run}@7")


def test_tensorboard_gets_the_same_figures(trained_run):
    from tensorflow.python.summary.summary_iterator import summary_iterator

    [path] = (trained_run / "tensorboard").iterdir()
    events = [(e.step, v) for e in summary_iterator(str(path)) for v in e.summary.value]
    found = [(step, value.simple_value) for step, value in events if value.tag == "train/loss"]
    np.testing.assert_allclose(found, losses(trained_run), rtol=1e-6)
    assert "validation_loss/translate_en_ru" in {value.tag for _, value in events}
