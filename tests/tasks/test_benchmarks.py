import gzip
import json

import pytest
import seqio

import t2t
from benchmark_files import SAMPLES, write_samples
from support import SMALL_MODEL, cli_error, run_cli, shared_data, write_lines
from t2t import tasks
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.tasks import tasks_of


def _cases(name, *paths, split=None):
    [(task, split)] = t2t.Data(tasks=[name], paths=list(map(str, paths))).for_scoring(split)
    return list(task.cases(split))


def _rte(path, word="entailment", rows=1):
    lines = [f"P{n}\tH\t{word}" for n in range(rows)]
    return write_lines(path, ["sentence1\tsentence2\tlabel", *lines])


@pytest.mark.parametrize("name", SAMPLES)
def test_each_layout_gives_t5s_text(name, tmp_path):
    first, *_ = _cases(name, write_samples(tmp_path), split="train" if name == "dpr" else None)
    assert (first.input, first.references) == SAMPLES[name][2:]


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "glue_cola": 1043,
        "glue_mrpc": 408,
        "glue_qnli": 5463,
        "superglue_multirc": 4848,
        "superglue_wic": 638,
        "xquad_zh": 1190,
        "xcopa_sw": 100,
        "wsc273": 273,
        "nq_open": 3610,
        "webquestions": 755,
        "uner_zh_pud": 1000,
        "fewrel": 11200,
        "semeval2010": 2717,
        "wmt14_de_en": 3000,
        "flores_zho_Hans_ar": 1012,
        "ntrex_en_zh": 1997,
    }.items(),
)
def test_real_files_are_found_and_read_whole(name, count):
    cases = _cases(name, shared_data("."))
    assert len(cases) == count and all(case.references for case in cases)


def test_a_closed_book_question_trains_on_one_answer_and_accepts_all(tmp_path):
    rows = [{"Question": "Who?", "Answer": {"Value": "Ann Lee", "Aliases": ["Lee"]}}]
    path = write_lines(tmp_path / "unfiltered-web-dev.json", [json.dumps({"Data": rows})])
    [(task, split)] = t2t.Data(tasks=["triviaqa"], paths=[str(path)]).for_scoring(None)
    assert list(task.records(split)) == [("trivia_qa question: Who?", "Ann Lee")]
    assert next(task.cases(split)).references == ["Ann Lee", "Lee"]


def test_a_file_or_any_folder_near_it_will_do(tmp_path):
    file = _rte(tmp_path / "a[1]" / "glue" / "RTE" / "dev.tsv")
    (renamed := tmp_path / "mine.tsv.gz").write_bytes(gzip.compress(file.read_bytes()))
    for path in (file, renamed, *file.parents[:3], _rte(tmp_path / "x" / "dev.tsv").parent):
        assert len(_cases("glue_rte", path)) == 1


def test_one_tasks_files_are_not_taken_for_anothers(tmp_path, messages):
    folder = _rte(tmp_path / "RTE" / "dev.tsv").parent
    chosen = t2t.Data(tasks=["glue"], paths=[str(folder)]).for_scoring(None)
    assert [task.name for task, _ in chosen] == ["glue_rte"]
    assert "not scored: glue_cola" in messages[-1]
    _rte(tmp_path / "one" / "new" / "RTE" / "dev.tsv")
    _rte(tmp_path / "one" / "old" / "RTE" / "dev.tsv")
    with pytest.raises(t2t.UserError, match="both fit"):
        _cases("glue_rte", tmp_path / "one")


def test_missing_and_wrong_data_say_what_to_do(tmp_path, trained_run):
    def error(*flags):
        return cli_error("evaluate", trained_run, "--task", "glue_rte", *flags)

    assert all(hint in error() for hint in ("gluebenchmark.com", "RTE/dev.tsv", "--download"))
    assert "bad.tsv, line 2" in error("--data", _rte(tmp_path / "bad.tsv", "maybe"))
    short = write_lines(tmp_path / "short.tsv", ["sentence1\tsentence2\tlabel", "P\tH"])
    assert "line 2" in error("--data", short)
    assert "has no 'sentence1'" in error("--data", write_lines(tmp_path / "x.tsv", ["a", "b"]))
    assert "flores_en_de" in cli_error("tasks", "flores_english")


