import jax
import jax.numpy as jnp
import numpy as np
import pytest

from t2t.models.attention import KeysAndValues, attend
from t2t.models.dropout import Dropout, drop


def _plain(queries, memory, visible, bias, dropout):
    logits = jnp.where(visible[:, None], queries @ memory.keys.mT + bias, -jnp.inf)
    return drop(jax.nn.softmax(logits), dropout) @ memory.values


@pytest.mark.parametrize("length", [3, 13])
@pytest.mark.parametrize("dropout", [None, Dropout(0.3, np.uint32(1))])
def test_attention_and_its_written_out_gradients_equal_plain(length, dropout):
    rng = np.random.default_rng(0)
    queries, d_mixed = rng.normal(size=(2, 2, 3, length, 4))
    memory = KeysAndValues(*rng.normal(size=(2, 2, 3, 7, 4)))
    visible = (rng.random((2, length, 7)) < 0.6) | (np.arange(7) == 0)
    bias = rng.normal(size=(3, length, 7))

    def evaluate(function):
        mixed, back = jax.vjp(
            lambda q, m, b: function(q, m, visible, b, dropout), queries, memory, bias
        )
        return mixed, back(d_mixed.astype(np.float32))

    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), evaluate(attend), evaluate(_plain)
    )
