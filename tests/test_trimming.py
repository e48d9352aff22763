import json

import numpy as np
import pytest

import t2t
from support import MANY_SCRIPTS, logits_of, number_pairs, pairs_flag, random_model, run_cli
from t2t.trimming import trim


@pytest.mark.parametrize("family", ["t5", "t5 1.1"])
def test_the_data_keeps_its_pieces_and_the_pieces_their_logits(vocabulary, family):
    texts = [MANY_SCRIPTS[1], MANY_SCRIPTS[3], "one two  three."]
    before = random_model(family, vocabulary)
    after, old_ids = trim(before, [texts])
    trimmed = after.info.vocabulary
    assert trimmed.size < vocabulary.size - 100
    for text in [*texts, "one <extra_id_0> three<extra_id_99>"]:
        new, old = (np.array([[*v.encode_blanks(text), 1]]) for v in (trimmed, vocabulary))
        np.testing.assert_array_equal(old_ids[new], old)
        np.testing.assert_allclose(
            logits_of(after, new, new), logits_of(before, old, old)[..., old_ids], atol=1e-5
        )
    assert [trimmed.decode(ids) for ids in trimmed.encode_all(MANY_SCRIPTS)] == MANY_SCRIPTS


def test_a_trimmed_run_translates_trains_and_exports(tmp_path, trained_run, number_files):
    data, trimmed = pairs_flag(number_files, "de"), tmp_path / "trimmed"
    result = json.loads(run_cli("trim", trained_run, *data, "--out", trimmed, "--json"))
    assert result["after"]["parameters"] < result["before"]["parameters"]
    run_cli("export", trimmed, "--out", tmp_path / "exported")
    run_cli("finetune", *data, "--init", trimmed, "--steps", 2, "--out", tmp_path / "more")
    sources, targets = zip(*number_pairs("de")[:5], strict=True)
    for name in ("trimmed", "exported", "more"):
        assert t2t.load(tmp_path / name).translate(sources, source="en", target="de") == list(
            targets
        )
