import json
import os
import shutil
import socket

import numpy as np
import pytest

import t2t
from support import ROOT, SMALL_MODEL, number_pairs, pairs_flag, run_cli, run_python
from t2t import sharding
from t2t.loading import read_model
from training_support import assert_same_weights, last_step, losses, start, wait_until


def test_a_mesh_setting():
    assert sharding.axis_sizes("fsdp=2, tensor=2", 8) == {"data": 2, "fsdp": 2, "tensor": 2}
    assert sharding.axis_sizes("fsdp,tensor=2", 8) == {"data": 1, "fsdp": 4, "tensor": 2}
    for setting in ("fsdp=3", "model=2", "data=2,fsdp=2", "tensor=16", "fsdp=0"):
        with pytest.raises(t2t.UserError, match="mesh"):
            sharding.axis_sizes(setting, 8)


def test_weights_are_split_only_as_far_as_they_must_be(monkeypatch):
    monkeypatch.setattr(sharding, "device_memory", lambda: 80)
    monkeypatch.setattr("jax.device_count", lambda: 8)
    chosen = [sharding.choose_mesh(size, training=True) for size in (10, 11, 30, 999)]
    assert chosen == ["fsdp=1", "fsdp=2", "fsdp=4", "fsdp=8"]
    assert sharding.choose_mesh(50, training=False) == "tensor=2"


_ON_EIGHT = """
import json, sys, jax, t2t, t2t.cli
from t2t.training.trainer import Trainer

runs, model, texts = json.loads(sys.argv[1])
held, real = [], Trainer.require_room
def note(self, dropout):
    held.append(self.compiled(dropout).memory_analysis().alias_size_in_bytes)
Trainer.require_room = note
assert jax.device_count() == 8 and not any(map(t2t.cli.main, runs))
model = t2t.load(model, mesh="data=2,fsdp=2,tensor=2")
translations = model.translate(texts, source="en", target="de", beams=2)
print(json.dumps([held, translations, model.score(texts, texts)]))
"""


def test_every_mesh_trains_and_decodes_as_one_device_does(tmp_path, command, trained_run):
    command += ["--steps", 4, "--log-every", 1, "--checkpoint-every", 2, "--validate-every", 4]
    command += ["--set", "ModelConfig.decoder_layers=2", "--set", "ModelConfig.heads=8"]
    run_cli(*command, "--out", tmp_path / "one")
    shutil.rmtree(shutil.copytree(tmp_path / "one", tmp_path / "resumed") / "checkpoints" / "4")
    saving = [part for own in ("remat", "scan_layers") for part in ("--set", f"Devices.{own}=True")]
    saving += ["--set", "Devices.attention='pallas'"]
    meshes = {
        "data": ["data"],
        "resumed": ["fsdp"],
        "tensor": ["tensor"],
        "all": ["data=2,fsdp=2,tensor=2", *saving],
    }
    runs = [
        list(map(str, [*command, "--out", tmp_path / k, "--mesh", *v])) for k, v in meshes.items()
    ]
    texts = [text for text, _ in number_pairs("de")[:30]]
    given = json.dumps([runs, str(trained_run), texts])
    printed = run_python(_ON_EIGHT, given, env=os.environ | {"JAX_NUM_CPU_DEVICES": "8"})
    held, translations, scores = json.loads(printed.splitlines()[-1])

    for name in meshes:
        np.testing.assert_allclose(losses(tmp_path / name), losses(tmp_path / "one"), rtol=1e-5)
    assert np.divide(held[0], held) == pytest.approx([1, 8, 8, 4], rel=0.15)
    weights = [read_model(tmp_path / name).params["embedding"] for name in ("one", "all")]
    assert np.median(abs(weights[0] - weights[1])) < 1e-5
    model = t2t.load(trained_run)
    assert translations == model.translate(texts, source="en", target="de", beams=2)
    np.testing.assert_allclose(scores, model.score(texts, texts), rtol=1e-4)


