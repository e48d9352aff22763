"""Named entities, their types and the relations between them, all as text."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from t2t import files
from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.metrics.sets import SPAN_SEPARATOR, TYPE_SEPARATOR
from t2t.tasks.benchmark import Rows, Split, add_benchmark, blocks, usual_splits
from t2t.tasks.helpers import add_mixture
from t2t.tasks.transfer import add_transfer_mixtures

_FILES = {TRAIN: "train", VALIDATION: "dev", TEST: "test"}


def _spans(tokens: Sequence[str], tags: Sequence[str]) -> list[str]:
    """`PER: Ada Lovelace`, from IOB2 tags. An I with no beginning starts a span too."""
    spans: list[str] = []
    for token, tag, before in zip(tokens, tags, ["O", *tags], strict=False):
        if not re.fullmatch(r"O|[BI]-\w+", tag):
            raise ValueError(f"{tag!r} is no IOB2 tag")
        if tag[0] == "I" and tag[2:] == before[2:]:
            spans[-1] += f" {token}"
        elif tag != "O":
            spans.append(f"{tag[2:]}: {token}")
    return spans


def _read_tags(path: Path) -> Rows:
    """WikiAnn's `de:word TAG`, or Universal NER's `number word TAG ...` after comments."""
    for where, lines in blocks(path):
        rows = [line.split("\t") for line in lines if not line.startswith(("#", "-DOCSTART-"))]
        tagged = [row[1:3] if len(row) > 2 else (row[0].partition(":")[2], row[1]) for row in rows]
        if tagged:
            tokens, tags = zip(*tagged, strict=True)
            yield where, {"tokens": tokens, "spans": _spans(tokens, tags) or ["None"]}


def _tagging(row: Row) -> Case:
    return Case(f"tag: {' '.join(row['tokens'])}", [SPAN_SEPARATOR.join(row["spans"])])


_add_tagging = partial(add_benchmark, format=_tagging, read=_read_tags, metrics={"f1": "span_f1"})
_XTREME = """af ar bg bn de el en es et eu fa fi fr he hi hu id it ja jv ka kk ko ml mr ms my nl pt
ru sw ta te th tl tr ur vi yo zh"""
_wikiann = [
    _add_tagging(
        f"ner_{language}",
        usual_splits(f"{language}/{{}}", _FILES, f"wikiann/{language}"),
        page="https://github.com/afshinrahimi/mmner",
        language=language,
    )
    for language in _XTREME.split()
]
add_transfer_mixtures("ner", _wikiann, translated=[])

_universal = [
    _add_tagging(
        f"uner_{bank}",
        usual_splits(f"{bank}-ud-{{}}.iob2", {TEST: "test"} if "pud" in bank else _FILES, None),
        page="https://www.universalner.org",
        language=bank[:2],
    )
    for bank in "en_ewt de_pud en_pud pt_pud ru_pud sv_pud zh_pud".split()
]
add_mixture("uner", _universal)


def _relation(row: Row) -> Case:
    return Case(f"relation: {row['marked']}", [row["label"]])


def _read_semeval(path: Path) -> Rows:
    for where, (numbered, label, *_) in blocks(path):
        # T5's vocabulary has no angle brackets.
        text = numbered.split("\t")[1].strip()[1:-1]
        text = re.sub(r"</e([12])>", r" [/E\1]", re.sub(r"<e([12])>", r"[E\1] ", text))
        yield where, {"marked": text, "label": label.strip()}


def _read_fewrel(path: Path, names_path: Path) -> Rows:
    names = files.read_json_value(names_path)
    by_relation = files.read_json_value(path)
    # A sentence of each relation in turn, so that the first few are a fair sample.
    for number in range(max(map(len, by_relation.values()))):
        for relation, rows in by_relation.items():
            for row in rows[number : number + 1]:
                tokens = list(row["tokens"])
                for mark, (_, _, (places, *_)) in (("E1", row["h"]), ("E2", row["t"])):
                    tokens[places[0]] = f"[{mark}] {tokens[places[0]]}"
                    tokens[places[-1]] += f" [/{mark}]"
                marked = {"marked": " ".join(tokens), "label": names[relation][0]}
                yield f"sentence {number + 1} of {relation}", marked


add_benchmark(
    "semeval2010",
    {TRAIN: Split("TRAIN_FILE.TXT"), TEST: Split("TEST_FILE_FULL.TXT")},
    format=_relation,
    read=_read_semeval,
    page="https://github.com/sahitya0000/Relation-Classification",
    metrics={"f1": "relation_f1"},
)
add_benchmark(
    "fewrel",
    {
        TRAIN: Split(("train_wiki.json", "pid2name.json")),
        VALIDATION: Split(("val_wiki.json", "pid2name.json")),
    },
    format=_relation,
    read=_read_fewrel,
    page="https://github.com/thunlp/FewRel",
    metrics={"accuracy": "accuracy", "f1": "macro_f1"},
)


def _read_mentions(path: Path) -> Rows:
    return ((f"item {n}", row) for n, row in enumerate(files.read_json_value(path), 1))


def _typing(row: Row) -> Case:
    text, start, end = row["sent"], row["start"], row["end"]
    marked = f"{text[:start]}[E] {text[start:end]} [/E]{text[end:]}"
    return Case(f"type: {marked}", [TYPE_SEPARATOR.join(sorted(row["labels"]))])


for _name, _folder in (("open_entity", "OpenEntity"), ("figer", "FIGER")):
    add_benchmark(
        _name,
        usual_splits(f"{_folder}/{{}}.json", _FILES, None),
        format=_typing,
        read=_read_mentions,
        page="https://github.com/thunlp/ERNIE",
        metrics={"accuracy": "types_match", "f1": "types_f1", "macro_f1": "types_macro_f1"},
    )
