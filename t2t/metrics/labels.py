"""Metrics for outputs that name a class or a number. An output that names none is wrong."""

import collections
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from t2t.metrics.answers import Answers, Score, from_totals, mean_of, ratio

_NO_LABEL = -1
_DETERMINERS = frozenset(
    """a an the this that these those which whose each every few many much some
    my your his her our their""".split()
)


def _classes(answers: Answers) -> tuple[np.ndarray, np.ndarray, int]:
    """The right and the given class of each case, and the number of classes."""
    references = [reference.strip() for reference in answers.references]
    numbers = {label: n for n, label in enumerate(answers.labels or sorted(set(references)))}
    right, given = (
        np.array([numbers.get(text.strip(), _NO_LABEL) for text in texts])
        for texts in (references, answers.outputs)
    )
    return right, given, len(numbers)


def _from_confusions(right: np.ndarray, given: np.ndarray, name: str, **options: Any) -> Score:
    """scikit-learn's score, from how often each pair of classes occurs."""
    import sklearn.metrics  # It takes a second to import.

    cells, cell_of = np.unique(np.stack([right, given]), axis=1, return_inverse=True)

    def score(weights: np.ndarray) -> float:
        counts = np.bincount(cell_of.ravel(), weights, cells.shape[1])
        return 100 * float(getattr(sklearn.metrics, name)(*cells, sample_weight=counts, **options))

    return Score(score(np.ones(len(right))), score)


def macro_f1(answers: Answers) -> Score:
    right, given, classes = _classes(answers)
    options = {"labels": range(classes), "average": "macro", "zero_division": 0}
    return _from_confusions(right, given, "f1_score", **options)


def f1(answers: Answers) -> Score:
    """Of the second of two classes. With more, the mean over all."""
    right, given, classes = _classes(answers)
    if classes != 2:
        return macro_f1(answers)
    given = np.where(given == _NO_LABEL, right != 1, given)
    return _from_confusions(right == 1, given == 1, "f1_score", zero_division=0)


def matthews(answers: Answers) -> Score:
    right, given, _ = _classes(answers)
    if len({*right, *given}) == 1:  # Undefined, and scikit-learn would warn.
        return Score(0.0)
    return _from_confusions(right, given, "matthews_corrcoef")


def directed_relation_f1(answers: Answers) -> Score:
    """SemEval's: the mean F1 of all relations but Other, where a wrong direction is wrong."""
    relations = sorted({label.partition("(")[0] for label in answers.references} - {"Other"})

    def counts(output: str, reference: str) -> list[int]:
        said, meant = (
            [text.startswith(f"{r}(") for r in relations] for text in (output, reference)
        )
        return [*np.multiply(meant, 2 * (output == reference)), *np.add(said, meant, dtype=int)]

    def mean_f1(*totals: float) -> float:
        each = list(map(ratio, totals[: len(relations)], totals[len(relations) :]))
        return 100 * ratio(sum(each), len(each))

    return from_totals([counts(o.strip(), c.references[0]) for o, c in answers.pairs()], mean_f1)


def group_match(answers: Answers) -> Score:
    """The share of groups in which every case is right."""
    sizes = collections.Counter(case.group for case in answers.cases)
    wrong = {
        case.group for output, case in answers.pairs() if output.strip() not in case.references
    }
    shares = [((c.group not in wrong) / sizes[c.group], 1 / sizes[c.group]) for c in answers.cases]
    return from_totals(shares, lambda right, groups: 100 * right / groups)


def referent_accuracy(answers: Answers) -> Score:
    """T5's reading of WSC: an output that resembles the candidate says that it is the referent."""

    def content(text: str) -> set[str]:
        return set(text.lower().split()) - _DETERMINERS

    def is_right(said: set[str], candidate: set[str], holds: bool) -> bool:
        possessive = [any("'" in word for word in own) for own in (said, candidate)]
        alike = possessive[0] == possessive[1] and (said <= candidate or candidate <= said)
        return bool(said) and alike == holds

    return mean_of(
        [is_right(content(o), content(c.references[0]), c.holds) for o, c in answers.pairs()]
    )


def _number(text: str) -> float:
    try:
        return number if math.isfinite(number := float(text)) else -1.0
    except ValueError:
        return -1.0


def correlation(answers: Answers, name: str) -> Score:
    """An output that is no number counts as -1, and constant outputs score 0."""
    import scipy.stats  # It takes a second to import.

    correlate: Callable[..., Any] = getattr(scipy.stats, name)
    both = np.array([list(map(_number, side)) for side in (answers.outputs, answers.references)])

    def score(weights: np.ndarray) -> float:
        drawn = np.repeat(both, weights.astype(int), axis=1)
        return 100 * float(correlate(*drawn).statistic) if np.ptp(drawn, axis=1).all() else 0.0

    return Score(score(np.ones(both.shape[1])), score)
