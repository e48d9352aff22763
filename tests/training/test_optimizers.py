import numpy as np
import pytest

from support import random_params, toy_config
from t2t.batch import Batch
from t2t.models import blocks
from t2t.models.losses import LossOptions
from t2t.models.stack import Execution
from t2t.models.transformer import Transformer
from t2t.sharding import make_mesh
from t2t.training.muon import orthogonalise
from t2t.training.optimizers import NAMES, Optimizer
from t2t.training.schedules import Schedule
from t2t.training.step import Knobs, TrainState, make_train_step


def _rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize("shape", [(128, 200), (128, 128), (200, 128), (127, 200), (9,)])
def test_adafactor_follows_t5xs_formulas(shape, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", 150)
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 3, shape).astype(np.float32)
    optimizer = Optimizer(name="adafactor").directions()
    state, squares = optimizer.init(weights), 0
    for step in range(4):
        gradient = (rng.normal(size=shape) * (1 + 3 * step)).astype(np.float32)
        decay = 1 - (step + 1) ** -0.8
        squares = estimate = decay * squares + (1 - decay) * (gradient**2 + 1e-30)
        if min(shape) >= 128:
            estimate = np.outer(squares.mean(axis=1), squares.mean(axis=0)) / squares.mean()
        update = gradient / np.sqrt(estimate)
        expected = update / max(1, _rms(update)) * _rms(weights)
        actual, state = optimizer.update(gradient, state, weights)
        np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_muon_evens_out_singular_values_and_keeps_the_vectors():
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=(16, 40)), full_matrices=False)
    matrix = ((left * np.geomspace(1, 0.03, 16)) @ right).astype(np.float32)
    wide, tall, zero = orthogonalise([1e-4 * matrix, 50 * matrix.T, 0 * matrix])
    np.testing.assert_allclose(wide, tall.T, atol=1e-3)
    core = left.T @ wide @ right.T
    np.testing.assert_allclose(core, np.diag(np.diag(core)), atol=1e-3)
    assert np.diag(core).min() > 0.6 * np.diag(core).max()
    assert _rms(wide) == pytest.approx(1) and not zero.any()


def _train(name, parts, steps, dropout=0.0):
    config, optimizer = (
        toy_config(encoder_layers=1, decoder_layers=1),
        Optimizer(name=name).directions(),
    )
    tokens = np.random.default_rng(0).integers(2, 50, (4, 6)) * (
        np.arange(6) < [[6], [5], [2], [1]]
    )
    tokens = tokens.reshape(parts, -1, 6)
    batch = Batch(tokens, tokens > 0, tokens, tokens > 0)
    step = make_train_step(
        Transformer(config, Execution(make_mesh())), optimizer, LossOptions(), dropout
    )
    params = random_params(config)
    state, results = TrainState(params, optimizer.init(params)), []
    for number in range(steps):
        state, result = step(
            state, batch, Knobs(np.float32(0.02), np.full(parts, number, np.uint32))
        )
        results.append(result)
    return np.array(results)


@pytest.mark.parametrize("name", NAMES)
def test_each_optimizer_learns_a_batch(name):
    nll = _train(name, parts=1, steps=40, dropout=0.05)[:, 0]
    assert nll[-1] < nll[0] / 3


def test_accumulation_equals_one_large_batch():
    np.testing.assert_allclose(_train("adamw", 1, 3), _train("adamw", 2, 3), rtol=1e-3)


def test_t5s_schedule():
    schedule = Schedule(shape="inverse_sqrt", warmup_steps=10_000, ramp=False)
    for step in (1, 10_000, 40_000, 10**6):
        assert 0.01 * schedule.factor(step, 10**6) == pytest.approx(max(step, 10_000) ** -0.5)


@pytest.mark.parametrize(
    ("shape", "midway"), [("linear", 0.5), ("cosine", 0.5), ("stable_decay", 1)]
)
def test_schedules_warm_up_and_decay(shape, midway):
    factors = [Schedule(shape=shape).factor(step, 1000) for step in (25, 50, 526, 1000)]
    assert factors == pytest.approx([0.5, 1, midway, 0], abs=0.004)
    assert Schedule(shape=shape).factor(1, 1) == 1
