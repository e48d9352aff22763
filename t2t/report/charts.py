"""Lays out line charts, which the page draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 340, 190
LEFT, RIGHT, TOP, BOTTOM = 46, 326, 8, 168
_MOST_POINTS = 300

Points = Sequence[tuple[float, float]]


class Line(NamedTuple):
    run: int
    points: list[tuple[float, float]]  # On the page.
    last: str


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def short(value: float) -> str:
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= size:
            return f"{value / size:.4g}{unit}"
    return f"{value:.4g}"


def ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that take in both ends."""
    rough = (high - low or abs(high) or 1) / 4
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)


def _thinned(points: Points) -> np.ndarray:
    """Means of neighbours, so that a long run's page stays small."""
    parts = np.array_split(np.array(points, float), min(len(points), _MOST_POINTS))
    return np.array([part.mean(axis=0) for part in parts])


def chart(title: str, by_run: Mapping[int, Points]) -> Chart:
    series = {run: _thinned(points) for run, points in by_run.items()}
    every = np.concatenate(list(series.values()))
    xs, ys = ticks(0, every[:, 0].max()), ticks(every[:, 1].min(), every[:, 1].max())

    def across(values: np.ndarray) -> list[float]:
        return np.interp(values, xs[[0, -1]], (LEFT, RIGHT)).round(1).tolist()

    def up(values: np.ndarray) -> list[float]:
        return np.interp(values, ys[[0, -1]], (BOTTOM, TOP)).round(1).tolist()

    lines = [
        Line(
            run, list(zip(across(own[:, 0]), up(own[:, 1]), strict=True)), short(by_run[run][-1][1])
        )
        for run, own in series.items()
    ]
    x_ticks = list(zip(across(xs), map(short, xs), strict=True))
    return Chart(title, lines, x_ticks, list(zip(up(ys), map(short, ys), strict=True)))
