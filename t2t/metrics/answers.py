"""What a metric is given, and what it gives back."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """One example, as it is scored."""

    input: str
    references: Sequence[str]  # Raw text. A test set that keeps its labels secret has none.
    group: Hashable = None  # Cases that belong together, such as the answers to one question.
    holds: bool = True  # False if the reference is a claim to be rejected, as in WSC.
    # Contexts and their continuations. The answer is then the context that best predicts its own.
    options: Sequence[tuple[str, str]] = ()


class Likelihood(NamedTuple):
    """Of each case's first reference."""

    nats: np.ndarray
    tokens: np.ndarray
    bytes: np.ndarray


@dataclasses.dataclass(frozen=True)
class Answers:
    cases: Sequence[Case]
    outputs: Sequence[str]
    language: str | None = None  # Of the references.
    labels: Sequence[str] = ()  # For classification. With two, the second is the positive one.
    likelihood: Likelihood | None = None

    @property
    def references(self) -> list[str]:
        return [case.references[0] for case in self.cases]

    def pairs(self) -> list[tuple[str, Case]]:
        return list(zip(self.outputs, self.cases, strict=True))


class Score(NamedTuple):
    value: float
    # The value if each case counted so many times, which is all that a bootstrap needs.
    reweighted: Callable[[np.ndarray], float] | None = None
    signature: str | None = None


Metric = Callable[[Answers], Score]


def from_totals(statistics: Sequence | np.ndarray, formula: Callable[..., float]) -> Score:
    """A score that is a formula of the sums of each case's statistics: [cases, arguments]."""
    table = np.asarray(statistics, float)
    return Score(float(formula(*table.sum(axis=0))), lambda w: float(formula(*w @ table)))


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def mean_of(values: Sequence[float], scale: float = 100) -> Score:
    return from_totals([(value, 1) for value in values], lambda total, n: scale * total / n)
