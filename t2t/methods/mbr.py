"""Minimum Bayes risk decoding (Eikema and Aziz 2020): the sample that is most like the others."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

_ORDER, _BETA = 6, 2  # As in sacreBLEU.
_MOST_DENSE = 2**20


def _shared_ngrams(texts: Sequence[str]) -> Iterator[np.ndarray]:
    """For each n, how many character n-grams any two texts have in common: [texts, texts].

    With the first, second, ... occurrence of an n-gram as features of their own, the lesser of two
    counts is a dot product.
    """
    characters = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4").astype(np.int64)
    lengths = np.array(list(map(len, texts)))
    owners = np.repeat(np.arange(len(texts)), lengths)
    starts, ngrams = np.arange(len(characters)), np.zeros_like(characters)
    for back in range(_ORDER):
        fits = starts + back < lengths.cumsum()[owners]
        starts, owners = starts[fits], owners[fits]
        ngrams = np.unique(ngrams[fits] << 21 | characters[starts + back], return_inverse=True)[1]
        in_text = np.sort(ngrams * len(texts) + owners)
        occurrence = np.arange(len(in_text)) - np.searchsorted(in_text, in_text)
        ngram, rows = np.divmod(in_text, len(texts))
        features, columns = np.unique(ngram * len(in_text) + occurrence, return_inverse=True)
        shape = len(texts), len(features)
        has = scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
        yield has @ has.T.toarray() if np.prod(shape) < _MOST_DENSE else (has @ has.T).toarray()


def pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """sacreBLEU's sentence chrF of each text, by row, with each as its reference."""
    shared = np.array(list(_shared_ngrams(["".join(text.split()) for text in texts])), float)
    totals = shared.diagonal(axis1=1, axis2=2)[..., None]
    orders = np.maximum((totals * totals.mT > 0).sum(axis=0), 1)
    precision = (shared / np.maximum(totals, 1)).sum(axis=0) / orders
    both = np.maximum(_BETA**2 * precision + precision.T, 1e-12)
    return 100 * (1 + _BETA**2) * precision * precision.T / both


def by_consensus(samples: Sequence[str]) -> list[int]:
    """The places of the distinct samples, best first. Each copy has a vote."""
    distinct = list(dict.fromkeys(samples))
    utility = pairwise_chrf(distinct) @ list(map(samples.count, distinct))
    return [samples.index(distinct[place]) for place in np.argsort(-utility, kind="stable")]