def test_mt5_xxl_lowers_for_64_tpus():
    """benchmarks/large_model.py also compiles it, which takes minutes."""
    script = (ROOT / "benchmarks" / "large_model.py").read_text(encoding="utf-8")
    printed = json.loads(run_python(script, "--lower-only"))
    assert printed["platforms"] == ["tpu"] and printed["devices"] == 64
    assert printed["parameters"] == pytest.approx(12.9e9, rel=0.01)
    assert printed["state_gb"] < 1


def _launch(arguments, cache):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*probe.getsockname())
    flags = ["--coordinator", address, "--hosts", 2, "--host"]
    compiled = {"JAX_COMPILATION_CACHE_DIR": str(cache / "compiled")}
    return [
        start(*arguments, *flags, n, T2T_CACHE=str(cache / str(n)), **compiled) for n in range(2)
    ]


def _finish(processes):
    try:
        outputs = [process.communicate(timeout=200) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], outputs


def test_two_hosts_train_lose_one_restart_and_finish(tmp_path, command, number_files, messages):
    command += ["--steps", 30, "--mesh", "fsdp", "--json", "--out", run := tmp_path / "run"]
    first, second = _launch(command, tmp_path)
    wait_until(lambda: last_step(run) > 12, first, second)
    second.kill()
    [status, _], [(_, errors), _] = _finish([first, second])
    assert status == 1 and "The hosts lost touch" in errors and "Traceback" not in errors

    statuses, [(printed, errors), (silence, _)] = _finish(_launch(command, tmp_path))
    assert statuses == [0, 0] and "Resuming" in errors, errors
    result = json.loads(printed)
    assert result["steps"] == 30 and not silence
    assert [step for step, _ in losses(run)] == list(range(5, 31, 5))
    for task in result["tasks"].values():
        assert task["last_loss"] < task["first_loss"]
        assert task["drawn"] == pytest.approx(task["share"], abs=0.04)

    if os.environ.get("T2T_KILLS"):  # The long version.
        _finish(_launch([*command[:-1], tmp_path / "whole"], tmp_path))
        assert_same_weights(tmp_path / "whole", run)
        scoring = ["evaluate", run, *pairs_flag(number_files, "de"), "--limit", 50, "--json"]
        statuses, [(printed, errors), _] = _finish(_launch(scoring, tmp_path))
        assert statuses == [0, 0] and json.loads(printed) == json.loads(run_cli(*scoring)), errors

    run_cli(*command, "--steps", 35)
    assert any("read in 2 parts and is now read in 1" in message for message in messages)


def test_other_architectures_train_on_a_mesh_as_on_one_device(tmp_path, number_files):
    corpus = shutil.copy(number_files / "text.en", tmp_path / "en.txt")
    common = ["pretrain", "--corpus", corpus, *SMALL_MODEL, "--steps", 2, "--log-every", 1]
    common += ["--objective", "bert", "--set", "Training.batch_tokens=1024"]
    shapes = {"prefix_lm": "experts=2", "encoder_only": "embedding_size=8"}
    runs = {
        name: [*common, f"--set=ModelConfig.architecture={name!r}", f"--set=ModelConfig.{more}"]
        for name, more in shapes.items()
    }
    for name, run in runs.items():
        run_cli(*run, "--out", tmp_path / name)
    mesh = ["--mesh", "data=2,fsdp=2,tensor=2", "--out"]
    on_eight = [list(map(str, [*run, *mesh, tmp_path / f"{name}-8"])) for name, run in runs.items()]
    code = "import json, sys, t2t.cli; assert not any(map(t2t.cli.main, json.loads(sys.argv[1])))"
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count=8"
    run_python(code, json.dumps(on_eight), env=os.environ | {"XLA_FLAGS": flags})
    for name in runs:
        np.testing.assert_allclose(losses(tmp_path / name), losses(tmp_path / f"{name}-8"), 1e-4)
