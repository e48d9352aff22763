import ctypes
import json
import random

import numpy as np
import pytest
import sacrebleu

import t2t
from support import AWKWARD_TEXTS, MANY_SCRIPTS, cli_error, run_cli
from t2t.methods.knn import Datastore, Voting
from t2t.methods.mbr import by_consensus, pairwise_chrf


def test_pairwise_chrf_is_sacrebleus():
    rng = random.Random(0)
    texts = ["".join(rng.choices("ab c𓀀", k=rng.randrange(12))) for _ in range(25)]
    texts += [*MANY_SCRIPTS[:4], *AWKWARD_TEXTS]
    expected = [[sacrebleu.sentence_chrf(a, [b]).score for b in texts] for a in texts]
    np.testing.assert_allclose(pairwise_chrf(texts), expected, atol=1e-6)


def test_each_copy_of_a_sample_has_a_vote():
    samples = ["a red car", "a red cart", "red cart and horse", "one red"]
    assert by_consensus(samples)[0] == 1
    assert by_consensus([*samples, *["blue"] * 5])[0] == 4


def test_mbr_is_right_where_single_samples_are_not(trained_run):
    model = t2t.load(trained_run)
    texts, wanted = ["two one nine.", "six four.", "one two."] * 3, "zwei eins neun."
    options = {"source": "en", "target": "de", "temperature": 2.0, "top_k": 8, "max_length": 12}
    truth = model.translate(texts, source="en", target="de")
    single, best = (model.translate(texts, **options, **o) for o in ({"sample": True}, {"mbr": 64}))
    assert truth[0] == wanted
    chrf = [sacrebleu.corpus_chrf(own, [truth]).score for own in (single, best)]
    assert chrf[1] > chrf[0] + 10
    with pytest.raises(t2t.UserError, match="not both"):
        model.generate(texts, mbr=4, beams=2)


def test_decoding_mixes_the_neighbours_votes_as_the_paper_does():
    class Index:
        def search(self, queries, count, params):
            return np.array([[1.0, 2.0, 3.0, 3e38]], np.float32), np.array([[2, 0, 2, -1]])

    logits = np.array([[[0.5, -1.0, 0.0, 2.0]]], np.float32)
    found = np.exp(Datastore(Index(), Voting(4, 1, 0.3, 2.0))(logits, logits))[0, 0]
    near, own = np.exp(-np.array([1, 2, 3]) / 2), np.exp(logits[0, 0])
    votes = np.array([near[1], 0, near[0] + near[2], 0]) / near.sum()
    np.testing.assert_allclose(found / found.sum(), 0.3 * votes + 0.7 * own / own.sum(), rtol=1e-5)


def test_a_datastore_teaches_without_training(tmp_path, trained_run, number_files, capfd):
    # It holds Russian for what the model would put into German.
    pairs = ["--pairs", f"en:de={number_files / 'text.en'},{number_files / 'text.ru'}"]
    result = json.loads(run_cli("index", trained_run, *pairs, "--out", tmp_path / "made", "--json"))
    assert (
        result["weight"] > 0.5 and result["perplexity"]["knn"] < result["perplexity"]["model"] / 3
    )
    store = str((tmp_path / "made").rename(tmp_path / "moved"))

    model, text = t2t.load(trained_run), "translate English to German: two one."
    [[greedy]] = model.stream([text], knn=store)
    assert greedy.text.startswith("два") and model.generate([text]) == ["zwei eins."]
    assert model.score([text], [greedy.text], knn=store) == pytest.approx([greedy.score], abs=1e-2)
    assert model.generate([text], knn=store, beams=2)[0].startswith("два")
    ctypes.CDLL(None).fflush(None)
    assert not capfd.readouterr().out
    other = f"{trained_run}@320"
    assert "another model" in cli_error("generate", other, "--knn", store, stdin=text)
    (tmp_path / "moved/lists.faiss").write_bytes(b"cut")
    assert "damaged" in cli_error("generate", trained_run, "--knn", store, stdin=text)
