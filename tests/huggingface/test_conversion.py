"""What can be checked without transformers. `tests/peers` checks against transformers itself."""

import json
import shutil

import jax
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import t2t
from support import FAMILIES, cli_error, pairs_flag, random_model, run_cli
from t2t.huggingface.exporting import export_model
from t2t.loading import read_model

QUERY = "encoder.block.0.layer.0.SelfAttention.q.weight"


@pytest.fixture
def folder(tmp_path, vocabulary):
    export_model(random_model("t5 1.1", vocabulary), tmp_path)
    return tmp_path


def _assert_same(first, second):
    assert first.info.config == second.info.config
    assert first.info.directions == second.info.directions
    for name in ("fingerprint", "size", "sentinels"):
        assert getattr(first.info.vocabulary, name) == getattr(second.info.vocabulary, name)
    jax.tree.map(np.testing.assert_array_equal, first.params, second.params)


def _edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("family", FAMILIES)
def test_export_then_import_is_bit_exact(tmp_path, vocabulary, family):
    stored = random_model(family, vocabulary)
    export_model(stored, tmp_path)
    _assert_same(stored, read_model(tmp_path))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
def test_shards_of_any_float_type_load(folder, dtype):
    expected = jax.tree.map(lambda x: x.astype(dtype).astype(np.float32), read_model(folder).params)
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    weight_map = {name: f"model-{i % 3}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(weight_map.values()):
        own = {k: v.astype(dtype) for k, v in tensors.items() if weight_map[k] == shard}
        save_file(own, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    jax.tree.map(np.testing.assert_array_equal, read_model(folder).params, expected)
    (folder / "model-1.safetensors").unlink()
    assert "model-1.safetensors, which is missing" in cli_error("generate", folder)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        (QUERY, None, "is missing"),
        ("lm_head.weight", None, "is missing"),
        (
            QUERY,
            np.zeros((12, 15), np.float32),
            "has shape (12, 15), but config.json implies (15, 12)",
        ),
        (QUERY, np.zeros((15, 12), np.int8), "not a float"),
        ("classifier.weight", np.zeros(1, np.float32), "Unknown tensors"),
        ("decoder.embed_tokens.weight", np.zeros(1, np.float32), "differs from shared.weight"),
    ],
)
def test_a_bad_tensor_is_named(folder, name, value, message):
    tensors = load_file(folder / "model.safetensors") | {name: value}
    save_file({k: v for k, v in tensors.items() if v is not None}, folder / "model.safetensors")
    error = cli_error("generate", folder)
    assert name in error and message in error


def test_tying_is_read_from_the_tensors(folder):
    expected = read_model(folder)
    _edit_config(folder, tie_word_embeddings=True)
    _assert_same(read_model(folder), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bart"}, "Unknown model_type 'bart'"),
        ({"feed_forward_proj": "gated-tanh"}, "gated-tanh"),
        ({"decoder_start_token_id": 5}, "decoder_start_token_id is 5"),
        ({"vocab_size": 100}, "rows"),
    ],
)
def test_other_models_are_refused(folder, changes, message):
    _edit_config(folder, **changes)
    assert message in cli_error("generate", folder)


def test_missing_and_damaged_files_are_named(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "model.safetensors is damaged" in cli_error("generate", folder)
    (folder / "spiece.model").unlink()
    assert "has no spiece.model" in cli_error("generate", folder)


def test_a_run_exports_with_its_card_and_can_be_trained_on(tmp_path, trained_run, number_files):
    run, exported = shutil.copytree(trained_run, tmp_path / "run"), tmp_path / "exported"
    data = pairs_flag(number_files, "de")
    scores = json.loads(run_cli("evaluate", run, *data, "--limit", 9, "--beams", 2, "--json"))
    run_cli("export", run, "--out", exported)
    card = (exported / "README.md").read_text()
    assert f"| text.de | 9 | beams=2 | bleu | {scores['translate_en_de']['bleu']:.2f} |" in card
    assert "| Training.steps | 400 |" in card and str(tmp_path.parent) not in card
    assert "already exists" in cli_error("export", run, "--out", exported)
    _assert_same(read_model(run), read_model(exported))
    run_cli("finetune", *data, "--init", exported, "--steps", 2, "--out", tmp_path / "more")
    assert t2t.load(tmp_path / "more").translate(["one two."], source="en", target="de") == [
        "eins zwei."
    ]
