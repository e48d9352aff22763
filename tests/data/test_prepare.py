import os
from unittest import mock

import numpy as np

from support import number_pairs, text_task, write_lines
from t2t.data.objectives import SpanCorruption
from t2t.data.prepare import prepare
from t2t.data.tasks import corpus_tasks


def _prepare(tasks, vocabulary):
    return prepare(tasks, vocabulary, 32, (64, 64))


def _tokens(windows):
    return [token for index in range(len(windows)) for token in windows.get(index, 0).tolist()]


def _texts(pairs, vocabulary):
    return [tuple(map(vocabulary.decode, pairs.get(index, 0))) for index in range(len(pairs))]


def test_windows_hold_every_token_once(tmp_path, vocabulary):
    documents = [" ".join(text for text, _ in number_pairs("de")[start::7]) for start in range(7)]
    write_lines(tmp_path / "en" / "0.txt", documents[:3])
    write_lines(tmp_path / "en" / "1.jsonl", ['{"text": ""}'])
    write_lines(tmp_path / "en" / "2.txt", documents[3:])
    [task] = _prepare(corpus_tasks(tmp_path, SpanCorruption()), vocabulary)
    everything = [token for ids in vocabulary.encode_all(documents) for token in ids]
    held_out = _tokens(task.validation)
    start = next(i for i in range(len(everything)) if everything[i : i + len(held_out)] == held_out)
    assert len(held_out) == len(everything) // 10
    assert _tokens(task.train) == everything[:start] + everything[start + len(held_out) :]
    assert {len(task.train.get(i, 0)) for i in range(len(task.train) - 1)} == {task.train.length}


def test_a_sentence_held_out_of_one_task_is_in_no_other(vocabulary):
    de, ru = number_pairs("de"), number_pairs("ru")[:900]
    tasks = _prepare(
        [
            text_task("a", de, direction=("en", "de")),
            text_task("b", [pair[::-1] for pair in de], direction=("de", "en")),
            text_task("c", ru, direction=("en", "ru")),
        ],
        vocabulary,
    )
    held_out, trained = (
        {
            text
            for task in tasks
            for pair in _texts(getattr(task, part), vocabulary)
            for text in pair
        }
        for part in ("validation", "train")
    )
    assert [len(task.validation) for task in tasks] == [50, 50, 50]
    assert not held_out & trained
    assert len(tasks[0].train) == len(de) - tasks[0].withheld >= len(de) - 100


def test_labels_are_not_held_out(vocabulary):
    pairs = [(text, "long" if len(text) > 15 else "short") for text, _ in number_pairs("de")]
    [task] = _prepare([text_task("labels", pairs)], vocabulary)
    assert len(task.train) + len(task.validation) == len(pairs)


def test_the_choice_does_not_depend_on_order(vocabulary):
    pairs = number_pairs("de")
    first, second = (_prepare([text_task("a", p)], vocabulary)[0] for p in (pairs, pairs[::-1]))
    assert _texts(first.validation, vocabulary) == _texts(second.validation, vocabulary)


def test_only_new_or_changed_files_are_tokenised(tmp_path, vocabulary):
    def tokenised():
        with mock.patch.object(vocabulary, "encode_all", wraps=vocabulary.encode_all) as spy:
            tasks = _prepare(corpus_tasks(tmp_path, SpanCorruption()), vocabulary)
        return [call.args[0] for call in spy.call_args_list], tasks

    path = write_lines(tmp_path / "en.txt", ["one two"])
    assert tokenised()[0] == [["one two"]]
    write_lines(tmp_path / "de.txt", ["eins"])
    assert tokenised()[0] == [["eins"]]

    before = path.stat()
    write_lines(path, ["two one"])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    texts, tasks = tokenised()
    assert texts == [["two one"]]
    np.testing.assert_array_equal(_tokens(tasks[1].train), vocabulary.encode("two one"))
