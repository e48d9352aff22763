import errno
import os
import random
import shutil
import signal
import time

import jax
import numpy as np
import pytest

import t2t
from support import cli_error, run_cli, write_lines
from t2t import locking, sharding, storage
from t2t.loading import read_model
from t2t.run_folder import RunFolder
from t2t.training import arrays
from t2t.training.checkpoints import Checkpoints
from t2t.training.trainer import Trainer
from training_support import assert_same_weights, kill_at, losses, mixed_command


@pytest.fixture(scope="module")
def whole(tmp_path_factory, number_files):
    """An unbroken run of the `command` fixture."""
    folder = tmp_path_factory.mktemp("whole")
    run_cli(*mixed_command(folder, number_files), "--out", folder / "run")
    return folder / "run"


def _at_step(monkeypatch, wanted, action):
    """`action` may change the state that goes into those steps."""
    real = Trainer.step

    def step(self, state, batch, number, *rest):
        return real(self, (number in wanted and action(state)) or state, batch, number, *rest)

    monkeypatch.setattr(Trainer, "step", step)


def test_kills_change_no_bit(tmp_path, command):
    """T2T_KILLS=20 is the long version."""
    kills, rng = int(os.environ.get("T2T_KILLS", 3)), random.Random(0)
    command += ["--steps", 40 * kills, "--checkpoint-every", 3, "--log-every", 2]
    run_cli(*command, "--out", tmp_path / "whole")
    cache = tmp_path / "cache"
    for number in range(kills):
        moment = ("cache", "save", "step")[number % 3]
        if moment == "cache":
            shutil.rmtree(cache / "tokens", ignore_errors=True)
        kill_at(moment, command, tmp_path / "run", cache, rng)
    run_cli(*command, "--out", tmp_path / "run")
    assert_same_weights(tmp_path / "whole", tmp_path / "run")
    assert losses(tmp_path / "whole") == losses(tmp_path / "run")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_ends_the_run(number, tmp_path, command, whole, monkeypatch):
    with monkeypatch.context() as patch:
        _at_step(patch, [13], lambda _: signal.raise_signal(number))
        message = cli_error(*command, "--out", tmp_path / "run", status=128 + number)
    assert "Saved at step 13" in message and read_model(tmp_path / "run").step == 13
    run_cli(*command, "--out", tmp_path / "run")
    assert_same_weights(whole, tmp_path / "run")
    assert losses(whole) == losses(tmp_path / "run")


def test_time_brings_checkpoints_too(tmp_path, command):
    flags = ["--steps", 3, "--validate-every", 9, "--set", "Training.checkpoint_minutes=1e-9"]
    run_cli(*command, *flags, "--out", tmp_path / "run")
    assert Checkpoints(tmp_path / "run" / "checkpoints").steps() == [1, 2, 3]


def test_a_bad_batch_changes_nothing_and_a_row_of_them_ends_the_run(
    tmp_path, command, monkeypatch, messages
):
    real, seen, bad = Trainer.step, [], [7]

    def step(self, state, batch, number, *rest):
        if number not in bad:
            return real(self, state, batch, number, *rest)
        before = jax.tree.map(np.array, state)
        # JAX fills a look-up out of range with NaN.
        state, result = real(
            self, state, batch._replace(targets=batch.targets + 10**6), number, *rest
        )
        jax.tree.map(np.testing.assert_array_equal, before, state)
        seen.append(float(result.nll))
        return state, result

    monkeypatch.setattr(Trainer, "step", step)
    run_cli(*command, "--out", tmp_path / "one")
    assert np.isnan(seen).tolist() == [True] and np.isfinite(losses(tmp_path / "one")).all()
    assert any("Step 7 was skipped" in message for message in messages)
    bad = range(12, 30)
    assert "not finite at step 12 and the 4 after" in cli_error(
        *command, "--out", tmp_path / "many"
    )


def test_weights_that_overflow_reach_no_checkpoint(tmp_path, command):
    flags = ["--set", "Optimizer.learning_rate=3e38", "--checkpoint-every", 1]
    assert "not finite at step" in cli_error(*command, *flags, "--out", tmp_path / "run")
    assert Checkpoints(tmp_path / "run" / "checkpoints").steps() == []


def _flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("0.arrays", _flip),
        ("0.arrays", os.remove),
        ("0.json", _flip),
        ("0.json", lambda path: os.truncate(path, 0)),
    ],
)
def test_a_damaged_checkpoint_falls_back_loudly(name, damage, tmp_path, command, whole, messages):
    run = shutil.copytree(whole, tmp_path / "run")
    damage(run / "checkpoints" / "30" / name)
    run_cli(*command, "--out", run)
    assert any("30 is DAMAGED" in message for message in messages)
    assert (run / "checkpoints" / "30.damaged").is_dir()
    assert_same_weights(whole, run)


