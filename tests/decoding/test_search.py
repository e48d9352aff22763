import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from t2t.decoding.beam import advance_beams
from t2t.decoding.search import Limits, likeliest, run_search, start_search, written
from t2t.decoding.settings import Decoding
from t2t.decoding.single import advance_single, sampling_probs

SIZE, LENGTH = 5, 4  # Padding, the end token, and three others.


def _toy_model(seed):
    """Log-probabilities for every history, indexed by that history as a number in base SIZE."""
    logits = 2 * np.random.default_rng(seed).normal(size=(SIZE**LENGTH, SIZE))
    table = jax.nn.log_softmax(logits)

    def step(cache, tokens, position, lineage):
        cache = written(cache, position, tokens)
        history = jnp.take_along_axis(cache, lineage, axis=1)
        weights = (jnp.arange(LENGTH) <= position[:, None, None]) * SIZE ** jnp.arange(LENGTH)
        return table[(history * weights).sum(-1) // SIZE], cache

    return np.asarray(table), step


def _exhaustive(table, settings, limit=LENGTH):
    """Every allowed output with its score, best first."""
    found = []
    for length in range(1, limit + 1):
        for tokens in itertools.product(range(1, SIZE), repeat=length):
            n = settings.no_repeat_ngram or limit + 1
            ngrams = [tokens[i : i + n] for i in range(length - n + 1)]
            ended = tokens[-1] == 1
            if 1 in tokens[:-1] or not (ended or length == limit) or len(set(ngrams)) < len(ngrams):
                continue
            if ended and length <= settings.min_length:
                continue
            histories = np.cumsum([0, *(t * SIZE**i for i, t in enumerate(tokens[:-1]))])
            score = table[histories, tokens].sum() / ((5 + length) / 6) ** settings.length_penalty
            found.append((score, tokens))
    return sorted(found, reverse=True)


def _search(step, settings, max_lengths):
    rows = len(max_lengths)
    seeds = np.random.default_rng(0).integers(2**32, size=(rows, 2), dtype=np.uint32)
    limits = Limits(jnp.array(max_lengths), jnp.full(rows, SIZE), seeds)
    cache = jnp.zeros((rows, settings.beams, LENGTH), jnp.int32)
    advance = advance_beams if settings.beams > 1 else advance_single
    search = start_search(limits, settings.beams, LENGTH)
    search, _ = run_search(search, cache, step, advance, settings, banned=(0,))
    assert search.settled.all()
    tokens, scores = (x[:, : settings.n_best] for x in search.finished)
    return [[tuple(filter(None, output)) for output in row] for row in tokens.tolist()], scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"length_penalty": 0},
        {"length_penalty": 3},
        {"min_length": 2},
        {"no_repeat_ngram": 1},
        {"no_repeat_ngram": 2},
    ],
)
def test_wide_beam_search_equals_exhaustive_search(seed, options):
    table, step = _toy_model(seed)
    settings = Decoding(beams=128, n_best=5, **options)
    tokens, scores = _search(step, settings, [LENGTH, 3])
    for row, limit in enumerate([LENGTH, 3]):
        best_scores, best = zip(*_exhaustive(table, settings, limit)[:5], strict=True)
        assert tokens[row] == list(best)
        np.testing.assert_allclose(scores[row], best_scores, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_greedy_takes_the_likeliest_token_each_time(seed):
    table, step = _toy_model(seed)
    expected, history, score = [], 0, 0
    while len(expected) < LENGTH and 1 not in expected:
        token = 1 + table[history, 1:].argmax()
        score += table[history, token]
        history += token * SIZE ** len(expected)
        expected.append(token)
    tokens, scores = _search(step, Decoding(), [LENGTH, 0])
    assert tokens == [[tuple(expected)], [()]]
    assert scores[0, 0] == pytest.approx(score)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.15, 0.5, 0.05, 0.3]),
        ({"temperature": 0.5}, [0.15**2, 0.5**2, 0.05**2, 0.3**2]),
        ({"top_k": 1}, [0, 1, 0, 0]),
        ({"top_k": 3}, [0.15, 0.5, 0, 0.3]),
        ({"top_k": 99}, [0.15, 0.5, 0.05, 0.3]),
        ({"top_p": 0.6}, [0, 0.5, 0, 0.3]),
        ({"top_p": 0.6, "top_k": 2}, [0, 1, 0, 0]),
    ],
)
def test_sampling_cuts_the_distribution_as_defined(options, weights):
    probs = sampling_probs(
        jnp.log(jnp.array([0.15, 0.5, 0.05, 0.3])), Decoding(sample=True, **options)
    )
    np.testing.assert_allclose(probs, np.divide(weights, sum(weights)), atol=1e-6)


def test_samples_follow_the_model():
    table, step = _toy_model(1)
    probs = np.exp(table[:, 1:]) / np.exp(table[:, 1:]).sum(axis=1, keepdims=True)
    tokens, _ = _search(step, Decoding(sample=True), [2] * 20_000)
    counts = collections.Counter(row[0] for row in tokens)
    for first, second in itertools.product(range(2, SIZE), range(1, SIZE)):
        expected = probs[0, first - 1] * probs[first, second - 1]
        assert counts[first, second] / 20_000 == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("size", "count"), [(1000, 1), (1024, 3), (3001, 8), (5, 8)])
def test_the_search_by_blocks_finds_the_likeliest_tokens(size, count):
    logits = np.random.default_rng(0).normal(size=(3, 2, size)).astype(np.float32)
    logits[0, 0, -4:] += 10  # The best all in the last, short block.
    values, tokens = likeliest(jnp.asarray(logits), count)
    np.testing.assert_array_equal(tokens, np.argsort(-logits)[..., :count])
    np.testing.assert_array_equal(values, -np.sort(-logits)[..., :count])
