"""Closed-book questions (Roberts et al. 2020): Natural Questions, WebQuestions and TriviaQA."""

from functools import partial
from pathlib import Path

from t2t import files
from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks.benchmark import Rows, Split, add_benchmark, json_lines, usual_splits
from t2t.tasks.helpers import add_mixture


def _question(prefix: str, row: Row) -> Case:
    """The first answer is the one to train on. Any is right."""
    answers = row["answers"] if "answers" in row else row["answer"]
    if isinstance(answers, dict):
        answers = [answers["value"], *answers["aliases"]]
    if isinstance(answers, str):
        raise ValueError("its answers should be a list")
    known = [answer for answer in answers if answer not in ("", "<unk>")]
    return Case(f"{prefix} question: " + row["question"], known)


def _web_questions(path: Path) -> Rows:
    for number, row in enumerate(files.read_json_value(path), 1):
        yield f"item {number}", {"question": row["qText"], "answers": row["answers"]}


def _trivia(path: Path) -> Rows:
    for number, row in enumerate(files.read_json_value(path)["Data"], 1):
        answer = row.get("Answer", {"Value": "", "Aliases": []})
        answers = [answer["Value"], *answer["Aliases"]]
        yield f"item {number}", {"question": row["Question"], "answers": answers}


_add = partial(
    add_benchmark, metrics={"exact_match": "squad_match", "f1": "squad_f1"}, family="closed_book"
)
_NAMES = {TRAIN: "train", VALIDATION: "dev"}
_add(
    "nq_open",
    usual_splits("NQ-open.{}.jsonl", _NAMES, "natural_questions_open"),
    format=partial(_question, "nq"),
    read=json_lines,
    page="https://github.com/google-research-datasets/natural-questions",
)
_add(
    "webquestions",
    {
        TRAIN: Split("webquestions/trainmodel.json", ("web_questions", TRAIN)),
        VALIDATION: Split("webquestions/val.json"),
        TEST: Split("webquestions/test.json", ("web_questions", TEST)),
    },
    format=partial(_question, "wq"),
    read=_web_questions,
    page="https://github.com/brmson/dataset-factoid-webquestions",
)
_add(
    "triviaqa",
    usual_splits("unfiltered-web-{}.json", _NAMES, "trivia_qa/unfiltered.nocontext"),
    format=partial(_question, "trivia_qa"),
    read=_trivia,
    page="https://nlp.cs.washington.edu/triviaqa/",
)
add_mixture("closed_book", ["nq_open", "webquestions", "triviaqa"])
