import collections

import numpy as np
import pytest

from support import MANY_SCRIPTS
from t2t.data.objectives import SpanCorruption
from t2t.errors import UserError
from t2t.vocabulary import ByteVocabulary


def _corrupt(tokens, vocabulary, **settings):
    made = SpanCorruption(**settings)({"tokens": tokens}, np.random.default_rng(0), vocabulary)
    return made["inputs"], made["targets"]


def _restore(inputs, targets, vocabulary):
    first_sentinel = vocabulary.size - vocabulary.sentinels
    assert inputs[-1] == targets[-1] == 1
    spans = {}
    for token in targets[:-1]:
        if token >= first_sentinel:
            span = spans[token] = []
        else:
            span.append(token)
    assert list(spans) == [vocabulary.sentinel(k) for k in range(len(spans))]
    assert list(spans) == [token for token in inputs if token >= first_sentinel]
    return [part for token in inputs[:-1] for part in spans.get(token, [token])]


@pytest.mark.parametrize(
    ("inputs", "lengths"), [(128, (141, 29)), (512, (568, 114)), (1024, (1137, 229))]
)
def test_lengths_are_t5s(vocabulary, inputs, lengths):
    assert SpanCorruption().window_lengths(inputs, vocabulary) == lengths
    made = _corrupt(np.full((2, lengths[0]), 5), vocabulary)
    assert [side.shape[1] for side in made] == [inputs, lengths[1]]


def test_lengths_are_byt5s():
    assert SpanCorruption().window_lengths(1024, ByteVocabulary()) == (1193, 189)


@pytest.mark.parametrize("settings", [{}, {"noise_density": 0.9, "mean_span_length": 1}])
@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 10, 30, 141, 568])
def test_targets_put_back_restore_the_tokens(vocabulary, length, settings):
    tokens = np.random.default_rng(1).integers(3, 300, (5, length))
    for row, *made in zip(tokens, *_corrupt(tokens, vocabulary, **settings), strict=True):
        assert _restore(*made, vocabulary) == row.tolist()


def test_targets_put_back_restore_the_text(vocabulary):
    text = "\n".join(MANY_SCRIPTS)
    [inputs], [targets] = _corrupt(np.array([vocabulary.encode(text)]), vocabulary)
    assert vocabulary.decode(_restore(inputs, targets, vocabulary)) == text


def test_every_layout_is_equally_likely(vocabulary):
    """4 noise and 4 kept tokens, each cut in two: 3 times 3 ways, all kept first and noise last."""
    tokens = np.tile(np.arange(3, 11), (9000, 1))
    inputs, _ = _corrupt(tokens, vocabulary, noise_density=0.5, mean_span_length=2)
    counts = collections.Counter(map(tuple, inputs))
    assert len(counts) == 9 and all(900 < count < 1100 for count in counts.values())
    assert all(row[0] == 3 and row[-2] == vocabulary.sentinel(1) for row in counts)


def test_too_few_sentinels_is_an_error(vocabulary):
    SpanCorruption().window_lengths(1800, vocabulary)
    with pytest.raises(UserError, match="needs 101 sentinels"):
        SpanCorruption().window_lengths(1812, vocabulary)
    with pytest.raises(UserError, match="has 11"):
        _corrupt(np.full((1, 1000), 5), ByteVocabulary(), mean_span_length=3)
