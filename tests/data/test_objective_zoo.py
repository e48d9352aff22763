"""Rates, lengths, and that the text can be rebuilt, for every objective but span corruption."""

import collections
import itertools
import json

import numpy as np
import pytest

import t2t
from support import MANY_SCRIPTS, number_pairs, write_lines
from t2t.data.objectives import OBJECTIVES
from t2t.data.objectives.ul2 import DENOISERS
from t2t.data.prepare import prepare
from t2t.data.stream import first_examples
from t2t.data.tagging import MENTION, SENTENCE, WORD, Tagging, kinds
from t2t.data.tasks import tasks_of
from t2t.vocabulary import ByteVocabulary

ROWS, LENGTH = 400, 100
TOKENS = np.tile(np.arange(10, 10 + LENGTH, dtype=np.uint16), (ROWS, 1))
WHOLE = [*range(10, 10 + LENGTH), 1]
# Words of two tokens and sentences of twenty, each with an entity of two words.
TAGS = np.tile(np.array([WORD | SENTENCE, 0] + [WORD, 0] * 9, np.uint16), (ROWS, 5))
TAGS.reshape(ROWS, 5, 20)[:, :, 6:10] |= 5 << 3
TAGS[:, 6::20] |= MENTION


def _made(objective, vocabulary, tokens=TOKENS, seed=0):
    made = objective({"tokens": tokens, "tags": TAGS}, np.random.default_rng(seed), vocabulary)
    return [[list(map(int, row)) for row in made[side]] for side in ("inputs", "targets")]


def _fillings(row, vocabulary):
    """The runs of text between a row's sentinels."""
    runs = itertools.groupby(row[:-1], lambda token: token < vocabulary.first_sentinel)
    return [list(run) for is_text, run in runs if is_text]


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("input_length", [16, 33, 200])
def test_examples_fit_the_stated_lengths(vocabulary, name, input_length):
    objective = OBJECTIVES[name]()
    length, targets = objective.window_lengths(input_length, vocabulary)
    text = vocabulary.encode(
        " ".join([*MANY_SCRIPTS, "So Ann met Bo Li in Oslo on 3.4.2021."] * 30)
    )
    rng, longest = np.random.default_rng(0), 0
    for size in (1, 2, 3, length):  # A language's last window may be short.
        tokens = np.array([text[n : n + size] for n in range(0, 1400, 7)], np.uint16)
        features = {"tokens": tokens}
        if objective.tagging:
            features["tags"] = np.array([objective.tagging(row, vocabulary) for row in tokens])
        made = objective(features, rng, vocabulary)
        for side, most in (("inputs", objective.longest_input(input_length)), ("targets", targets)):
            assert len(made[side]) == len(tokens)
            assert all(0 < len(row) <= most and row[-1] == 1 for row in made[side])
            assert all(row[:-1].min(initial=3) > 1 for row in made[side])
        longest = max(map(len, made["inputs"]))
    assert longest >= 0.6 * objective.longest_input(input_length)


def test_language_modelling_and_deshuffling_ask_for_the_whole_text(vocabulary):
    assert _made(t2t.LanguageModel(), vocabulary) == [[[1]] * ROWS, [WHOLE] * ROWS]
    inputs, targets = _made(t2t.Deshuffle(), vocabulary)
    assert targets == [WHOLE] * ROWS and all(sorted(row[:-1]) == WHOLE[:-1] for row in inputs)
    assert np.mean(np.array(inputs) == WHOLE) == pytest.approx(2 / LENGTH, abs=0.003)


def test_a_prefix_is_cut_anywhere(vocabulary):
    inputs, targets = _made(t2t.PrefixLM(), vocabulary)
    assert all(a[:-1] + b == WHOLE for a, b in zip(inputs, targets, strict=True))
    cuts = [len(row) - 1 for row in inputs]
    assert (min(cuts), max(cuts)) == (1, LENGTH - 1) and np.mean(cuts) == pytest.approx(50, abs=4)


