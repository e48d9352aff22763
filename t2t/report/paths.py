"""Plots sets of paths side by side, on the same axes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from t2t.report import charts
from t2t.report.comparison import svg, svg_text

_MARGIN = 26


def _mean(paths: Sequence[np.ndarray]) -> np.ndarray:
    shares = np.linspace(0, 1, 21)
    return np.mean([np.interp(shares, np.linspace(0, 1, len(own)), own) for own in paths], axis=0)


def _panel(
    title: str, across: str, chart: charts.Chart, lines: Sequence[charts.Line]
) -> Iterator[str]:
    middle = (charts.LEFT + charts.RIGHT) / 2
    yield svg_text(middle, -6, title) + svg_text(middle, charts.BOTTOM + 32, across)
    yield from (svg_text(x, charts.BOTTOM + 15, label) for x, label in chart.x_ticks)
    for y, label in chart.y_ticks:
        yield f'<path d="M{charts.LEFT} {y}H{charts.RIGHT}" stroke="#ddd"/>'
        yield svg_text(charts.LEFT - 6, y + 4, label, "end")
    for line in lines:
        look = '"#000" stroke-width="2.5"' if line is lines[-1] else '"#0072b2" opacity="0.4"'
        points = " ".join(f"{x},{y}" for x, y in line.points)
        yield f'<polyline points="{points}" fill="none" stroke={look}/>'


def plot(
    sets: Mapping[str, Sequence[np.ndarray]], caption: str, across: str, shown: int = 8
) -> str:
    """A few of each set's paths, and in black the mean of them all."""
    drawn = [[*own[:shown], _mean(own)] for own in sets.values()]
    every = (list(zip(np.linspace(0, 100, len(p)), p, strict=True)) for own in drawn for p in own)
    chart = charts.chart("", dict(enumerate(every)))
    lines = iter(chart.lines)
    panels = [
        f'<g transform="translate({n * charts.WIDTH} {2 * _MARGIN})">'
        f"{''.join(_panel(title, across, chart, list(itertools.islice(lines, len(own)))))}</g>"
        for n, (title, own) in enumerate(zip(sets, drawn, strict=True))
    ]
    width = len(sets) * charts.WIDTH
    return svg(width, charts.HEIGHT + 3 * _MARGIN, [svg_text(width / 2, 18, caption), *panels])
