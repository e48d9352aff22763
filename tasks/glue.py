"""GLUE (Wang et al. 2018), in T5's formats."""

from functools import partial
from pathlib import Path

import numpy as np

from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks import referents
from t2t.tasks.benchmark import Classify, Rows, Split, add_benchmark, join_fields, tsv, usual_splits
from t2t.tasks.helpers import add_mixture

PAIR = "sentence1", "sentence2"
ENTAILMENT = "entailment", "not_entailment"
INFERENCE = "entailment", "neutral", "contradiction"
read_mnli = partial(tsv, premise="sentence1", hypothesis="sentence2", label="gold_label")

_FILES = {TRAIN: "train", VALIDATION: "dev", TEST: "test"}
_add = partial(add_benchmark, page="https://gluebenchmark.com/tasks")


def _read_cola(path: Path) -> Rows:
    rows = tsv(path, header=("source", "label", "mark", "sentence"))
    is_test = next(rows, ("", {}))[1].get("source") == "index"
    return tsv(path, header=() if is_test else ("source", "label", "mark", "sentence"))


def _similarity(row: Row) -> Case:
    # In float32, as T5 has it, since that decides where a tie rounds to.
    score = np.float32(row.get("label", -1))
    references = [f"{np.round(score * 5) / 5:.1f}"] if score >= 0 else []
    return Case(join_fields("stsb", row, PAIR), references)


_read_mrpc = partial(tsv, sentence1="#1 String", sentence2="#2 String", label="Quality")
_read_qqp = partial(tsv, label="is_duplicate")
_BOTH = "f1", "accuracy"

# Name: the folder, its reader, the fields, the labels and the metrics.
_CLASSIFICATION: dict[str, tuple] = {
    "cola": ("CoLA", _read_cola, ["sentence"], ("unacceptable", "acceptable"), ["matthews"]),
    "sst2": ("SST-2", tsv, ["sentence"], ("negative", "positive"), ["accuracy"]),
    "mrpc": ("MRPC", _read_mrpc, PAIR, ("not_equivalent", "equivalent"), _BOTH),
    "qqp": ("QQP", _read_qqp, ["question1", "question2"], ("not_duplicate", "duplicate"), _BOTH),
    "qnli": ("QNLI", tsv, ["question", "sentence"], ENTAILMENT, ["accuracy"]),
    "rte": ("RTE", tsv, PAIR, ENTAILMENT, ["accuracy"]),
}
TASKS = [
    _add(
        f"glue_{name}",
        usual_splits(f"{folder}/{{}}.tsv", _FILES, f"glue/{name}"),
        format=Classify(name, fields, labels),
        read=read,
        labels=labels,
        metrics=metrics,
    )
    for name, (folder, read, fields, labels, metrics) in _CLASSIFICATION.items()
]

_add_mnli = partial(
    _add,
    format=Classify("mnli", ["hypothesis", "premise"], INFERENCE),
    read=read_mnli,
    labels=INFERENCE,
    metrics=["accuracy"],
)
MNLI_TRAIN = Split("MNLI/train.tsv", ("glue/mnli", TRAIN))


def _mnli_splits(genres: str) -> dict[str, Split]:
    return {
        split: Split(f"MNLI/{_FILES[split]}_{genres}.tsv", ("glue/mnli", f"{split}_{genres}"))
        for split in (VALIDATION, TEST)
    }


TASKS += [
    _add(
        "glue_stsb",
        usual_splits("STS-B/{}.tsv", _FILES, "glue/stsb"),
        format=_similarity,
        read=partial(tsv, label="score"),
        labels=[f"{fifths / 5:.1f}" for fifths in range(26)],
        metrics=["pearson", "spearman"],
    ),
    _add_mnli("glue_mnli", {TRAIN: MNLI_TRAIN, **_mnli_splits("matched")}),
    _add_mnli("glue_mnli_mismatched", _mnli_splits("mismatched"), counts_as="glue_mnli"),
    # Its training set shares sentences with its validation set, so T5 only evaluates on it.
    _add(
        "glue_wnli",
        usual_splits("WNLI/{}.tsv", {VALIDATION: "dev", TEST: "test"}, "glue/wnli"),
        format=referents.from_inference,
        read=tsv,
        metrics={"accuracy": "referent_accuracy"},
    ),
]
_add_mnli("glue_ax", {TEST: Split("diagnostic/diagnostic.tsv", ("glue/ax", TEST))}, family=None)
add_mixture("glue", dict.fromkeys(TASKS, float))
