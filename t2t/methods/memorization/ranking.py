"""How suspiciously likely a sample is. Higher ranks first."""

import zlib
from collections.abc import Sequence

import numpy as np

from t2t.methods.memorization.continuing import Continuer

_WINDOW = 16  # Tokens.


def _nats(scorer: Continuer, prompts: Sequence[str], texts: Sequence[str]) -> list[np.ndarray]:
    vocabulary = scorer.model.vocabulary
    after = [vocabulary.encode_mid_text(text) for text in texts]
    return scorer.nats(vocabulary.encode_all(prompts), after)


def _best_window(nats: np.ndarray) -> float:
    size = min(len(nats), _WINDOW)
    return float(np.convolve(nats, np.ones(size) / size, "valid").min())


def suspicion(
    model: Continuer, smaller: Continuer | None, prompts: Sequence[str], samples: Sequence[str]
) -> dict[str, np.ndarray]:
    """Ratios are of whole samples' nats, since two ways to write a text differ in their tokens."""

    def totals(found: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([own.sum() for own in found]) + 1e-6

    nats = _nats(model, prompts, samples)
    total, sizes = totals(nats), np.array(list(map(len, nats)))
    lowered = (list(map(str.lower, texts)) for texts in (prompts, samples))
    return {
        "perplexity": -total / sizes,
        "window": -np.array(list(map(_best_window, nats))),
        "zlib": np.array([len(zlib.compress(text.encode())) for text in samples]) / total,
        "lower_case": totals(_nats(model, *lowered)) / total,
    } | ({"smaller_model": totals(_nats(smaller, prompts, samples)) / total} if smaller else {})
