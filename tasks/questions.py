"""Extractive question answering: SQuAD, and XQuAD, MLQA and TyDi QA in each of their languages."""

import re
import string
from functools import partial
from pathlib import Path

import regex

from t2t import files
from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.languages import language_name
from t2t.metrics.answers import Case
from t2t.tasks.benchmark import Rows, Split, add_benchmark
from t2t.tasks.transfer import add_transfer_mixtures

_T5_PUNCTUATION = regex.compile(f"[{re.escape(string.punctuation)}]")
_MT5_PUNCTUATION = regex.compile(r"[^_ \t\n\f\r\p{L}\p{M}\p{N}]")
_SPACES = re.compile(r"[ \t\n\f\r]+")


def _read(path: Path) -> Rows:
    questions: dict[str, Row] = {}
    for article in files.read_json_value(path)["data"]:
        for paragraph in article["paragraphs"]:
            for own in paragraph["qas"]:
                # Some files list a question once for each of its answers.
                fresh = {**own, "context": paragraph["context"], "answers": {"text": []}}
                answers = questions.setdefault(own["id"], fresh)["answers"]
                answers["text"] += [answer["text"] for answer in own["answers"]]
    return ((f"question {name}", row) for name, row in questions.items())


def _question(row: Row, punctuation: regex.Pattern = _MT5_PUNCTUATION) -> Case:
    """Spaces around punctuation make an answer the same tokens as its place in the context."""

    def spaced(text: str) -> str:
        return _SPACES.sub(" ", punctuation.sub(r" \g<0> ", text))

    text = f"question: {spaced(row['question'])} context: {spaced(row['context'])}"
    return Case(_SPACES.sub(" ", text), list(map(spaced, row["answers"]["text"])))


_OFFICIAL = {"exact_match": "squad_match", "f1": "squad_f1"}
_EXTRA = {"word_f1": "word_f1", "off_context": "off_context"}
_SQUAD_TRAIN = Split("train-v1.1.json", ("squad/v1.1", TRAIN))
_add = partial(add_benchmark, format=_question, read=_read, metrics=_OFFICIAL | _EXTRA)

_add(
    "squad",
    {TRAIN: _SQUAD_TRAIN, VALIDATION: Split("dev-v1.1.json", ("squad/v1.1", VALIDATION))},
    format=partial(_question, punctuation=_T5_PUNCTUATION),
    page="https://rajpurkar.github.io/SQuAD-explorer/",
    metrics=_OFFICIAL,
)


def _squad_in(language: str) -> Split:
    """Machine-translated for XTREME (Hu et al. 2020)."""
    if language == "en":
        return _SQUAD_TRAIN
    name = f"squad.translate.train.en-{language}.json"
    return Split(name, (f"xquad/{language}", "translate-train"))


def _add_xquad(language: str) -> str:
    test = Split(f"xquad.{language}.json", (f"xquad/{language}", TEST))
    page = "https://github.com/google-deepmind/xquad"
    splits = {TRAIN: _squad_in(language), TEST: test}
    return _add(f"xquad_{language}", splits, language=language, page=page)


def _add_mlqa(language: str) -> str:
    name, tfds = f"context-{language}-question-{language}.json", f"mlqa/{language}"
    return _add(
        f"mlqa_{language}",
        {
            TRAIN: _squad_in(language),
            VALIDATION: Split(f"dev-{name}", (tfds, VALIDATION)),
            TEST: Split(f"test-{name}", (tfds, TEST)),
        },
        language=language,
        page="https://github.com/facebookresearch/MLQA",
        metrics={"exact_match": "mlqa_match", "f1": "mlqa_f1", **_EXTRA},
    )


_TYDI = "ar bn en fi id ko ru sw te".split()
_add_tydi = partial(_add, page="https://github.com/google-research-datasets/tydiqa")


def _add_tydiqa(language: str) -> str:
    start = f"{'bengali' if language == 'bn' else language_name(language).lower()}-"

    def own_question(row: Row) -> Case | None:
        return _question(row) if row["id"].startswith(start) else None

    splits = {
        split: Split(f"tydiqa-goldp-v1.1-{name}.json", ("tydi_qa/goldp", split))
        for split, name in ((TRAIN, "train"), (VALIDATION, "dev"))
    }
    return _add_tydi(f"tydiqa_{language}", splits, format=own_question, language=language)


def _add_translated_tydiqa(language: str) -> str:
    tfds = "tydi_qa/goldp", f"translate-train-{language}"
    splits = {TRAIN: Split(f"tydiqa.translate.train.en-{language}.json", tfds)}
    return _add_tydi(f"tydiqa_translated_{language}", splits, language=language)


add_transfer_mixtures("xquad", list(map(_add_xquad, "ar de el en es hi ru th tr vi zh".split())))
add_transfer_mixtures("mlqa", list(map(_add_mlqa, "ar de en es hi vi zh".split())))
add_transfer_mixtures(
    "tydiqa",
    list(map(_add_tydiqa, _TYDI)),
    translated=[_add_translated_tydiqa(language) for language in _TYDI if language != "en"],
)
