import json
import random
import xml.dom.minidom

import jax
import numpy as np
import pytest

from support import (
    SMALL_MODEL,
    random_params,
    run_cli,
    set_flags,
    shared_data,
    toy_config,
    write_lines,
)
from t2t.data.packing import BatchShape, Example, fill_batch
from t2t.methods.time_control import paths, scores
from t2t.methods.time_control.documents import as_document, read_parts, structured_files
from t2t.methods.time_control.latents import through, train_network
from t2t.methods.time_control.planner import Planner
from t2t.models.architectures import network
from t2t.models.conditions import condition_tokens
from t2t.models.losses import target_nll
from t2t.training.settings import Training


@pytest.mark.parametrize("steps", [1, 2, 7, 40])
def test_a_bridge_has_the_right_mean_and_covariance_at_every_step(steps):
    draws, t = 40_000, np.arange(steps + 1)
    found = paths.bridge(
        np.full(draws, -1.0), np.full(draws, 5.0), steps + 1, np.random.default_rng(0)
    )
    covariance = np.minimum.outer(t, t) - np.outer(t, t) / steps
    error = np.sqrt(covariance.diagonal() / draws)
    assert (abs(found.mean(axis=1) - (-1 + 6 * t / steps)) <= 4 * error + 1e-9).all()
    np.testing.assert_allclose(found.var(axis=1), t * (steps - t) / steps, rtol=0.03, atol=1e-9)
    np.testing.assert_allclose(np.cov(found), covariance, atol=0.03 * covariance.max() + 1e-9)


def test_each_packed_example_gets_its_own_condition():
    config = toy_config(vocab_size=260, condition_size=2, encoder_layers=1, decoder_layers=1)
    nll = jax.jit(lambda batch: target_nll(network(config), random_params(config), batch))

    def losses(*vectors):
        inputs = [np.append(condition_tokens(np.array(own)), [7, 1]) for own in vectors]
        examples = [Example(own, np.array([8, 1])) for own in inputs]
        return np.asarray(nll(fill_batch(examples, BatchShape(1, 9, 5))[0]))[0, :4].reshape(2, 2)

    packed, swapped = losses([1, -2], [1, 3]), losses([1, 3], [1, -2])
    np.testing.assert_allclose(packed, swapped[::-1], atol=1e-4)
    assert abs(packed[0] - packed[1]).min() > 1e-3


@pytest.mark.parametrize("variant", ["time_control", "brownian_motion", "infonce", "vae"])
def test_each_loss_finds_time_among_noise(tmp_path, variant):
    rng = np.random.default_rng(0)
    time = np.linspace(-2, 2, 12)[:, None] * (np.arange(24) < 6)
    documents = list((time + rng.normal(size=(120, 12, 24))).astype(np.float32))
    train, test, training = documents[:90], documents[90:], Training(steps=120)
    found = train_network(variant, train, test, 1, training, tmp_path)
    latents = ([through(found, own) for own in split] for split in (train, test))
    assert scores.order_accuracy(*latents, 5) > 88


def test_real_documents_stray_as_far_as_drawn_bridges():
    rng, ends = np.random.default_rng(0), np.zeros((2, 2))
    documents = [paths.bridge(*ends, 9, rng) @ [[0.1, 0], [0.2, 3]] for _ in range(2000)]
    network = {"layer_0": {"kernel": np.eye(2), "offset": np.zeros(2)}}
    planner = Planner.fitted("time_control", network, documents)
    middles = planner.latents(np.array(documents)[:, 4])
    np.testing.assert_allclose(np.cov(middles.T), 2 * np.eye(2), atol=0.25)


def test_lengths_and_order_are_measured_against_real_documents():
    def document(*parts):
        return as_document([(name, "word " * count) for name, count in parts], "en")

    real = [document(("a", 10), ("b", 20))] * 3
    written = [document(("a", 10), ("b", 10)), document(("b", 10), ("a", 20))]
    assert scores.length_deviation(real, real) == 0
    assert scores.length_deviation(written, real) == 50
    assert scores.section_order(written, real) == {"usual_moves": 50, "ordered_documents": 50}


@pytest.mark.parametrize(
    ("name", "count", "names"),
    [("wikisection", 309, ["abstract", "history"]), ("taskmaster", 501, ["user", "assistant"])],
)
def test_published_layouts_are_read(name, count, names):
    found = structured_files(shared_data(name), "utf-8")
    documents = [own for path in found for own in read_parts(path, "utf-8")]
    assert len(documents) == count and [own for own, _ in documents[0][:2]] == names


def test_the_job_scores_plots_and_leaves_a_model(tmp_path, trained_run):
    rng, digits = random.Random(0), "zero one two three four five six seven".split()

    def section(name, words):
        return {
            "name": name,
            "text": "\n".join(f"{own} {rng.choice([own, 'nine'])}." for own in words),
        }

    rows = [
        {"sections": [section("low", digits[:4]), section("high", digits[4:])]} for _ in range(60)
    ]
    corpus, out = write_lines(tmp_path / "en.jsonl", map(json.dumps, rows)), tmp_path / "out"
    settings = {"baselines": [], "latent_size": 4, "latent_steps": 100, "context": 6, "samples": 4}
    settings = set_flags("TimeControl", encoder=str(trained_run), **settings)
    command = ["run", "runs/time_control.gin", "--corpus", corpus, *SMALL_MODEL, *settings]
    shown = run_cli(*command, *set_flags("Training", dropout=0.0), "--steps", 100, "--out", out)
    results = json.loads((out / "results.json").read_text())
    assert list(results["order_accuracy"]) == ["1", "5"] and results["order_accuracy"]["5"] > 90
    assert results["variants"]["time_control"]["infilling_rouge1"]["mean"] > 50
    assert results["real_documents"]["long_ordered_documents"] == 100 and "order_5" in shown
    assert xml.dom.minidom.parse(str(out / "results.svg")).getElementsByTagName("polyline")

    lines = "\nzero zero.\tseven seven.\none one. <extra_id_0> three nine.\n"
    free, between, gap = run_cli("generate", out, stdin=lines).splitlines()
    assert free.startswith("[low] zero") and gap.startswith("[low] one one. ")
    assert between.startswith("[low] zero zero.") and between.endswith("seven seven.")
    assert gap.endswith(" three nine.") and gap.count(".") == 3 < between.count(".")
