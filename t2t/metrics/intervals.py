"""Bootstrap intervals, and the paired test between two systems (Koehn 2004)."""

from collections.abc import Mapping, Sequence

import numpy as np

from t2t.metrics.answers import Case, Score

RESAMPLES = 1000


def resample(
    scores: Mapping[str, Score], cases: Sequence[Case], resamples: int = RESAMPLES
) -> dict[str, np.ndarray]:
    """Each score on test sets drawn with replacement. A group's cases are drawn together.

    The draws depend only on the cases, so two systems are scored on the same ones.
    """
    numbers: dict[object, int] = {}
    keys = (("case", i) if case.group is None else case.group for i, case in enumerate(cases))
    unit_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    rng, units = np.random.default_rng(0), len(numbers)
    functions = {name: s.reweighted for name, s in scores.items() if s.reweighted and resamples}
    draws = {name: np.empty(resamples) for name in functions}
    for draw in range(resamples if functions else 0):
        weights = np.bincount(rng.integers(units, size=units), minlength=units)[unit_of]
        for name, reweighted in functions.items():
            draws[name][draw] = reweighted(weights)
    return draws


def interval(draws: np.ndarray) -> list[float]:
    """Of 95%."""
    return np.percentile(draws, [2.5, 97.5]).tolist()


def paired_p_value(difference: float, drawn_differences: np.ndarray) -> float:
    """How often chance alone gives as large a difference, in either direction."""
    by_chance = np.abs(drawn_differences - drawn_differences.mean())
    return float((np.sum(by_chance >= abs(difference) - 1e-9) + 1) / (len(by_chance) + 1))