def test_with_no_sound_checkpoint_nothing_is_overwritten(tmp_path, command, whole):
    run = shutil.copytree(whole, tmp_path / "run")
    for path in run.glob("checkpoints/*/0.arrays"):
        os.truncate(path, 100)
    before = sorted(run.rglob("*"))
    assert "no sound checkpoint" in cli_error(*command, "--out", run)
    assert sorted(run.rglob("*")) == before


def test_a_full_disk_loses_nothing_that_was_saved(tmp_path, command, whole, monkeypatch):
    real = arrays.write_parts

    def fills_up(path, parts):
        def some():
            yield parts[0]
            raise OSError(errno.ENOSPC, "No space left on device")

        return real(path, some() if int(path.parent.name) > 10 else parts)

    command += ["--set", "Training.keep_checkpoints=1", "--out", tmp_path / "run"]
    with monkeypatch.context() as patch:
        patch.setattr(arrays, "write_parts", fills_up)
        assert "No space left" in cli_error(*command)
    assert read_model(tmp_path / "run").step == 10 and not list(tmp_path.rglob("*.partial"))
    run_cli(*command)
    assert_same_weights(whole, tmp_path / "run")


def test_a_second_process_is_refused(tmp_path, command):
    with locking.exclusive(tmp_path / "run"):
        assert "Another process is writing" in cli_error(*command, "--out", tmp_path / "run")


def test_on_a_store_a_live_lease_refuses_and_a_dead_one_does_not(bucket, monkeypatch):
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.3)
    folder = storage.as_path(f"{bucket}/run")
    with locking.exclusive(folder), pytest.raises(t2t.UserError, match="Another process"):
        locking.exclusive(folder).__enter__()
    (folder / locking.LOCK).write_bytes(b"a process that died")
    with locking.exclusive(folder):
        assert b"died" not in (folder / locking.LOCK).read_bytes()
    assert not storage.exists_now(folder / locking.LOCK)


def test_a_run_on_a_store_resumes_on_a_machine_with_no_cache(
    tmp_path, command, whole, bucket, monkeypatch
):
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 1.0)
    command += ["--out", f"{bucket}/run"]
    with monkeypatch.context() as patch:
        _at_step(patch, [13], lambda _: signal.raise_signal(signal.SIGTERM))
        cli_error(*command, status=143)
    monkeypatch.setenv("T2T_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.setattr("t2t.data.cache.tokenise", None)
    run_cli(*command)
    assert_same_weights(whole, f"{bucket}/run")
    assert losses(whole) == losses(f"{bucket}/run")
    assert storage.children(RunFolder(f"{bucket}/run").tensorboard)


def test_training_longer_goes_on_from_before_the_decay(tmp_path, command, messages):
    settings = ["shape='stable_decay'", "warmup_steps=2"]
    command += [part for own in settings for part in ("--set", f"Schedule.{own}")]
    command += ["--checkpoint-every", 2, "--set", "Mixing.max_epochs=1e999"]
    run_cli(*command, "--steps", 45, "--out", tmp_path / "long")
    run_cli(*command, "--out", tmp_path / "run")
    run_cli(*command, "--steps", 45, "--out", tmp_path / "run")
    assert any("at step 22 of 45, from before its decay" in message for message in messages)
    assert_same_weights(tmp_path / "long", tmp_path / "run")
    assert read_model(f"{tmp_path}/run@30.decayed").step == 30


def test_a_changed_source_never_meets_a_stale_cache(tmp_path, vocabulary, monkeypatch):
    from t2t.data.prepare import prepare

    monkeypatch.setenv("T2T_CACHE", str(tmp_path / "cache"))

    def first_target():
        tasks = t2t.Data(examples=[f"x={path}"]).all_tasks()
        return vocabulary.decode(prepare(tasks, vocabulary, 32, (9, 9))[0].train.get(0, 0).targets)

    path = write_lines(tmp_path / "a.tsv", ["a b\tone two"])
    before = path.stat()
    assert first_target() == "one two"
    time.sleep(0.02)
    write_lines(path, ["a b\tsix ten"])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # The same size and date.
    assert first_target() == "six ten"
    for tokens in tmp_path.glob("cache/tokens/*/1.tokens"):
        os.truncate(tokens, 0)
    assert first_target() == "six ten"


def test_running_out_of_memory_gives_advice(tmp_path, command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sharding, "device_memory", lambda: 1000)
        message = cli_error(*command, "--set", "Devices.remat=False", "--out", tmp_path / "run")
    assert "Out of memory (a step needs" in message and "Training.accumulation" in message
    _at_step(monkeypatch, [2], lambda _: jax.numpy.ones(2**45).block_until_ready())
    assert "Training.accumulation" in cli_error(*command, "--out", tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["run/plan.json", "run/checkpoints/30/0.json", "corpus/report.json"]
)
def test_a_newer_format_is_refused(name, tmp_path, command, whole):
    shutil.copytree(whole, tmp_path / "run")
    (tmp_path / name).write_text('{"format_version": 99}')
    assert "Upgrade t2t" in cli_error(*command, "--out", tmp_path / "run")