@pytest.mark.parametrize(
    ("objective", "masked", "random"), [(t2t.Bert(), 0.8, 0.1), (t2t.Mass(), 1.0, 0.0)]
)
def test_masking_has_its_rates_and_is_fresh_each_time(vocabulary, objective, masked, random):
    inputs, targets = map(np.array, _made(objective, vocabulary))
    assert (targets == WHOLE).all()
    is_mask = inputs == vocabulary.sentinel(0)
    assert is_mask.sum() / (15 * ROWS) == pytest.approx(masked, abs=0.02)
    assert ((inputs != WHOLE) & ~is_mask).sum() / (15 * ROWS) == pytest.approx(random, abs=0.02)
    assert (inputs != _made(objective, vocabulary, seed=1)[0]).any(axis=1).all()

    same, asked = map(np.array, _made(objective.for_an_encoder(), vocabulary))
    assert (same == inputs).all() and ((asked > 0).sum(axis=1) == 15).all()
    assert (np.where(asked, asked, inputs) == WHOLE).all()


def test_iid_blanks_and_dropped_tokens_restore_the_text(vocabulary):
    for inputs, targets in zip(*_made(t2t.Iid(), vocabulary), strict=True):
        kept, noise = _fillings(inputs, vocabulary), _fillings(targets, vocabulary)
        sides = (kept, noise) if inputs[0] == WHOLE[0] else (noise, kept)
        turns = itertools.zip_longest(*sides, fillvalue=[])
        assert [token for a, b in turns for token in a + b] == WHOLE[:-1]
        assert sum(map(len, noise)) == 15
        for row in (inputs, targets):
            marks = [token for token in row if token >= vocabulary.first_sentinel]
            assert marks == list(map(vocabulary.sentinel, range(len(marks))))
    for inputs, targets in zip(*_made(t2t.DropTokens(), vocabulary), strict=True):
        assert sorted(inputs[:-1] + targets[:-1]) == WHOLE[:-1] and len(targets) == 16
        assert sorted(inputs[:-1]) == inputs[:-1] and sorted(targets[:-1]) == targets[:-1]


def test_barts_corruptions(vocabulary):
    def inputs_of(**settings):
        only = t2t.Bart(**{"shuffle_sentences": False, "infilling": 0} | settings)
        inputs, targets = _made(only, vocabulary)
        assert targets == [WHOLE] * ROWS
        return [row[:-1] for row in inputs]

    mask, spans = vocabulary.sentinel(0), []
    for row in inputs_of(infilling=0.3):
        row = [9, *row, 10 + LENGTH]
        assert len(row) - row.count(mask) == 72
        assert all(b == a + 1 for a, b in itertools.pairwise(row) if mask not in (a, b))
        spans += [row[at + 1] - row[at - 1] - 1 for at, own in enumerate(row) if own == mask]
    assert np.mean(spans) == pytest.approx(2.9, abs=0.15)
    assert spans.count(0) / len(spans) == pytest.approx(np.exp(-3), abs=0.015)

    deleted = inputs_of(deletion=0.2)
    assert all(row == sorted(row) for row in deleted)
    assert np.mean(list(map(len, deleted))) == pytest.approx(80, abs=1)
    rotated = inputs_of(rotate=True)
    assert all(np.roll(row, row[0] - 10).tolist() == WHOLE[:-1] for row in rotated)
    assert len({row[0] for row in rotated}) > 90
    shuffled = np.reshape(inputs_of(shuffle_sentences=True), (ROWS, 5, 20))
    assert (np.sort(shuffled, axis=1).reshape(ROWS, -1) == WHOLE[:-1]).all()
    assert len({tuple(row[:, 0]) for row in shuffled}) > 100


