"""Against transformers and CTranslate2 themselves. `.ci/run` gives them an environment."""

import os

import ctranslate2
import numpy as np
import pytest
import torch
import transformers
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import t2t
from support import (
    AWKWARD_TEXTS,
    FAMILIES,
    MANY_SCRIPTS,
    cli_error,
    logits_of,
    number_pairs,
    random_model,
    run_cli,
    shared_data,
)
from t2t.files import read_lines
from t2t.huggingface.exporting import export_model
from t2t.loading import read_model
from t2t.trimming import trim

PUBLISHED = ["google-t5/t5-small", "google/flan-t5-small"]


def _assert_same_logits(stored, theirs):
    """On 200 tokens, past the last position bucket, with a row that is padded on both sides."""
    rng = np.random.default_rng(0)
    real = np.arange(200) < [[200], [57]]
    inputs, targets = (
        rng.integers(3, stored.info.vocabulary.size, real.shape) * real for _ in "it"
    )
    with torch.no_grad():
        expected = theirs.eval()(
            input_ids=torch.tensor(inputs),
            attention_mask=torch.tensor(real).long(),
            decoder_input_ids=torch.tensor(np.pad(targets[:, :-1], ((0, 0), (1, 0)))),
        ).logits.numpy()[real]
    error = np.abs(logits_of(stored, inputs, targets)[real] - expected).max()
    print(f"relative error {error / np.abs(expected).max():.1e}")
    assert error < 1e-4 * np.abs(expected).max()


def _load_strictly(folder):
    model, report = AutoModelForSeq2SeqLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def _their_random_model(folder, vocabulary, kind, tied, feed_forward):
    torch.manual_seed(0)
    sizes = {
        "d_model": 24,
        "d_kv": 7,
        "d_ff": 40,
        "num_heads": 3,
        "num_layers": 3,
        "num_decoder_layers": 2,
    }
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=vocabulary.size + 5,
        tie_word_embeddings=tied,
        feed_forward_proj=feed_forward,
        **sizes,
    )
    model = getattr(transformers, f"{kind}ForConditionalGeneration")(config)
    if not tied:  # transformers 5 ties them whatever it is told.
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "layer_norm" in name or "relative" in name:
                weight += torch.randn_like(weight) / 4
    config.save_pretrained(folder)
    (folder / "spiece.model").write_bytes(vocabulary.model)
    return model


