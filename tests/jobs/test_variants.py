"""Architectures, ways to fine-tune and studies, through the command line."""

import json
import shutil
import xml.dom.minidom

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import t2t
from support import (
    ROOT,
    SMALL_MODEL,
    cli_error,
    number_pairs,
    pairs_flag,
    run_cli,
    set_flags,
    write_lines,
)
from t2t import config
from t2t.jobs.resuming import Plan
from t2t.jobs.variants import varied
from t2t.loading import read_model
from t2t.models.cost import row_flops
from t2t.run_folder import RunFolder
from training_support import assert_same_weights

HEADER = "input\ttarget"


def _weights(model):
    return flatten_dict(read_model(model).params, sep="/")


@pytest.mark.parametrize(
    ("shape", "exports"),
    [
        ({"architecture": "shared_stacks", "embedding_size": 24, "activation": "silu"}, True),
        ({"architecture": "decoder_only", "decoder_layers": 2, "shared_layers": True}, False),
        ({"architecture": "prefix_lm", "decoder_layers": 2, "experts": 2, "norm": "layer"}, False),
    ],
)
def test_each_architecture_learns_to_translate_and_resumes(tmp_path, number_files, shape, exports):
    run, pairs = tmp_path / "run", pairs_flag(number_files, "de")
    model = [*SMALL_MODEL, *set_flags("ModelConfig", **shape), *set_flags("Training", dropout=0.0)]
    command = ["finetune", *pairs, *model, "--steps", 300, "--out"]
    run_cli(*command, run)
    scores = json.loads(run_cli("evaluate", run, *pairs, "--limit", 60, "--beams", 2, "--json"))
    assert scores["translate_en_de"]["chrf"] > 90

    shutil.copytree(run, tmp_path / "broken")
    shutil.rmtree(tmp_path / "broken/checkpoints/300")
    run_cli(*command, tmp_path / "broken")
    assert_same_weights(run, tmp_path / "broken")
    if exports:
        run_cli("export", run, "--out", tmp_path / "exported")
        texts = [["translate English to German: two one."], ["eins zwei."]]
        assert t2t.load(tmp_path / "exported").score(*texts) == pytest.approx(
            t2t.load(run).score(*texts), abs=1e-4
        )
    else:
        assert "cannot hold a model with architecture=" in cli_error(
            "export", run, "--out", tmp_path / "no"
        )


def test_an_encoder_learns_masked_tokens_and_then_labels(tmp_path):
    pairs, pre, tuned = number_pairs("de"), tmp_path / "pre", tmp_path / "tuned"
    corpus = ["--corpus", write_lines(tmp_path / "en.txt", [f"{a} {b}" for a, b in pairs])]
    command = [
        "pretrain",
        *corpus,
        *SMALL_MODEL,
        *set_flags("ModelConfig", architecture="encoder_only"),
    ]
    assert "--objective bert" in cli_error(*command, "--out", pre)
    result = run_cli(*command, "--objective", "bert", "--steps", 100, "--out", pre, "--json")
    loss = json.loads(result)["tasks"]["en"]["last_loss"]
    scores = json.loads(run_cli("evaluate", pre, *corpus, "--limit", 200, "--json"))["en"]
    assert loss < 3.3 and np.log(scores["perplexity"]) == pytest.approx(loss, abs=0.3)

    rows = [f"{text}\t{'has a nine' if 'nine' in text else 'has none'}" for text, _ in pairs]
    examples = ["--examples", f"nine={write_lines(tmp_path / 'nine.tsv', [HEADER, *rows])}"]
    run_cli("finetune", *examples, "--init", pre, "--steps", 100, "--out", tuned)
    scores = json.loads(run_cli("evaluate", tuned, *examples, "--limit", 100, "--json"))
    assert scores["nine"]["exact_match"] > 95
    assert "writes no text" in cli_error("generate", tuned, stdin="nine: one")


