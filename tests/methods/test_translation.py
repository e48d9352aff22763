import collections
import json
import random
from unittest import mock

import pytest

import t2t
from support import cli_error, number_pairs, pairs_flag, run_cli, set_flags, write_lines
from t2t.data.sources import Table
from t2t.jobs import backtranslate
from t2t.methods.back_translation import FILLER, BackTranslator, noised
from t2t.tables.writing import pair_rows

ENGLISH, GERMAN = zip(*number_pairs("de")[:40], strict=True)


@pytest.mark.parametrize("kind", ["tsv", "csv", "jsonl"])
def test_a_written_table_reads_back_and_holds_no_formula(tmp_path, kind):
    pairs = [("=1+1", '"Ja", sagte er'), ("-5, cold", '"whole"'), ("a;b|c", "河水")]
    for some in (pairs, pairs[2:]):
        rows = pair_rows(kind, ("en", "de"), some, header=True)
        (path := tmp_path / f"made.{kind}").write_bytes(rows)
        assert list(Table(path, ("en", "de"))) == some
        assert kind == "jsonl" or b"\n=" not in rows


def test_noise_drops_blanks_and_moves_at_the_published_rates():
    words = noised(" ".join(map(str, range(5000))), "en", random.Random(0)).split()
    assert len(words) == pytest.approx(4500, abs=80)
    assert words.count(FILLER) == pytest.approx(450, abs=70)
    numbers = [int(word) for word in words if word != FILLER]
    assert max(abs(at - sorted(numbers).index(n)) for at, n in enumerate(numbers[:500])) == 3
    assert " " not in noised("河水一夜之间上涨，大桥一直封闭到中午。", "zh", random.Random(0))


def test_each_dropped_sentence_is_counted_under_its_fault(vocabulary):
    real = "Der Fluss stieg über Nacht, und die Brücke blieb bis Mittag gesperrt."
    good = "The river rose overnight, and the bridge was closed until noon."
    made = [good, " ", real, "Yes.", real.replace("Fluss", "Bach")]
    model = mock.Mock(vocabulary=vocabulary, translate=lambda texts, **_: made)
    settings, counts = t2t.Synthetic(tagged=True, max_tokens=99), collections.Counter()
    translator = BackTranslator(model, "de", "en", settings, t2t.Decoding())
    lines = [f"{real} {real}", "", real, good, real, "über " * 200, real]
    assert list(translator.pairs(lines, 0, counts)) == [(f"[BT] {good}", real)]
    faults = "pairs empty copied odd_length too_long output_in_another_language"
    assert counts == dict.fromkeys([*faults.split(), "input_in_another_language"], 1)


def test_a_stopped_job_resumes_to_the_same_table(tmp_path, trained_run, monkeypatch):
    monkeypatch.setattr(backtranslate, "CHUNK_LINES", 16)
    command = ["backtranslate", trained_run, "--from", "en", "--to", "de", "--sample", "--out"]
    text, whole, broken = "\n".join(ENGLISH), tmp_path / "whole.tsv", tmp_path / "broken.tsv"
    result = json.loads(run_cli(*command, whole, "--json", stdin=text))
    pairs = list(Table(whole, ("de", "en")))
    assert len(pairs) == result["pairs"] == 40 - sum(result["dropped"].values())
    assert len(set(pairs) & set(zip(GERMAN, ENGLISH, strict=True))) > 20

    damaged = "\n".join(ENGLISH[:35]).encode() + b"\n\xff"
    assert "line 36" in cli_error(*command, broken, stdin=damaged) and not broken.exists()
    assert "other text" in cli_error(*command, broken, stdin=text[1:])
    assert "other settings" in cli_error(*command, broken, "--tag", stdin=text)
    for _ in range(2):
        assert json.loads(run_cli(*command, broken, "--json", stdin=text))["pairs"] == len(pairs)
        assert broken.read_bytes() == whole.read_bytes()
    assert "already exists" in cli_error(*command, write_lines(tmp_path / "mine.tsv", ["x"]))


def test_each_round_learns_from_the_other_directions_last(tmp_path, trained_run):
    for name, lines in {"text.en": ENGLISH, "text.de": GERMAN}.items():
        write_lines(tmp_path / name, lines[:8])
    write_lines(tmp_path / "corpus/en.txt", ENGLISH[8:])
    pairs, out = pairs_flag(tmp_path, "de"), tmp_path / "out"
    data = [*pairs, "--valid", pairs[1], "--corpus", tmp_path / "corpus", "--init", trained_run]
    settings = [*set_flags("Training", best_by="loss", dropout=0.0), "--steps", 2]
    settings += set_flags("IterativeBackTranslation", rounds=1, real_share=0.5)
    settings += set_flags("Optimizer", learning_rate=1e-4) + set_flags(
        "Synthetic", check_languages=False
    )
    command = ["run", "runs/back_translation.gin", *data, *settings, "--out", out, "--json"]
    result = json.loads(run_cli(*command))
    assert result["rounds"]["round 0"]["en:de/chrf"] > 90
    assert result["models"] == {
        "en:de": f"{out}/round-0/en-de@best",
        "de:en": f"{out}/round-1/de-en@best",
    }
    sources = json.loads((out / "round-1/de-en/plan.json").read_text())["data"]["translate_de_en"]
    assert [own["records"] for own in sources] == [8, 8, 8, 8, 32]
    assert json.loads(run_cli(*command)) == result
    assert "Training.seed was 0" in cli_error(*command, "--seed", 1)


def test_a_matrix_has_every_direction_and_marks_the_untrained(trained_run, number_files, tmp_path):
    pairs = [*pairs_flag(number_files, "de"), *pairs_flag(number_files, "ru")]
    command = ["evaluate", trained_run, *pairs, "--matrix", "--limit", 8, "--max-length", 12]
    scores = json.loads(run_cli(*command, "--out", tmp_path, "--json"))
    trained = {name for name, own in scores.items() if not own["zero_shot"]}
    assert len(scores) == 6 and trained == {"translate_en_de", "translate_en_ru"}
    first = json.loads((tmp_path / "translate_de_ru.jsonl").read_text().splitlines()[0])
    assert first["input"].endswith(GERMAN[0]) and first["references"] == [number_pairs("ru")[0][1]]
    assert (
        "off_target" in (shown := run_cli(*command, "--out", tmp_path)) and shown.count("*") == 13
    )

    forward, _, reverse, _ = t2t.Data(pairs=pairs[1::2], both_ways=True).all_tasks()
    assert reverse.prefix == "translate German to English: "
    assert next(reverse.records("train")) == next(forward.records("train"))[::-1]
