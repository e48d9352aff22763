import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from support import FAMILIES, random_params, teacher_forced_logits, toy_config
from t2t.data.packing import BatchShape, Example, fill_batch
from t2t.models.config import ModelConfig
from t2t.models.dropout import Dropout, drop
from t2t.models.fresh import fresh_params
from t2t.models.losses import LossOptions, batch_loss
from t2t.models.positions import PositionBias, bias_matrix, local_table, relative_buckets
from t2t.models.transformer import Transformer, empty_cache
from t2t.sharding import make_mesh, place_weights


def test_buckets_are_the_published_ones():
    offsets, options = np.array([-200, -20, -1, 1, 20]), {"buckets": 32, "max_distance": 128}
    assert relative_buckets(offsets, causal=False, **options).tolist() == [15, 10, 1, 17, 26]
    assert relative_buckets(offsets, causal=True, **options).tolist() == [31, 17, 1, 0, 0]


@pytest.mark.parametrize("length", [1, 2, 150])
def test_the_bias_equals_a_plain_look_up(length):
    table = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
    offsets = np.arange(length) - np.arange(length)[:, None]
    plain = table[relative_buckets(offsets, causal=False, buckets=32, max_distance=128)]
    bias = PositionBias(toy_config(), causal=False).apply({"params": {"table": table}}, length)
    np.testing.assert_array_equal(bias_matrix(bias), plain.transpose(2, 0, 1))


@pytest.mark.parametrize("family", ["t5", "umt5"])
def test_packed_loss_and_gradients_equal_unpacked(family):
    config, rng = toy_config(**FAMILIES[family]), np.random.default_rng(0)
    sizes = [(1, 1), (9, 2), (3, 8), (5, 5), (2, 1), (12, 7)]
    examples = [Example(rng.integers(1, 50, a), rng.integers(1, 50, b)) for a, b in sizes]
    results = []
    for shape in (BatchShape(2, 21, 17), BatchShape(7, 12, 8, packed=False)):
        batch, used = fill_batch(examples, shape)
        assert len(used) == len(examples)
        differentiate = jax.jit(jax.value_and_grad(batch_loss, has_aux=True), static_argnums=(1, 4))
        options = LossOptions(1e-4, 0.1)
        results.append(
            differentiate(random_params(config), Transformer(config), batch, None, options)
        )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-4), *results)


@pytest.mark.parametrize("family", ["t5", "umt5"])
def test_cached_decoding_equals_teacher_forcing(family):
    """Three hypotheses share each row's cache, and trade places at every step."""
    config, rng = toy_config(**FAMILIES[family]), np.random.default_rng(0)
    model, params, width, length = Transformer(config), random_params(config), 3, 20
    inputs = np.array([[5, 6, 7, 1], [8, 1, 0, 0]])
    targets = rng.integers(2, 50, (2, width, length))
    expected = teacher_forced_logits(
        config, params, inputs.repeat(width, 0), targets.reshape(-1, length)
    )
    expected = np.asarray(expected).reshape(2, width, length, -1)

    source = model.apply({"params": params}, inputs, method="read_inputs")
    cache = empty_cache(config, 2, 4, width * length)._replace(source=source)
    step = jax.jit(lambda *a: model.apply({"params": params}, *a, method="decode_step"))
    fed = np.pad(targets, ((0, 0), (0, 0), (1, 0)))
    lineage = np.zeros((2, width, length), np.int32)
    for position in range(length):
        order = rng.permutation(width)
        lineage[:, order, position] = np.arange(width)
        logits, cache = step(
            cache, fed[:, order, position], np.full(2, position), lineage[:, order]
        )
        np.testing.assert_allclose(logits, expected[:, order, position], atol=2e-4)


def test_bfloat16_stays_near_float32():
    params, tokens = random_params(toy_config()), np.array([[5, 6, 7, 1]])
    exact, rough = (
        teacher_forced_logits(toy_config(dtype=t), params, tokens, tokens)
        for t in ("float32", "bfloat16")
    )
    assert rough.dtype == jnp.float32
    assert 0 < np.abs(exact - rough).mean() < 0.05 * np.abs(exact).mean()


def test_fresh_weights_have_t5s_spread():
    config = ModelConfig(
        vocab_size=300, d_model=128, d_ff=256, d_kv=32, encoder_layers=1, decoder_layers=1
    )
    params = flatten_dict(place_weights(fresh_params(config, 0), make_mesh()), sep="/")
    for name, spread in {
        "embedding": 1,
        "encoder/layer_0/self_attention/query/kernel": (128 * 32) ** -0.5,
        "encoder/layer_0/self_attention/key/kernel": 128**-0.5,
        "decoder/layer_0/feed_forward/down/kernel": 256**-0.5,
    }.items():
        assert params[name].std() == pytest.approx(spread, rel=0.03)


def test_any_part_of_a_fresh_matrix_is_that_part_of_the_whole():
    matrix = fresh_params(ModelConfig(), 0)["encoder"]["layer_1"]["feed_forward"]["down"]["kernel"]
    np.testing.assert_array_equal(matrix[70:130, 32:64], matrix[:, :][70:130, 32:64])


def test_fresh_heads_look_at_both_neighbours():
    module = PositionBias(ModelConfig(), causal=False)
    bias = module.apply({"params": {"table": local_table(ModelConfig(), causal=False)}}, 41)
    assert (bias_matrix(bias)[:, 20].argmax(axis=1) - 20).tolist() == [-1, 1, -2, 2]


def test_dropout_masks_are_unbiased_and_unrelated():
    ones = jnp.ones((400, 256))
    sites = [(1, "a"), (2, "a"), (3, "a"), (1, "b")]
    masks = [np.asarray(drop(ones, Dropout(0.25, jnp.uint32(seed)), site)) for seed, site in sites]
    for mask in masks:
        assert (mask == 0).mean() == pytest.approx(0.25, abs=0.005)
        assert mask.mean() == pytest.approx(1, abs=0.007)
    masks += [np.roll(masks[0], 1, axis) for axis in (0, 1)]
    assert np.abs(np.corrcoef([mask.ravel() for mask in masks]) - np.eye(6)).max() < 0.015