@pytest.mark.parametrize("method", ["lora", "adapters"])
def test_added_weights_learn_while_the_rest_stay(tmp_path, trained_run, number_files, method):
    pairs = ["--pairs", f"en:de={number_files / 'text.en'},{number_files / 'text.ru'}"]
    run = tmp_path / "run"
    command = ["finetune", *pairs, "--init", trained_run, "--tuning", method, "--steps", 100]
    [found] = json.loads(run_cli(*command, "--out", run, "--json"))["tasks"].values()
    assert found["last_loss"] < found["first_loss"] / 10
    before, after = _weights(trained_run), _weights(run)
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == {name for name in before if "norm" in name and method == "adapters"}
    if method == "adapters":
        assert "adapter_size=16" in cli_error("export", run, "--out", tmp_path / "no")
        return
    run_cli("export", run, "--out", tmp_path / "exported")
    assert _weights(tmp_path / "exported").keys() == before.keys()
    assert t2t.load(tmp_path / "exported").translate(["two one."], source="en", target="de") == [
        "два один."
    ]
    run_cli("run", run / "config.gin", "--out", tmp_path / "again")
    assert_same_weights(run, tmp_path / "again")


def test_layers_thaw_from_the_top_and_frozen_ones_never(tmp_path, number_files):
    model = [
        *SMALL_MODEL,
        *set_flags("ModelConfig", encoder_layers=2),
        *pairs_flag(number_files, "de"),
    ]
    command = ["finetune", *model, "--tuning", "gradual", "--steps", 6, "--checkpoint-every", 1]
    flags = [*set_flags("Training", keep_checkpoints=6), *set_flags("Optimizer", name="adafactor")]
    run_cli(
        *command,
        *flags,
        *set_flags("Tuning", frozen=["*/cross_attention"]),
        "--out",
        tmp_path / "run",
    )
    first, half, last = (_weights(f"{tmp_path / 'run'}@{step}") for step in (1, 3, 6))

    def still(later):
        return {name for name in first if (first[name] == later[name]).all()}

    frozen = {name for name in first if "/cross_attention/" in name}
    assert still(half) == frozen | {name for name in first if name.startswith("encoder/layer_0")}
    assert still(last) == frozen != set()
    assert "names no weights" in cli_error(
        *command, *set_flags("Tuning", frozen=["encodr"]), "--out", tmp_path / "no"
    )


def test_a_study_spends_equally_and_resumes(tmp_path, number_files, messages):
    variants = {"spans": {}, "<bert>": {"objective": "bert"}, "scratch": {"pretrain": False}}
    pairs, out = pairs_flag(number_files, "de"), tmp_path / "study"
    data = [
        *pairs,
        "--valid",
        pairs[1],
        "--corpus",
        shutil.copy(number_files / "text.en", tmp_path / "en.txt"),
    ]
    settings = set_flags("Study", variants=variants, finetune_steps=30, limit=8)
    files = "studies/objectives.gin", "studies/cpu_scale.gin"
    command = ["run", *files, *data, *SMALL_MODEL, *settings, "--steps", 30, "--out", out, "--json"]
    result = json.loads(run_cli(*command))
    chrf = result["variants"]["spans"]["translate_en_de/chrf"]
    assert chrf["mean"] == pytest.approx(np.mean(chrf["values"])) and chrf["spread"] > 0
    labels = xml.dom.minidom.parse(str(out / "results.svg")).getElementsByTagName("text")
    assert set(variants) <= {label.firstChild.data for label in labels}

    def spent(name):
        run = RunFolder(out / name / "seed-1/pretrain")
        plan = Plan.read(run)
        lengths = plan.shape["input_length"], plan.shape["target_length"]
        steps = plan.settings["Training.steps"]
        return steps, steps * plan.shape["rows"] * row_flops(run.read_info().config, *lengths)

    assert spent("_bert_")[0] < spent("spans")[0] == 30
    assert spent("_bert_")[1] == pytest.approx(spent("spans")[1], rel=0.03)

    shutil.rmtree(out / "scratch/seed-1")
    messages.clear()
    assert json.loads(run_cli(*command)) == result
    assert sum(message.startswith("Training ") for message in messages) == 1
    typo = set_flags("Study", variants={"wide": {"ModelConfig.d_modle": 8}})
    assert "Variant wide: " in cli_error(*command, *typo)


@pytest.mark.parametrize("scale", [[], ["studies/cpu_scale.gin"]])
def test_every_shipped_study_has_sound_variants(scale):
    paths = [path for path in ROOT.glob("gin_configs/studies/*") if "scale" not in path.name]
    assert len(paths) == 5
    for path in paths:
        study = config.build_job(None, [str(path), *scale], {"JOB.out": "out"})
        jobs = {repr((varied(study, own), "pretrain" in own)) for own in study.variants.values()}
        assert len(jobs) == len(study.variants) > 3
        varied(study, study.finetuning)