@pytest.mark.parametrize(
    ("kind", "tied", "feed_forward"),
    [
        ("T5", True, "relu"),
        ("T5", False, "relu"),
        ("T5", True, "gated-gelu"),
        ("T5", False, "gated-gelu"),
        ("MT5", False, "gated-gelu"),
        ("MT5", True, "gated-gelu"),
        ("UMT5", False, "gated-gelu"),
        ("UMT5", True, "gated-gelu"),
    ],
)
def test_import_of_random_models(tmp_path, vocabulary, kind, tied, feed_forward):
    model = _their_random_model(tmp_path, vocabulary, kind, tied, feed_forward)
    model.save_pretrained(tmp_path, max_shard_size="60KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    _assert_same_logits(read_model(tmp_path), model)


def test_import_of_a_byte_model(tmp_path, vocabulary):
    model = _their_random_model(tmp_path, vocabulary, "T5", False, "gated-gelu")
    model.save_pretrained(tmp_path)
    (tokenizer := transformers.ByT5Tokenizer()).save_pretrained(tmp_path)
    stored = read_model(tmp_path)
    _assert_same_logits(stored, model)
    assert [*stored.info.vocabulary.encode(MANY_SCRIPTS[3]), 1] == tokenizer.encode(MANY_SCRIPTS[3])


@pytest.mark.parametrize("zipped", [True, False])
def test_import_of_pytorchs_format(tmp_path, vocabulary, zipped):
    model = _their_random_model(tmp_path, vocabulary, "MT5", False, "gated-gelu").bfloat16()
    torch.save(
        model.state_dict(), tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=zipped
    )
    _assert_same_logits(read_model(tmp_path), model.float())


def test_a_pickle_cannot_run_code(tmp_path, vocabulary):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    _their_random_model(tmp_path, vocabulary, "T5", True, "relu")
    torch.save({"shared.weight": MakesAFolder()}, tmp_path / "pytorch_model.bin")
    assert "more than plain weights" in cli_error("generate", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", FAMILIES)
def test_export_of_random_models(tmp_path, vocabulary, family):
    stored = random_model(family, vocabulary)
    export_model(stored, tmp_path)
    _assert_same_logits(stored, _load_strictly(tmp_path))
    assert AutoTokenizer.from_pretrained(tmp_path).encode("a é") == [
        *stored.info.vocabulary.encode("a é"),
        1,
    ]
    ctranslate2.converters.TransformersConverter(str(tmp_path)).convert(str(tmp_path / "ct2"))
    assert (tmp_path / "ct2" / "model.bin").exists()


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_models_in_and_out(tmp_path, name):
    stored = read_model(name)
    _assert_same_logits(stored, AutoModelForSeq2SeqLM.from_pretrained(name))
    export_model(stored, tmp_path)
    _assert_same_logits(stored, _load_strictly(tmp_path))
    texts = [*MANY_SCRIPTS, "  two  spaces\n ﬁ ", "The <extra_id_0> walks in <extra_id_1> park"]
    ours = [[*stored.info.vocabulary.encode_blanks(text), 1] for text in texts]
    assert AutoTokenizer.from_pretrained(tmp_path)(texts).input_ids == ours
    assert AutoTokenizer.from_pretrained(name)(texts[:2]).input_ids == ours[:2]
    # Both share T5's vocabulary. In transformers 4, Flan's tokenizer alone leaves a stray space
    # piece before each blank, so T5's own is the reference for blanks.
    assert AutoTokenizer.from_pretrained(PUBLISHED[0]).encode(texts[-1]) == ours[-1]


def test_t5_small_translates_and_fills_blanks():
    model = t2t.load(PUBLISHED[0])
    text = "The house is wonderful. Where is the station?"
    assert model.translate([text], source="en", target="de") == [
        "Das Haus ist wunderbar. Wo ist der Bahnhof?"
    ]
    assert model.generate(["The <extra_id_0> walks in <extra_id_1> park"])[0].startswith(
        "<extra_id_0>"
    )


def test_a_trimmed_published_model_exports(tmp_path):
    texts = ["translate English to German: The house is wonderful.", "Das Haus ist wunderbar."]
    stored, _ = trim(read_model(PUBLISHED[0]), [texts])
    export_model(stored, tmp_path)
    model, tokenizer = _load_strictly(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    _assert_same_logits(stored, model)
    [output] = model.generate(**tokenizer(texts[0], return_tensors="pt"))
    assert tokenizer.decode(output, skip_special_tokens=True) == texts[1]


@pytest.fixture
def tokenizer(tmp_path, vocabulary):
    export_model(random_model("t5", vocabulary), tmp_path)
    return AutoTokenizer.from_pretrained(tmp_path)


def test_our_vocabulary_gives_the_same_ids_and_text(tokenizer, vocabulary):
    rng = np.random.default_rng(0)
    scrambled = ["".join(rng.choice(list("   ..\n\teinsonz河<>0x4"), 30)) for _ in range(2000)]
    texts = [*MANY_SCRIPTS, *AWKWARD_TEXTS, *scrambled]
    ids = tokenizer(texts).input_ids
    assert ids == [[*own, 1] for own in vocabulary.encode_all(texts)]
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == texts
    for text in ("<extra_id_0> one <extra_id_1> two<extra_id_2>.", "河<extra_id_99>水"):
        assert tokenizer.encode(text) == [*vocabulary.encode_blanks(text), 1]


def test_our_vocabulary_gives_the_same_ids_on_real_text(tokenizer, vocabulary):
    lines = [line for path in shared_data("flores200").iterdir() for line in read_lines(path)]
    assert tokenizer(lines, add_special_tokens=False).input_ids == vocabulary.encode_all(lines)


def test_a_model_trained_here_translates_alike_everywhere(tmp_path, trained_run):
    folder = tmp_path / "exported"
    run_cli("export", trained_run, "--out", folder)
    sources = [text for text, _ in number_pairs("de")[:40]] + ["one one one one one one.", "nine"]
    ours = t2t.load(trained_run).translate(sources, source="en", target="ru")

    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = [f"translate English to Russian: {text}" for text in sources]
    generated = _load_strictly(folder).generate(
        **tokenizer(inputs, padding=True, return_tensors="pt")
    )
    assert tokenizer.batch_decode(generated, skip_special_tokens=True) == ours

    converted = ctranslate2.converters.TransformersConverter(str(folder)).convert(
        str(tmp_path / "ct2")
    )
    pieces = [tokenizer.convert_ids_to_tokens(tokenizer.encode(text)) for text in inputs]
    results = ctranslate2.Translator(converted).translate_batch(pieces, beam_size=1)
    assert [tokenizer.convert_tokens_to_string(r.hypotheses[0]) for r in results] == ours
