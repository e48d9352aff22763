import json

import pytest
import sentencepiece

from support import cli_error, number_pairs, run_cli, shared_data, text_task, write_lines
from t2t.data.objectives import SpanCorruption
from t2t.data.tasks import corpus_tasks
from t2t.data.vocabulary_training import (
    VocabularySettings,
    count_bytes,
    draw_sample,
    train_vocabulary,
)


def test_the_sample_is_bounded_and_follows_the_temperature(tmp_path):
    write_lines(tmp_path / "en.txt", ["e" * 50] * 16_000)
    write_lines(
        tmp_path / "de.txt", ["d" * 50_000]
    )  # One document, far over SentencePiece's limit.
    tasks = corpus_tasks(tmp_path, SpanCorruption())
    text = "".join(draw_sample(tasks, count_bytes(tasks), budget=100_000, temperature=2))
    assert (text.count("e"), text.count("d")) == pytest.approx((80_000, 20_000), rel=0.06)


def test_a_long_document_gives_pieces(tmp_path):
    write_lines(tmp_path / "corpus" / "ru.txt", [" ".join(text for _, text in number_pairs("ru"))])
    run_cli("vocab", "--corpus", tmp_path / "corpus", "--size", 400, "--out", tmp_path / "v.model")
    assert (
        len(sentencepiece.SentencePieceProcessor(str(tmp_path / "v.model")).encode("четыре")) == 1
    )
    assert "already exists" in cli_error(
        "vocab", "--corpus", tmp_path / "corpus", "--out", tmp_path / "v.model"
    )


def test_a_prefix_costs_two_tokens_and_typed_control_strings_are_harmless():
    pairs = [(f"{a} </s> <unk> <extra_id_0>", b) for a, b in number_pairs("de")]
    vocabulary = train_vocabulary(
        [text_task("a", pairs, direction=("en", "de"))], VocabularySettings()
    )
    assert len(vocabulary.encode("translate English to German:")) == 2
    assert vocabulary.decode(vocabulary.encode(pairs[0][0])) == pairs[0][0]


def test_a_small_vocabulary_for_28_languages_has_the_size_asked_for(tmp_path):
    flags = [
        "--corpus",
        shared_data("mono_docs"),
        "--set",
        "VocabularySettings.sample_bytes=500000",
    ]
    result = json.loads(run_cli("vocab", *flags, "--size", 2000, "--out", tmp_path / "v", "--json"))
    assert (
        result["pieces"] == len(sentencepiece.SentencePieceProcessor(str(tmp_path / "v"))) == 2000
    )
