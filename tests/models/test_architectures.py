import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support import random_params, toy_config
from t2t.batch import Batch
from t2t.data.packing import BatchShape, Example, fill_batch
from t2t.models.architectures import network
from t2t.models.experts import Switch, imbalance
from t2t.models.layers import FeedForward
from t2t.models.losses import LossOptions, batch_loss, target_nll
from t2t.models.stack import Execution
from t2t.models.transformer import empty_cache, output_logits
from t2t.models.weights import parameter_count, unfolded

VARIANTS = {
    "encoder-decoder": {},
    "shared stacks": {"architecture": "shared_stacks", "positions": "sinusoidal"},
    "decoder-only": {"architecture": "decoder_only"},
    "decoder-only, rotary": {"architecture": "decoder_only", "positions": "rotary", "d_kv": 4},
    "prefix LM": {"architecture": "prefix_lm", "activation": "silu"},
    "prefix LM, learned": {"architecture": "prefix_lm", "positions": "learned", "norm": "layer"},
    "ALBERT-like": {"shared_layers": True, "embedding_size": 7, "tied_output": False},
    "Switch": {"experts": 3, "positions": "rotary", "d_kv": 4},
    "adapters and LoRA": {"adapter_size": 3, "lora_rank": 2},
    "encoder-only": {"architecture": "encoder_only"},
}
GENERATING = [name for name in VARIANTS if name != "encoder-only"]


def _logits_function(config):
    model, params = network(config), {"params": unfolded(config, random_params(config))[1]}
    return jax.jit(lambda batch: output_logits(*model.apply(params, batch)))


def _examples():
    rng, sizes = np.random.default_rng(0), [(2, 2), (6, 3), (3, 5), (4, 4)]
    return [Example(*(np.append(rng.integers(2, 49, n - 1), 1) for n in own)) for own in sizes]


@pytest.mark.parametrize("name", VARIANTS)
def test_each_target_sees_just_what_it_may_packed_or_not(name):
    config, examples = toy_config(**VARIANTS[name]), _examples()
    logits_of = _logits_function(config)
    found = []
    for shape in (BatchShape(1, 17, 16), BatchShape(5, 7, 6, packed=False)):
        batch, _ = fill_batch(examples, shape)
        before, is_real = np.asarray(logits_of(batch)), batch.target_segments > 0
        found.append(before[is_real][np.lexsort([batch.targets[is_real], before[is_real][:, 0]])])
        for side, segments in (
            ("inputs", batch.input_segments),
            ("targets", batch.target_segments),
        ):
            for row, at in np.argwhere(getattr(batch, side) != 1):
                tokens = getattr(batch, side).copy()
                tokens[row, at] += 2 if tokens[row, at] == 0 else 1
                moved = abs(logits_of(batch._replace(**{side: tokens})) - before).max(-1) > 1e-5
                allowed = np.zeros_like(is_real)
                allowed[row] = batch.target_segments[row] == segments[row, at]
                if side == "targets":
                    allowed[row, : at + 1] = False
                    allowed[row, at + 2 :] &= name != "encoder-only"
                assert (moved == allowed)[is_real].all()
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize(("architecture", "looks_ahead"), [("decoder_only", 0), ("prefix_lm", 1)])
def test_only_a_prefix_lm_reads_its_input_both_ways(architecture, looks_ahead):
    config = toy_config(architecture=architecture)
    inputs = np.array([[5, 6, 7, 1], [5, 6, 8, 1]])
    source = network(config).apply({"params": random_params(config)}, inputs, method="read_inputs")
    first, second = source.memory[-1].keys[:, :, :2]
    assert (abs(first - second).max() > 1e-3) == looks_ahead


def test_the_masked_token_head_reads_its_own_place_and_no_target():
    config = toy_config(architecture="encoder_only")
    logits_of, inputs = _logits_function(config), np.array([5, 49, 49, 1])
    masked, other = (Example(inputs, np.array(own)) for own in ([0, 6, 7, 0], [0, 8, 7, 0]))
    alone, changed, packed = (
        logits_of(fill_batch(own, BatchShape(1, 11, 9))[0])[0]
        for own in ([masked], [other], [_examples()[1], masked])
    )
    np.testing.assert_array_equal(alone[:4], changed[:4])
    np.testing.assert_allclose(alone[:4], packed[3:7], atol=1e-5)
    assert abs(alone[1] - alone[2]).max() > 1e-3
    batch = fill_batch([masked], BatchShape(1, 11, 9))[0]
    nll = target_nll(network(config), random_params(config), batch)
    assert np.flatnonzero(nll).tolist() == [1, 2]


