"""Our inputs, targets and scores against the `t5` package's, on the real files."""

import gzip
import json
import random

import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from t5.data import glue_utils, postprocessors, preprocessors
from t5.evaluation import metrics as theirs

import t2t
from support import shared_data, write_lines
from t2t import metrics
from t2t.metrics.answers import Answers

GLUE = {
    "cola": "CoLA",
    "sst2": "SST-2",
    "mrpc": "MRPC",
    "stsb": "STS-B",
    "qnli": "QNLI",
    "rte": "RTE",
}
SUPERGLUE = ["BoolQ", "CB", "COPA", "MultiRC", "ReCoRD", "RTE", "WiC"]


def _plain(name, tmp_path):
    [path] = shared_data(".").glob(f"{name}*")
    if path.suffix != ".gz":
        return path
    (plain := tmp_path / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return plain


def _builder(name, tmp_path):
    dataset, config = name.split("/")
    return tfds.builder_cls(dataset)(config=config, data_dir=tmp_path)


def _processed(builder, rows, preprocess):
    features = builder.info.features
    records = [features.serialize_example(row) for _, row in rows]
    dataset = tf.data.Dataset.from_tensor_slices(records).map(features.deserialize_example)
    return list(preprocess(dataset).as_numpy_iterator())


def _ours(name, *paths):
    [(task, split)] = t2t.Data(tasks=[name], paths=list(map(str, paths))).for_scoring(None)
    return task, split


def _compare(name, path, examples, postprocess, metric_functions, tolerance=1e-6):
    task, split = _ours(name, path)
    cases = list(task.cases(split))
    every = slice(None if "record" in name else 1)
    texts = [(task.prefix + case.input, r) for case in cases for r in case.references[every]]
    assert texts == [(e["inputs"].decode(), e["targets"].decode()) for e in examples]

    # Outputs that are right, another example's answer, nearly right, or nonsense.
    rng, answers = random.Random(0), [case.references[0] for case in cases]
    made = {
        case.input: rng.choice([right, right, rng.choice(answers), f"The {right[:-3]}", "", "?"])
        for case, right in zip(cases, answers, strict=True)
    }
    targets, outputs = [], []
    for e in examples:
        e["targets_pretokenized"] = e["targets"]
        text = e["inputs"].decode().removeprefix(task.prefix)
        targets.append(postprocess(e["targets"].decode(), example=e, is_target=True))
        outputs.append(postprocess(made[text], example=e, is_target=False))
    expected = [value for own in metric_functions for value in own(targets, outputs).values()]
    ours = Answers(cases, [made[case.input] for case in cases], task.language, task.labels)
    found = [score.value for score in metrics.measure(task.metrics, ours).values()]
    assert sorted(found[: len(expected)]) == pytest.approx(sorted(expected), abs=tolerance)


def _compare_glue(name, builder, rows, path, metric_functions):
    config = builder.builder_config
    examples = _processed(builder, rows, glue_utils.get_glue_text_preprocessor(config))
    _compare(name, path, examples, glue_utils.get_glue_postprocess_fn(config), metric_functions)


@pytest.mark.parametrize("split", ["dev", "train"])
@pytest.mark.parametrize("name", GLUE)
def test_glue(name, split, tmp_path):
    if split == "train" and name in ("qnli", "sst2"):
        pytest.skip("QNLI's is not at hand, and SST-2's is slow in TensorFlow")
    builder, path = (
        _builder(f"glue/{name}", tmp_path),
        _plain(f"glue/{GLUE[name]}/{split}", tmp_path),
    )
    sources = {"train": path, "dev_ids": write_lines(tmp_path / "none", [])}
    rows = builder._generate_examples(path, "train", sources)
    _compare_glue(f"glue_{name}", builder, rows, path, glue_utils.get_glue_metric(name))


@pytest.mark.parametrize("folder", SUPERGLUE)
def test_superglue(folder, tmp_path):
    name = folder.lower()
    builder = _builder(f"super_glue/{name}", tmp_path)
    path = _plain(f"superglue/{folder}/{'train32' if name == 'record' else 'val'}", tmp_path)
    rows, functions = (
        builder._generate_examples(path, "val"),
        glue_utils.get_super_glue_metric(name),
    )
    _compare_glue(f"superglue_{name}", builder, rows, path, functions)


@pytest.mark.parametrize(
    ("name", "dataset", "file", "preprocess"),
    [
        ("superglue_wsc", "super_glue/wsc.fixed", "superglue/WSC/val", preprocessors.wsc_simple),
        ("superglue_wsc", "super_glue/wsc.fixed", "superglue/WSC/train.", preprocessors.wsc_simple),
        ("glue_wnli", "glue/wnli", "glue/WNLI/dev", preprocessors.wnli_simple),
    ],
)
def test_pronouns(name, dataset, file, preprocess, tmp_path):
    builder, path = _builder(dataset, tmp_path), _plain(file, tmp_path)
    examples = _processed(builder, builder._generate_examples(path, "dev"), preprocess)
    _compare(name, path, examples, postprocessors.wsc_simple, [theirs.accuracy])


def test_squad(tmp_path):
    builder, path = _builder("squad/v1.1", tmp_path), _plain("squad/dev", tmp_path)
    examples = _processed(builder, builder._generate_examples(path), preprocessors.squad)
    _compare("squad", path, examples, postprocessors.qa, [theirs.squad])


def _from_columns(preprocess, *arguments, **columns):
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    return list(preprocess(dataset, *arguments).as_numpy_iterator())


def test_cnn_dailymail():
    path = shared_data("cnn_dailymail/summeval_100.jsonl")
    rows = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    columns = {name: [row[name] for row in rows] for name in ("article", "reference")}
    examples = _from_columns(preprocessors.summarize, *columns, **columns)
    # Its ROUGE is the median of a random bootstrap, and ours the plain mean.
    _compare("cnn_dailymail", path, examples, lambda text, **_: text, [theirs.rouge], 0.6)


def test_wmt():
    folder = shared_data("wmt/en-de")
    columns = {
        tag: gzip.decompress((folder / f"newstest2013.{tag}.gz").read_bytes()).splitlines()
        for tag in ("en", "de")
    }
    examples = _from_columns(preprocessors.translate, *columns, **columns)
    _compare("wmt14_en_de", folder, examples, lambda text, **_: text, [theirs.bleu])
