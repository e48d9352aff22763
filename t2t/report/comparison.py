"""Scores of several variants over several seeds: as numbers, a table and a plot."""

import html
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.console import table
from t2t.report.charts import short, ticks

# By variant and score: its `values` by seed, their `mean` and their standard deviation, `spread`.
Summary = dict[str, dict[str, dict[str, Any]]]
_ROW, _PANEL, _GAP, _TOP, _ACROSS = 22, 220, 36, 30, 3


def summary(scores: Mapping[str, Sequence[Mapping[str, float]]]) -> Summary:
    def of(values: list[float]) -> dict[str, Any]:
        spread = statistics.stdev(values) if len(values) > 1 else None
        return {"mean": statistics.mean(values), "spread": spread, "values": values}

    return {
        variant: {name: of([seed[name] for seed in seeds]) for name in seeds[0]}
        for variant, seeds in scores.items()
    }


def _score_names(found: Summary) -> list[str]:
    return list(dict.fromkeys(name for own in found.values() for name in own))


def cell(own: dict[str, Any] | None) -> str:
    if own is None:
        return "-"
    return f"{own['mean']:.2f}" + ("" if own["spread"] is None else f" ± {own['spread']:.2f}")


def as_table(found: Summary) -> str:
    names = _score_names(found)
    rows = ([variant, *(cell(own.get(name)) for name in names)] for variant, own in found.items())
    return table(["variant", *names], rows)


def svg_text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{html.escape(text)}</text>'


def _panel(found: Summary, name: str, has_labels: bool) -> Iterator[str]:
    """A dot for each seed, and a stroke at their mean."""
    values = [value for own in found.values() if name in own for value in own[name]["values"]]
    marks, bottom = ticks(min(values), max(values)), _TOP + _ROW * len(found)

    def across(value: float) -> float:
        return round(float(np.interp(value, marks[[0, -1]], (0, _PANEL))), 1)

    yield svg_text(_PANEL / 2, _TOP - 10, name)
    for mark in marks:
        yield f'<path d="M{across(mark)} {_TOP}V{bottom}" stroke="#ddd"/>'
        yield svg_text(across(mark), bottom + 15, short(mark))
    for row, (variant, own) in enumerate(found.items()):
        y = _TOP + _ROW * row + _ROW // 2
        yield from [svg_text(-12, y + 4, variant, "end")] * has_labels
        if name in own:
            xs = list(map(across, own[name]["values"]))
            yield f'<path d="M{min(xs)} {y}H{max(xs)}" stroke="#0072b2"/>'
            yield from (f'<circle cx="{x}" cy="{y}" r="3.5" fill="#0072b2"/>' for x in xs)
            yield f'<path d="M{across(own[name]["mean"])} {y - 7}v14" stroke="#000"/>'


def plot(found: Summary) -> str:
    names, left = _score_names(found), 24 + 7 * max(map(len, found))
    width, height = _PANEL + _GAP, _TOP + _ROW * len(found) + _GAP
    panels = (
        f'<g transform="translate({left + n % _ACROSS * width} {n // _ACROSS * height})">'
        f"{''.join(_panel(found, name, not n % _ACROSS))}</g>"
        for n, name in enumerate(names)
    )
    return svg(left + min(len(names), _ACROSS) * width, -(-len(names) // _ACROSS) * height, panels)


def svg(width: int, height: int, parts: Iterable[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