@pytest.mark.parametrize("name", GENERATING)
def test_cached_decoding_equals_teacher_forcing(name):
    config, rng = toy_config(**VARIANTS[name]), np.random.default_rng(0)
    inputs, targets = np.array([[5, 6, 7, 1], [8, 1, 0, 0]]), rng.integers(2, 50, (2, 2, 10))
    flat = inputs.repeat(2, 0), targets.reshape(4, 10)
    expected = _logits_function(config)(Batch(flat[0], flat[0] > 0, flat[1], flat[1] > 0))

    config, params = unfolded(config, random_params(config))
    model, variables = network(config), {"params": params}
    source = jax.jit(lambda own: model.apply(variables, own, method="read_inputs"))(inputs)
    cache = empty_cache(config, 2, 4, 20)._replace(source=source)
    step = jax.jit(lambda *own: model.apply(variables, *own, method="decode_step"))
    fed, lineage = np.pad(targets, ((0, 0), (0, 0), (1, 0))), np.tile([[0], [1]], (2, 1, 10))
    for position in range(10):
        logits, cache = step(cache, fed[..., position], np.full(2, position), lineage)
        np.testing.assert_allclose(logits.reshape(4, -1), expected[:, position], atol=2e-4)


@pytest.mark.parametrize("positions", ["learned", "sinusoidal", "rotary"])
def test_every_kind_of_positions_gives_word_order(positions):
    inputs, targets = np.array([[5, 6, 7, 1], [7, 6, 5, 1]]), np.ones((2, 1), int)
    logits_of = _logits_function(toy_config(positions=positions, d_kv=4))
    first, second = logits_of(Batch(inputs, inputs > 0, targets, targets))
    assert abs(first - second).max() > 1e-3


def test_sharing_and_factoring_save_the_weights_that_they_should():
    def saved(**changes):
        return parameter_count(toy_config()) - parameter_count(toy_config(**changes))

    attention, feed_forward = 4 * 12 * 15 + 12, 3 * 12 * 20 + 12
    assert saved(architecture="shared_stacks") == 2 * (attention + feed_forward)
    assert saved(shared_layers=True) == 3 * attention + 2 * feed_forward
    assert saved(embedding_size=4) == 50 * 12 - 4 * (50 + 12)


def test_each_token_gets_its_own_experts_update():
    config, x = toy_config(experts=3), np.random.default_rng(0).normal(size=(2, 9, 12))
    params = random_params(config)["encoder"]["layer_0"]["feed_forward"]
    update, routes = Switch(config).apply({"params": params}, jnp.asarray(x), None)
    assert len(set(routes.argmax(-1).ravel().tolist())) == 3
    for expert in range(3):
        own = {
            name: {"kernel": params[name][f"kernel_{expert}"]} for name in ("up", "gate", "down")
        }
        expected = FeedForward(config).apply({"params": own}, x, None)[0] * routes[..., [expert]]
        chosen = routes.argmax(-1) == expert
        np.testing.assert_allclose(update[chosen], expected[chosen], rtol=1e-4, atol=1e-4)


def test_the_balancing_loss_counts_real_tokens_scanned_or_not():
    routes = np.array([[[[0.9, 0.1], [0.1, 0.9], [0.9, 0.1]]]])
    assert imbalance(routes, np.array([[1, 1, 0]])) == pytest.approx(1)
    assert imbalance(routes, np.array([[1, 0, 1]])) == pytest.approx(1.8)
    config, batch = toy_config(experts=3), fill_batch(_examples(), BatchShape(1, 17, 16))[0]
    loss_of = jax.jit(batch_loss, static_argnums=(1, 4))
    plain, scanned = (
        loss_of(random_params(config), network(config, own), batch, None, LossOptions())
        for own in (Execution(), Execution(remat=True, scan_layers=True))
    )
    np.testing.assert_allclose(plain, scanned, rtol=1e-5)
    assert (
        0.04 <= (plain[0] - plain[1]) / (batch.targets > 0).sum() < 0.12
    )  # Four layers, 1 to 3 each.
