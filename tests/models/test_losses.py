import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from t2t.models import blocks
from t2t.models.losses import CHUNK_TOKENS, LossOptions, chunked_loss


def _plain_loss(states, matrix, targets, weights, options):
    logits = states @ matrix.T
    labels = optax.smooth_labels(jax.nn.one_hot(targets, len(matrix)), options.label_smoothing)
    loss = optax.softmax_cross_entropy(logits, labels)
    loss += options.z_loss * jax.nn.logsumexp(logits, axis=-1) ** 2
    nll = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return (loss * weights).sum(), (nll * weights).sum()


@pytest.mark.parametrize(
    "options", [LossOptions(0, 0, 1), LossOptions(0.01, 0.1, 8), LossOptions(0.01, 0.1)]
)
@pytest.mark.parametrize("most_rows", [4, 100])
def test_chunked_loss_and_gradients_equal_plain(options, most_rows, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ROWS", most_rows)
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(3, 7, 5)), rng.normal(size=(12, 5)), rng.integers(12, size=(3, 7))
    weights = rng.integers(2, size=(3, 7)).astype(np.float32)

    def evaluate(loss):
        def tripled(*arrays):
            total, nll = loss(*map(jnp.asarray, arrays), weights, options)
            return 3 * total, nll

        return jax.value_and_grad(tripled, argnums=(0, 1), has_aux=True)(*arguments)

    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-4),
        evaluate(chunked_loss),
        evaluate(_plain_loss),
    )


@pytest.mark.parametrize(("rows", "length"), [(64, 256), (8192, 2)])
def test_the_full_logits_never_exist(rows, length):
    size = 20_000
    shapes = [
        ((rows, length, 8), "float32"),
        ((size, 8), "float32"),
        ((rows, length), "int32"),
        ((rows, length), "float32"),
    ]
    gradient = jax.grad(lambda *a: chunked_loss(*a, LossOptions(1e-4, 0.1))[0], argnums=(0, 1))
    compiled = jax.jit(gradient).lower(*(jax.ShapeDtypeStruct(*s) for s in shapes)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 5 * CHUNK_TOKENS * size * 4