def test_training_takes_true_referents_and_every_answer(tmp_path):
    write_samples(tmp_path)
    data = t2t.Data(tasks=["superglue_wsc", "superglue_record"], paths=[str(tmp_path)])
    wsc, record = (list(task.records(split)) for task, split in data.for_scoring(None))
    assert wsc == [] and [target for _, target in record] == ["Al", "Bo"]


def test_zero_shot_trains_on_english_with_a_little_of_the_corpus(tmp_path, vocabulary):
    rows = ["id\tsentence1\tsentence2\tlabel", *(f"{n}\ta{n}\tb\t1" for n in range(40))]
    for name in ("en/train", "de/dev_2k", "de/translated_train"):
        write_lines(tmp_path / "paws" / f"{name}.tsv", rows)
    write_lines(tmp_path / "corpus" / "de.txt", ["eins zwei drei."] * 20 + ["vier fünf."] * 200)
    data = t2t.Data(
        tasks=["pawsx_zero_shot"], paths=[str(tmp_path / "paws")], corpus=str(tmp_path / "corpus")
    )
    groups = data.for_training(t2t.SpanCorruption(target_sentinels=False))
    prepared = prepare(tasks_of(groups), vocabulary, 32, (64, 64))
    blend = Blend(groups, prepared, vocabulary, t2t.Mixing(corpus_share=0.01))
    assert blend.shares() == pytest.approx({"de": 0.01, "pawsx_en": 0.99, "pawsx_de": 0})
    assert len(next(task for task in prepared if task.name == "pawsx_de").validation) == 40


def test_a_benchmark_trains_and_is_scored_with_saved_predictions(tmp_path):
    _rte(tmp_path / "RTE" / "train.tsv", rows=60)
    _rte(tmp_path / "RTE" / "dev.tsv", rows=7)
    write_lines(tmp_path / "RTE" / "test.tsv", ["sentence1\tsentence2", "P\tH"])
    data, run = ["--task", "glue_rte", "--data", tmp_path], tmp_path / "run"
    run_cli("finetune", *data, *SMALL_MODEL, "--steps", 40, "--out", run)
    scores = json.loads(run_cli("evaluate", run, *data, "--batch-size", 3, "--json"))
    assert scores == {"glue_rte": {"accuracy": 100, "examples": 7}}
    saved = (run / "predictions" / "glue_rte.jsonl").read_text().splitlines()
    assert json.loads(saved[6]) == {
        "input": "rte sentence1: P6 sentence2: H",
        "references": ["entailment"],
        "output": "entailment",
    }
    unlabelled = json.loads(run_cli("evaluate", run, *data, "--split", "test", "--json"))
    assert unlabelled == {"glue_rte": {"examples": 1}}
    assert "input: rte sentence1: P0" in run_cli("tasks", "glue_rte", "--data", tmp_path)


def test_a_benchmark_is_a_real_seqio_task(tmp_path, vocabulary, monkeypatch):
    monkeypatch.setenv("T2T_DATA", str(write_samples(tmp_path)))
    monkeypatch.setattr(tasks.FEATURES["inputs"].vocabulary, "bound", vocabulary)
    task = seqio.get_mixture_or_task("superglue_cb")
    [row] = task.get_dataset({"inputs": 64, "targets": 16}, "validation").as_numpy_iterator()
    assert vocabulary.decode(row["inputs"]) == SAMPLES["superglue_cb"][2]
    assert task.metric_fns[0](["neutral"], ["neutral"])["accuracy"] == 100
