import collections
import itertools
import json
import re

import numpy as np
import pytest
import seqio
import tensorflow as tf

import t2t
from support import MANY_SCRIPTS, ROOT, SMALL_MODEL, number_pairs, run_cli, write_lines
from t2t import tasks
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.tasks import tasks_of

LENGTHS = {"inputs": 32, "targets": 32}


@pytest.fixture(autouse=True)
def registries(vocabulary):
    before = {kind: set(kind.names()) for kind in (seqio.TaskRegistry, seqio.MixtureRegistry)}
    tasks.use_vocabulary(vocabulary)
    yield
    tasks.FEATURES["inputs"].vocabulary.bound = None
    for kind, names in before.items():
        for name in set(kind.names()) - names:
            kind.remove(name)


def _blend(name, vocabulary):
    groups = t2t.Data(tasks=[name]).for_training(t2t.SpanCorruption())
    return Blend(
        groups, prepare(tasks_of(groups), vocabulary, 32, (64, 64)), vocabulary, t2t.Mixing()
    )


def _add_plain(
    name, pairs, *preprocessors, vocabulary=None, tokenize=seqio.preprocessors.tokenize, **more
):
    def dataset(split, shuffle_files, seed=None):
        inputs, targets = zip(*pairs, strict=True)
        return tf.data.Dataset.from_tensor_slices(
            {"inputs": list(inputs), "targets": list(targets)}
        )

    feature = seqio.Feature(vocabulary or seqio.ByteVocabulary())
    return seqio.TaskRegistry.add(
        name,
        source=seqio.FunctionDataSource(dataset, ["train", "validation"]),
        preprocessors=[*preprocessors, tokenize, seqio.preprocessors.append_eos],
        output_features={"inputs": feature, "targets": feature},
        **more,
    )


def test_get_dataset_gives_the_tokens_that_training_uses(vocabulary):
    pairs = [*number_pairs("de")[:5], ("", "")]
    task = tasks.add_translation("ours", {"train": lambda: pairs}, source="en", target="de")
    assert isinstance(task, seqio.Task) and task.supports_caching
    converter = seqio.EncDecFeatureConverter(pack=False)
    rows = list(
        seqio.get_dataset("ours", {"inputs": 64, "targets": 32}, converter).as_numpy_iterator()
    )
    pool = _blend("ours", vocabulary).tasks[0].train
    assert len(rows) == len(pool) == 6
    for index, row in enumerate(rows):
        for name, tokens in zip(
            ("encoder_input", "decoder_target"), pool.get(index, 0), strict=True
        ):
            np.testing.assert_array_equal(np.trim_zeros(row[f"{name}_tokens"]), tokens)
    assert (
        vocabulary.decode(rows[0]["encoder_input_tokens"])
        == f"translate English to German: {pairs[0][0]}"
    )


def test_get_dataset_corrupts_a_corpus_and_mixes_its_languages(tmp_path, vocabulary):
    write_lines(tmp_path / "zh-Hant.txt", MANY_SCRIPTS[3:4] * 30)
    write_lines(tmp_path / "en.txt", [text for text, _ in number_pairs("de")[:100]])
    tasks.add_corpus("web", tmp_path)
    converter = seqio.EncDecFeatureConverter(pack=False)
    rows = seqio.get_dataset("web", LENGTHS, converter, num_epochs=None, seed=0).take(60)
    inputs = [row["encoder_input_tokens"] for row in rows.as_numpy_iterator()]
    assert all(row[-1] == 1 and vocabulary.sentinel(0) in row for row in inputs)
    assert 10 < sum("河" in vocabulary.decode(row) for row in inputs) < 50


def test_built_in_tasks_work_in_seqio_and_keep_their_splits_apart():
    converter = seqio.EncDecFeatureConverter(pack=True)
    [row] = seqio.get_dataset(
        "cldr_en_ja", {"inputs": 256, "targets": 256}, converter, "test"
    ).take(1)
    assert row["decoder_segment_ids"].numpy().max() > 1
    for task in t2t.Data(tasks=["cldr"]).all_tasks():
        train, test = ({text for text, _ in task.records(split)} for split in ("train", "test"))
        assert len(test) > 100 and not train & test


