"""Classification in many languages: XNLI, PAWS-X and XCOPA."""

from functools import partial
from pathlib import Path

from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks import glue, superglue
from t2t.tasks.benchmark import (
    Classify,
    Rows,
    Split,
    add_benchmark,
    json_lines,
    label_number,
    tsv,
    usual_splits,
)
from t2t.tasks.transfer import add_transfer_mixtures

_DIGITS = "0", "1", "2"
_PARAPHRASE = "different_meaning", "paraphrase"
_add = partial(add_benchmark, metrics=["accuracy"])


def _inference(row: Row) -> Case:
    label = "contradiction" if row["label"] == "contradictory" else row["label"]
    number = label_number(label, glue.INFERENCE)
    return Classify("xnli:", ("premise", "hypothesis"), _DIGITS)({**row, "label": number})


def _inference_in(language: str, row: Row) -> Case | None:
    """A row holds all its translations, or names its one language."""
    if isinstance(row["premise"], dict):
        hypotheses = dict(
            zip(*map(row["hypothesis"].get, ("language", "translation")), strict=True)
        )
        if language not in hypotheses:
            return None
        row = {**row, "premise": row["premise"][language], "hypothesis": hypotheses[language]}
    return _inference(row) if row.get("language", language) == language else None


def _read_xnli(language: str, path: Path) -> Rows:
    """XNLI's own layout, or one with columns such as `sentence1_sw`."""
    for where, row in glue.read_mnli(path):
        if "language" not in row:
            row["premise"], row["hypothesis"] = (row[f"{name}_{language}"] for name in glue.PAIR)
        yield where, row


def _add_xnli(language: str) -> str:
    train = Split(
        f"XNLI/translate-train/en-{language}-translated.tsv",
        ("xtreme_xnli", TRAIN),
        partial(tsv, header=("source1", "source2", "premise", "hypothesis", "label")),
    )
    if language == "en":
        train = Split(glue.MNLI_TRAIN.file, glue.MNLI_TRAIN.tfds, glue.read_mnli)
    return _add(
        f"xnli_{language}",
        {TRAIN: train, **usual_splits("xnli.{}.tsv", {VALIDATION: "dev", TEST: "test"}, "xnli")},
        format=partial(_inference_in, language),
        read=partial(_read_xnli, language),
        page="https://github.com/facebookresearch/XNLI",
        labels=_DIGITS,
        language=language,
    )


def _read_paws(path: Path) -> Rows:
    """Here a cell that holds a quote is quoted, as in CSV."""

    def unquoted(cell: str) -> str:
        is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
        return cell[1:-1].replace('""', '"') if is_quoted else cell

    return ((where, row | {n: unquoted(row[n]) for n in glue.PAIR}) for where, row in tsv(path))


def _add_pawsx(language: str) -> str:
    train = "train" if language == "en" else "translated_train"
    names = {TRAIN: train, VALIDATION: "dev_2k", TEST: "test_2k"}
    return _add(
        f"pawsx_{language}",
        usual_splits(f"{language}/{{}}.tsv", names, f"paws_x_wiki/{language}"),
        format=Classify("paws", glue.PAIR, _PARAPHRASE),
        read=_read_paws,
        page="https://github.com/google-research-datasets/paws/tree/master/pawsx",
        labels=_PARAPHRASE,
        language=language,
    )


def _add_xcopa(language: str) -> str:
    return _add(
        f"xcopa_{language}",
        usual_splits(f"{{}}.{language}.jsonl", {VALIDATION: "val", TEST: "test"}, None),
        format=superglue.copa,
        read=json_lines,
        page="https://github.com/cambridgeltl/xcopa",
        labels=superglue.CHOICES,
        language=language,
    )


_XNLI = "ar bg de el en es fr hi ru sw th tr ur vi zh"
add_transfer_mixtures("xnli", list(map(_add_xnli, _XNLI.split())))
add_transfer_mixtures("pawsx", list(map(_add_pawsx, "de en es fr ja ko zh".split())))
add_transfer_mixtures(
    "xcopa",
    list(map(_add_xcopa, "et ht id it qu sw ta th tr vi zh".split())),
    english="superglue_copa",
    translated=[],
)