def test_ul2_mixes_seven_denoisers(vocabulary):
    prefixes = {mode: vocabulary.encode(mode) for mode, _ in DENOISERS}
    seen = collections.Counter()
    for inputs, targets in zip(*_made(t2t.Ul2(), vocabulary), strict=True):
        [mode] = [mode for mode, own in prefixes.items() if inputs[: len(own)] == own]
        kept, noise = (
            _fillings(inputs[len(prefixes[mode]) :], vocabulary),
            _fillings(targets, vocabulary),
        )
        assert [t for a, b in zip(kept, noise, strict=True) for t in a + b] == WHOLE[:-1]
        size = sum(map(len, noise))
        assert mode != "[S2S]" or size <= 50
        seen[mode if mode == "[S2S]" else (mode, size, len(noise))] += 1
    assert set(seen) == {
        "[S2S]",
        *(("[NLU]", 15, spans) for spans in (5, 2)),
        *(("[NLG]", *own) for own in ((50, 17), (50, 6), (15, 1), (50, 1))),
    }
    assert all(abs(count - ROWS / 7) < 22 for count in seen.values())


def _chosen(objective, vocabulary):
    return np.array(_made(objective.for_an_encoder(), vocabulary)[1])[:, :-1] > 0


def test_word_spans_are_whole_words_of_geometric_lengths(vocabulary):
    chosen = _chosen(t2t.WordSpans(), vocabulary)
    assert (chosen[:, ::2] == chosen[:, 1::2]).all()
    assert chosen.mean() == pytest.approx(0.15, abs=0.003)
    tags = np.full((20, 5000), WORD, np.uint16)
    words, _ = t2t.WordSpans(noise_density=0.03).choose(
        {"tokens": tags, "tags": tags}, np.random.default_rng(0)
    )
    runs = [len(list(run)) for own, run in itertools.groupby(words.ravel()) if own]
    assert np.mean(runs) == pytest.approx(3.8, abs=0.3)  # As in the paper.


def test_ernie_masks_whole_entities_and_prefers_them(vocabulary):
    chosen = _chosen(t2t.EntityMasking(), vocabulary)
    entities = chosen.reshape(ROWS, 5, 20)[:, :, 6:10]
    assert (chosen[:, ::2] == chosen[:, 1::2]).all() and (entities.all(2) == entities.any(2)).all()
    assert chosen.mean() == pytest.approx(0.15, abs=0.004)
    assert entities.mean() > 2 * chosen[:, 10:20].mean() > 0


def test_salient_spans_are_entities_and_restore_the_text(vocabulary):
    for inputs, targets in zip(*_made(t2t.SalientSpans(most_noise=0.13), vocabulary), strict=True):
        spans = _fillings(targets, vocabulary)
        assert [(len(own), own[0] % 20) for own in spans] == [(4, 16)] * 3
        filled = dict(zip(targets[:-1:5], spans, strict=True))
        assert [own for token in inputs for own in filled.get(token, [token])] == WHOLE


def test_replaced_entities_are_labelled_and_never_neighbours(vocabulary):
    tokens = TOKENS + np.arange(ROWS, dtype=np.uint16)[:, None]
    true, false = (vocabulary.encode(label)[-1] for label in "10")
    made = _made(t2t.EntityReplacement(), vocabulary, tokens)
    aligned = _made(t2t.EntityReplacement().for_an_encoder(), vocabulary, tokens)[1]
    replaced = []
    for row, inputs, targets, asked in zip(tokens.tolist(), *made, aligned, strict=True):
        parts, marks = _fillings(inputs, vocabulary), targets[:-1:2]
        differs = [name != row[20 * n + 6 :][:4] for n, name in enumerate(parts[1::2])]
        assert targets[1::2] == [false if own else true for own in differs]
        assert [t for part in parts[::2] for t in part] == [
            t for n, t in enumerate(row) if not 6 <= n % 20 < 10
        ]
        assert not any(a and b for a, b in itertools.pairwise(differs))
        assert (
            [asked[inputs.index(mark)] for mark in marks]
            == targets[1::2]
            == list(filter(None, asked))
        )
        replaced += differs
    assert np.mean(replaced) == pytest.approx(0.356, abs=0.03)


