"""SuperGLUE (Wang et al. 2019), in T5's formats."""

import re
from functools import partial
from pathlib import Path

from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks import referents
from t2t.tasks.benchmark import (
    Classify,
    Rows,
    Split,
    add_benchmark,
    blocks,
    join_fields,
    json_lines,
    usual_splits,
)
from t2t.tasks.glue import ENTAILMENT, PAIR
from t2t.tasks.helpers import add_mixture

CHOICES = "choice1", "choice2"
copa = Classify("copa", (*CHOICES, "premise", "question"), CHOICES)

_TRUTH = "False", "True"
_rte = Classify("rte", ("hypothesis", "premise"), ENTAILMENT)
_cb = Classify("cb", _rte.fields, ("entailment", "contradiction", "neutral"))
_add = partial(add_benchmark, page="https://super.gluebenchmark.com/tasks")


def _splits(folder: str, config: str) -> dict[str, Split]:
    names = {TRAIN: "train", VALIDATION: "val", TEST: "test"}
    return usual_splits(f"{folder}/{{}}.jsonl", names, f"super_glue/{config}")


def _read_multirc(path: Path) -> Rows:
    for where, row in json_lines(path):
        for question in row["passage"]["questions"]:
            shared = {
                "paragraph": row["passage"]["text"],
                "question": question["question"],
                "idx": {"paragraph": row["idx"], "question": question["idx"]},
            }
            for answer in question["answers"]:
                yield where, {**shared, "answer": answer["text"], "label": answer.get("label")}


def _multirc(row: Row) -> Case:
    case = Classify("multirc", ("question", "answer", "paragraph"), _TRUTH)(row)
    text = re.sub("</?b>", "", case.input.replace("<br>", " "))
    return Case(text, case.references, group=(row["idx"]["paragraph"], row["idx"]["question"]))


def _read_record(path: Path) -> Rows:
    for where, row in json_lines(path):
        text = row["passage"]["text"]
        names = {text[span["start"] : span["end"] + 1] for span in row["passage"]["entities"]}
        for query in row["qas"]:
            answers = sorted({answer["text"] for answer in query.get("answers", ())})
            yield where, {**query, "passage": text, "entities": sorted(names), "answers": answers}


def _record(row: Row) -> Case:
    passage = re.sub("(?<=[.?!\"'])\n@highlight\n", " ", row["passage"])
    fields = {
        "query": row["query"],
        "entities": ", ".join(row["entities"]),
        "passage": passage.replace("\n@highlight\n", ". "),
    }
    return Case(join_fields("record", fields, list(fields)), row["answers"])


def _read_wsc(path: Path) -> Rows:
    """Mends, as TFDS's `wsc.fixed` does, spans that differ from the text in case or a stop."""
    for where, row in json_lines(path):
        row |= row["target"]
        for name in ("span1_text", "span2_text"):
            span = row[name].rstrip(".").replace("\n", " ")
            fitting = [own for own in (span, span[0].swapcase() + span[1:]) if own in row["text"]]
            if row[name] not in row["text"] and fitting:
                row[name] = fitting[0]
        yield where, row


def _read_pronouns(path: Path) -> Rows:
    for where, (sentence, pronoun, listed, right) in blocks(path):
        candidates = [candidate.strip() for candidate in listed.split(",")]
        fields = {"sentence": sentence.strip(), "pronoun": pronoun.strip()}
        yield where, {**fields, "candidates": candidates, "label": candidates.index(right.strip())}


_ACCURACY = ["accuracy"]
_CLASSIFICATION: dict[str, tuple] = {
    "BoolQ": (Classify("boolq", ("passage", "question"), _TRUTH), _ACCURACY),
    "CB": (_cb, ["f1", "accuracy"]),
    "COPA": (copa, _ACCURACY),
    "RTE": (_rte, _ACCURACY),
    "WiC": (Classify("wic", (*PAIR, "word"), _TRUTH), _ACCURACY),
}
TASKS = [
    _add(
        f"superglue_{format.prefix}",
        _splits(folder, format.prefix),
        format=format,
        read=json_lines,
        labels=format.labels,
        metrics=metrics,
    )
    for folder, (format, metrics) in _CLASSIFICATION.items()
]
TASKS += [
    _add(
        "superglue_multirc",
        _splits("MultiRC", "multirc"),
        format=_multirc,
        read=_read_multirc,
        labels=_TRUTH,
        metrics={"f1": "f1", "exact_match": "group_match"},
    ),
    _add(
        "superglue_record",
        _splits("ReCoRD", "record"),
        format=_record,
        read=_read_record,
        every_reference=True,
        metrics={"f1": "squad_f1", "exact_match": "squad_match"},
    ),
    _add(
        "superglue_wsc",
        _splits("WSC", "wsc.fixed"),
        format=referents.from_spans,
        read=_read_wsc,
        metrics={"accuracy": "referent_accuracy"},
    ),
    add_benchmark(
        "dpr",
        usual_splits("{}.c.txt", {TRAIN: "train"}, "definite_pronoun_resolution"),
        format=referents.from_candidates,
        read=_read_pronouns,
        page="https://www.hlt.utdallas.edu/~vince/data/emnlp12/",
        metrics=_ACCURACY,
    ),
]
add_mixture("superglue", dict.fromkeys(TASKS, float))


def _broad_coverage(row: Row) -> Case:
    return _rte({**row, "premise": row["sentence1"], "hypothesis": row["sentence2"]})


for _letter, _format, _metric in (("b", _broad_coverage, "matthews"), ("g", _rte, "accuracy")):
    _add(
        f"superglue_ax{_letter}",
        {TEST: Split(f"AX-{_letter}/AX-{_letter}.jsonl", (f"super_glue/ax{_letter}", TEST))},
        format=_format,
        read=json_lines,
        labels=ENTAILMENT,
        metrics=[_metric],
        family=None,
    )
