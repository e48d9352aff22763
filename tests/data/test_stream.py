import collections
import json

import numpy as np
import pytest

from support import MANY_SCRIPTS, number_pairs, text_task, write_lines
from t2t.data.mixing import Mixing
from t2t.data.objectives import SpanCorruption
from t2t.data.order import Order
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.tasks import TaskGroup, corpus_tasks

SHAPE = BatchShape(8, 32, 32)


def _blend(tasks, vocabulary):
    prepared = prepare(tasks, vocabulary, 32, (64, 64))
    return Blend([TaskGroup([task]) for task in tasks], prepared, vocabulary, Mixing())


def _examples(batch, vocabulary):
    for inputs, input_segments, targets, target_segments in zip(*batch, strict=True):
        assert input_segments.max() == target_segments.max()
        for segment in range(1, input_segments.max() + 1):
            sides = inputs[input_segments == segment], targets[target_segments == segment]
            assert sides[0][-1] == sides[1][-1] == 1
            yield tuple(map(vocabulary.decode, sides))


@pytest.fixture
def blend(tmp_path, vocabulary):
    write_lines(tmp_path / "zh.txt", MANY_SCRIPTS * 3)
    write_lines(tmp_path / "en.txt", ["one"])
    write_lines(tmp_path / "de.jsonl", ['{"text": ""}'])
    supervised = [
        text_task("a", number_pairs("de"), prefix="a: "),
        text_task("b", [("", ""), ("one", ""), ("one " * 99, "two " * 99)], prefix="b: "),
    ]
    return _blend(corpus_tasks(tmp_path, SpanCorruption()) + supervised, vocabulary)


def test_tasks_are_drawn_at_their_rates(blend, vocabulary):
    shares = blend.shares()
    stream, seen = blend.stream(shares, SHAPE, seed=0), collections.Counter()
    for _ in range(200):
        for inputs, _ in _examples(next(stream), vocabulary):
            seen[
                inputs[0] if inputs[1] == ":" else "en" if inputs == "one<extra_id_0>" else "zh"
            ] += 1
    assert seen == +collections.Counter(stream.drawn) and shares["de"] == 0
    for name, share in shares.items():
        assert seen[name] / seen.total() == pytest.approx(share, abs=0.01)


def test_resuming_gives_the_same_batches(blend):
    first, second = (blend.stream(blend.shares(), SHAPE, seed=3) for _ in range(2))
    for _ in range(37):
        next(first)
    second.set_state(json.loads(json.dumps([first.get_state()])))
    for _ in range(30):
        np.testing.assert_array_equal(next(first), next(second))
    assert first.get_state() == second.get_state()


def test_every_example_comes_once_an_epoch_in_full_rows(vocabulary):
    blend = _blend([text_task("a", number_pairs("de"))], vocabulary)
    stream, seen, fill = blend.stream(blend.shares(), SHAPE, seed=0), collections.Counter(), []
    while seen.total() < 2.5 * blend.size:
        batch = next(stream)
        seen.update(_examples(batch, vocabulary))
        fill.append((batch.targets > 0).mean())
    assert len(seen) == blend.size and set(seen.values()) == {2, 3}
    assert np.mean(fill) > 0.93


def test_rows_fit_the_longest_example_by_default(blend):
    assert all(100 <= length <= 128 for length in blend.row_lengths(1024, packed=True))
    assert blend.row_lengths(50, packed=True) == (50, 50)


@pytest.mark.parametrize("size", [1, 2, 3, 17, 1000, 4097])
def test_every_epoch_is_a_fresh_permutation(size):
    order = Order([size], [1], seed=0)
    drawn = np.concatenate([order.block(number).examples for number in range(size // 128 + 1)])
    first, second = drawn[:size], drawn[size : 2 * size]
    assert sorted(first) == sorted(second) == list(range(size))
    if size >= 1000:
        assert max(abs(np.corrcoef([first, second, range(size)])[np.triu_indices(3, 1)])) < 0.1


def test_a_block_far_ahead_keeps_the_shares_and_tiny_ones_are_drawn():
    order = Order([10**12, 5, 7], [0.7, 0.2999, 0.0001], seed=0)
    counts = np.bincount([t for n in range(10**9, 10**9 + 400) for t in order.block(n).tasks])
    assert counts == pytest.approx(np.multiply([0.7, 0.2999, 0.0001], 400 * 256), abs=1.01)


def test_hosts_read_disjoint_data_and_repeat_none_when_their_number_changes(vocabulary, messages):
    blend = _blend([text_task("a", [(f"{n}", "x") for n in range(9000)])], vocabulary)

    def streams(count):
        return [blend.stream(blend.shares(), SHAPE, 0, (index, count)) for index in range(count)]

    def read(own):
        return [e for stream in own for _ in range(30) for e in _examples(next(stream), vocabulary)]

    before, after = streams(2), streams(4)
    seen = read(before)
    for stream in after:
        stream.set_state([own.get_state() for own in before])
    seen += read(after)
    assert len(seen) == len(set(seen)) == sum(own.drawn["a"] for own in after) > 2000
    assert "Nothing is repeated" in messages[0] and len(next(after[0]).inputs) == 2