def _examples(data, objective, vocabulary, count):
    [task] = prepare(tasks_of(data.for_training(objective)), vocabulary, 64, (64, 64))
    return first_examples(task.train, count, vocabulary)


def test_translation_lm_masks_both_sides_of_a_pair(vocabulary, number_files):
    data = t2t.Data(pairs=[f"en:de={number_files / 'text.en'},{number_files / 'text.de'}"])
    pairs = {f"translate English to German: {a}<extra_id_1> {b}" for a, b in number_pairs("de")}
    masked = collections.Counter()
    for inputs, targets in _examples(data, t2t.TranslationLM(), vocabulary, 300):
        joint = targets.tolist().index(vocabulary.sentinel(1))
        assert vocabulary.decode(targets) in pairs and inputs[joint] == targets[joint]
        masked.update(np.flatnonzero(inputs != targets) > joint)
        masked["all"] += len(targets) - 2
    assert min(masked[True], masked[False]) > 100
    assert (masked[True] + masked[False]) / masked["all"] == pytest.approx(0.135, abs=0.02)


def _units(text, vocabulary, flag, **tagging):
    tokens = np.array(vocabulary.encode(text))
    tags = Tagging(**tagging)(tokens, vocabulary)
    return [vocabulary.written(own) for own in np.split(tokens, np.flatnonzero(tags & flag)[1:])]


@pytest.mark.parametrize("as_bytes", [False, True])
def test_words_and_sentences_are_found_in_any_script(vocabulary, as_bytes):
    vocabulary = ByteVocabulary() if as_bytes else vocabulary
    for text in MANY_SCRIPTS:
        assert "".join(_units(text, vocabulary, WORD)).strip() == text
    words = _units("रात भर में नदी Straße ارتفع", vocabulary, WORD)
    assert [word.strip() for word in words] == "रात भर में नदी Straße ارتفع".split()
    assert len(_units("鹿鳴館猫", vocabulary, WORD)) == 4
    sentences = _units("It rose. 河水上涨。大桥封闭。", vocabulary, SENTENCE, sentences=True)
    assert [own.strip() for own in sentences] == ["It rose.", "河水上涨。", "大桥封闭。"]


def test_the_default_tagger_goes_by_looks():
    text = "Then Ann Lee saw Москва, a fine city, in 1999. 他在2021年3月读《红楼梦》和ガリバー"
    assert [(text[a:b], kind) for a, b, kind in t2t.SurfaceTagger()(text, None)] == [
        ("Then Ann Lee", "name"),
        ("Москва", "name"),
        ("a fine city", "phrase"),
        ("in 1999", "phrase"),
        ("2021年3月", "date"),
        ("红楼梦", "name"),
        ("ガリバー", "name"),
    ]


def test_annotations_take_the_taggers_place(vocabulary, tmp_path):
    text = "  In 1999 the  河水 rose.\n"
    line = {"text": text, "entities": [[15, 17, "river"]]}
    path = write_lines(tmp_path / "en.jsonl", [json.dumps(line)])
    objective = t2t.SalientSpans(most_noise=0.9)
    [(_, targets)] = _examples(t2t.Data(corpus=str(path)), objective, ByteVocabulary(), 1)
    assert ByteVocabulary().decode(targets) == "<extra_id_0>河水"

    tokens = np.array(vocabulary.encode(text))
    tags = objective.tagging(tokens, vocabulary, "en", (text, line["entities"]))
    assert vocabulary.written(tokens[kinds(tags) > 0]).strip() == "河水"

    write_lines(path, [json.dumps(line), json.dumps(line | {"entities": [[15, 99]]})])
    with pytest.raises(t2t.UserError, match=r"en\.jsonl, line 2: the entity \[15, 99\]"):
        _examples(t2t.Data(corpus=str(path)), objective, vocabulary, 1)