def test_a_mixtures_stated_rates_are_kept(vocabulary):
    _add_plain("a", number_pairs("de")[:30])
    _add_plain("b", number_pairs("de")[:10])
    tasks.add_task("c", {"train": lambda: [("x", "y")]})
    seqio.MixtureRegistry.add("inner", ["a", "b"], default_rate=seqio.mixing_rate_num_examples)
    tasks.add_mixture("outer", {"inner": 2, "c": 1, "b": 1})
    assert _blend("outer", vocabulary).shares() == pytest.approx(
        {"a": 0.375, "b": 0.375, "c": 0.25}
    )


def test_random_preprocessors_are_drawn_afresh_and_resume_exactly(vocabulary):
    @seqio.map_over_dataset(num_seeds=1)
    def add_noise(example, seed):
        noise = tf.random.stateless_uniform([], seed, 0, 10**6, tf.int32)
        return {**example, "targets": tf.strings.as_string(noise)}

    _add_plain("noisy", number_pairs("de")[:8], add_noise)
    blends = [_blend("noisy", vocabulary) for _ in range(2)]
    first, second = (b.stream(b.shares(), BatchShape(8, 16, 16, packed=False), 0) for b in blends)
    seen = collections.defaultdict(set)
    for batch in itertools.islice(first, 10):
        for inputs, targets in zip(batch.inputs, batch.targets, strict=True):
            seen[vocabulary.decode(inputs)].add(vocabulary.decode(targets))
    assert set(seen) == {text for text, _ in number_pairs("de")[:8]}
    assert {len(targets) for targets in seen.values()} == {10}
    second.set_state([first.get_state()])
    np.testing.assert_array_equal(next(first), next(second))


def test_a_task_that_insists_on_another_vocabulary_is_refused(vocabulary):
    def own_tokenize(dataset):
        return dataset.map(lambda e: {k: seqio.ByteVocabulary().encode_tf(v) for k, v in e.items()})

    _add_plain("stubborn", [("a", "b")], tokenize=own_tokenize)
    with pytest.raises(t2t.UserError, match="not the model's"):
        _blend("stubborn", vocabulary)


def test_a_plain_task_trains_with_its_own_vocabulary_and_metric(tmp_path, vocabulary):
    (tmp_path / "own.model").write_bytes(vocabulary.model)
    _add_plain(
        "plain",
        [("one", "eins"), ("two", "zwei")],
        vocabulary=seqio.SentencePieceVocabulary(str(tmp_path / "own.model")),
        postprocess_fn=lambda text, **_: text.upper(),
        metric_fns=[
            lambda targets, predictions: {
                "right": 100 * (predictions == targets == ["EINS", "ZWEI"])
            }
        ],
    )
    run_cli("finetune", "--task", "plain", *SMALL_MODEL, "--steps", 60, "--out", tmp_path / "run")
    assert (tmp_path / "run" / "vocabulary.model").read_bytes() == vocabulary.model
    scores = json.loads(run_cli("evaluate", tmp_path / "run", "--task", "plain", "--json"))
    assert scores == {"plain": {"right": 100, "examples": 2}}


def test_the_guides_example_trains_and_evaluates(tmp_path):
    guide = (ROOT / "docs" / "tasks.md").read_text(encoding="utf-8")
    path = write_lines(
        tmp_path / "my_tasks.py", [re.search(r"```python\n(.*?)```", guide, re.S)[1]]
    )
    data = ["--import", path, "--task", "spell"]
    assert "spell" in run_cli("tasks", "--import", path).split()
    run_cli("finetune", *data, *SMALL_MODEL, "--steps", 300, "--out", tmp_path / "run")
    assert (
        json.loads(run_cli("evaluate", tmp_path / "run", *data, "--json"))["spell"]["exact_match"]
        > 50
    )
