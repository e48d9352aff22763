import dataclasses
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support import random_params, toy_config
from t2t.data.packing import BatchShape, Example, fill_batch
from t2t.models.architectures import network
from t2t.models.dropout import Dropout
from t2t.models.fused import Segments, tiling
from t2t.models.losses import LossOptions, batch_loss
from t2t.models.stack import Execution
from t2t.training import attention_choice
from t2t.training.attention_choice import fastest, output_and_gradients, trials


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tiling, "BLOCK", 16)


def _segments(length, *rows):
    return np.array(
        [np.pad(np.repeat(1 + np.arange(len(own)), own), (0, length - sum(own))) for own in rows]
    )


PACKED = _segments(53, [53], [16, 20, 17], [1, 3, 30], [5])
TARGETS = _segments(19, [19], [2, 16, 1], [7, 1, 2], [3])
CASES = {
    "encoder": (PACKED, PACKED, False, 0.0),
    "decoder, with dropout": (PACKED, PACKED, True, 0.25),
    "across, with dropout": (TARGETS, PACKED, False, 0.25),
}


def _arguments(queries, keys, dtype):
    rng, sees = np.random.default_rng(0), (queries > 0)[:, None, :, None]
    q, k, v, d_mixed = (
        jnp.asarray(rng.normal(size=(4, 3, own.shape[1], 5)), dtype)
        for own in (queries, keys, keys, queries)
    )
    bias = rng.normal(size=(3, 106)).astype(np.float32) if queries is keys else None
    return ((q, k, v, bias), d_mixed * sees), sees


@pytest.mark.parametrize(
    ("kernel", "case", "dtype"),
    [
        *(("pallas", case, "float32") for case in CASES),
        ("pallas", "encoder", "bfloat16"),
        ("cudnn", "encoder", "float32"),
    ],
)
def test_output_and_gradients_match_the_reference(kernel, case, dtype):
    queries, keys, causal, rate = CASES[case]
    arguments, sees = _arguments(queries, keys, dtype)
    dropout = Dropout(rate, jnp.uint32(7)) if rate else None
    expected, found = (
        output_and_gradients(Segments(queries, keys, causal, own), dropout)(*arguments)
        for own in ("xla", kernel)
    )
    assert len(found) == 4 + (queries is keys)
    for own, wanted in zip(
        [found[0] * sees, *found[1:]], [expected[0] * sees, *expected[1:]], strict=True
    ):
        own, wanted = np.float32(own), np.float32(wanted)
        assert abs(own - wanted).max() < (1e-5 if dtype == "float32" else 0.03) * abs(wanted).max()


def test_the_kernels_lower_for_a_gpu_and_keep_no_square_array():
    ids = np.ones((4, 208), np.int32)
    arrays = [jax.ShapeDtypeStruct((4, 3, 208, 5), jnp.bfloat16)] * 4
    work = output_and_gradients(Segments(ids, ids, True, "pallas"), Dropout(0.1, jnp.uint32(1)))
    with mock.patch("t2t.sharding.on_cpu", lambda: False):
        traced = work.trace((*arrays[:3], jax.ShapeDtypeStruct((3, 416), jnp.float32)), arrays[3])
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("stablehlo.custom_call") == 4 and "208x208" not in text


def test_blocks_across_segments_are_skipped():
    form, ids = tiling.Form(16, False, 0.0, 64), _segments(64, [16, 20, 12])
    found = tiling._ranges(tiling._blocks_that_may_see(ids, ids, form))
    assert found.tolist() == [[[0, 1], [1, 3], [1, 3], [3, 4]]]


def test_a_whole_model_has_the_same_gradients():
    config, rng = toy_config(encoder_layers=1, decoder_layers=1), np.random.default_rng(0)
    examples = [
        Example(*(rng.integers(1, 50, n) for n in own)) for own in [(9, 4), (11, 3), (6, 6)]
    ]
    batch, dropout = fill_batch(examples, BatchShape(2, 21, 9))[0], Dropout(0.1, jnp.uint32(3))
    gradient = jax.jit(jax.grad(batch_loss, has_aux=True), static_argnums=(1, 4))
    expected, found = (
        gradient(random_params(config), network(config, own), batch, dropout, LossOptions())
        for own in (Execution(), Execution(attention="pallas", remat="cheap", scan_layers=True))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


def test_a_wrong_or_refusing_kernel_is_never_chosen(monkeypatch):
    def wrong(queries, keys, values, segments, bias, dropout):
        return real(
            queries, keys, values, dataclasses.replace(segments, causal=True), bias, dropout
        )

    real = attention_choice.fused_attend
    monkeypatch.setattr(attention_choice, "fused_attend", wrong)
    found = trials(toy_config(), 1, 9, 0.1)
    assert (
        "differ" in found["pallas"] and "no dropout" in found["cudnn"] and fastest(found) == "xla"
    )
    assert fastest({"xla": 2.0, "pallas": 1.0, "cudnn": "no"}) == "pallas"
