"""Scores by task, with their intervals, their averages and the comparison of two systems."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t.console import table
from t2t.metrics import intervals
from t2t.metrics.answers import Case, Score

# These say something about a system, but are no part of a benchmark's score.
SIDE_METRICS = ("off_target", "off_context", "word_f1")


class Figure(NamedTuple):
    """A metric's values for each system: on the test set, and then on each resample of it."""

    values: np.ndarray  # [systems, 1 + resamples]
    signature: str | None = None

    def summary(self) -> dict[str, Any]:
        (value, *draws), *others = self.values
        found: dict[str, Any] = {"value": float(value)}
        if draws:
            found["interval"] = intervals.interval(self.values[0, 1:])
        for other in others:
            found["other"] = float(other[0])
            if draws:
                differences = self.values[0] - other
                found["p_value"] = intervals.paired_p_value(differences[0], differences[1:])
        return found | ({"signature": self.signature} if self.signature else {})


def figures(
    systems: Sequence[Mapping[str, Score]], cases: Sequence[Case], resamples: int
) -> dict[str, Figure]:
    draws = [intervals.resample(scores, cases, resamples) for scores in systems]
    both = list(zip(systems, draws, strict=True))
    return {
        name: Figure(np.array([[s[name].value, *d.get(name, ())] for s, d in both]), own.signature)
        for name, own in systems[0].items()
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    figures: Mapping[str, Figure]
    examples: int
    language: str | None = None
    split: str | None = None
    family: str | None = None
    counts_as: str | None = None

    def summary(self) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in ("language", "split", "examples")}
        return about | {"metrics": {name: own.summary() for name, own in self.figures.items()}}


def _mean(own: Iterable[Figure]) -> Figure:
    values = [figure.values for figure in own]
    shared = min(each.shape[1] for each in values)
    return Figure(np.mean([each[:, :shared] for each in values], axis=0))


def _average(name: str, entries: Sequence[Entry]) -> Entry:
    """Of the metrics that all have. Where they differ, of each task's mean, as GLUE does."""
    kinds = {tuple(entry.figures) for entry in entries}
    if len(kinds) == 1 and not any(entry.counts_as for entry in entries):
        means = {
            metric: _mean(entry.figures[metric] for entry in entries) for metric in kinds.pop()
        }
    else:
        places: dict[str, list[Figure]] = collections.defaultdict(list)
        for entry in entries:
            main = [own for metric, own in entry.figures.items() if metric not in SIDE_METRICS]
            places[entry.counts_as or entry.name] += main
        means = {"score": _mean(_mean(own) for own in places.values() if own)}
    examples = sum(entry.examples for entry in entries)
    return Entry(name=f"{name}, mean of {len(entries)}", figures=means, examples=examples)


def averages(entries: Sequence[Entry]) -> list[Entry]:
    """For each benchmark, and where there are several, for each language."""
    families, languages = collections.defaultdict(list), collections.defaultdict(list)
    for entry in entries:
        if entry.figures:
            families[entry.family or "others"].append(entry)
        if entry.language and entry.figures and "perplexity" not in entry.figures:
            languages[entry.language].append(entry)
    others = families.pop("others", [])
    if len({tuple(entry.figures) for entry in others}) == 1:
        families["others" if families else "all"] = others
    groups = families | (languages if len(languages) > 1 and len(families) > 1 else {})
    return [_average(name, own) for name, own in groups.items() if len(own) > 1]


def _cells(found: Mapping[str, Any], compared: bool) -> list[str]:
    value = found["value"]
    cells = [
        f"{value:.2f}",
        "{:.2f} to {:.2f}".format(*found["interval"]) if "interval" in found else "",
    ]
    if compared:
        chance = f"{found['p_value']:.3f}" if "p_value" in found else ""
        cells += [f"{found['other']:.2f}", f"{value - found['other']:+.2f}", chance]
    return cells


def show(summaries: Mapping[str, Mapping[str, Any]]) -> str:
    """A line for each metric, and then sacreBLEU's signatures."""
    metrics = [(name, own) for task in summaries.values() for name, own in task["metrics"].items()]
    compared = any("other" in own for _, own in metrics)
    header = ["task", "language", "split", "examples", "metric", "score", "95% interval"]
    header += ["other", "difference", "p"] * compared
    rows = []
    for name, task in summaries.items():
        about = [name, task["language"] or "", task["split"] or "", f"{task['examples']:,}"]
        for metric, found in task["metrics"].items():
            rows.append([*about, metric, *_cells(found, compared)])
            about = [""] * len(about)
        if not task["metrics"]:
            rows.append(about + [""] * (len(header) - len(about)))
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    words = [
        n for n, column in enumerate(used) if header[column] in ("language", "split", "metric")
    ]
    lines = table([header[c] for c in used], ([row[c] for c in used] for row in rows), words)
    signatures = (f"{name}: {own['signature']}" for name, own in metrics if "signature" in own)
    return "\n".join([lines, *dict.fromkeys(signatures)])


class Scores(dict[str, Any]):
    """The plain values, which `--json` prints. `details` has all that the table shows."""

    postscript = ""

    def __init__(self, values: Mapping[str, Any], entries: Sequence[Entry]) -> None:
        super().__init__(values)
        self.details = {entry.name: entry.summary() for entry in [*entries, *averages(entries)]}

    def table(self) -> str:
        return f"{show(self.details)}\n\n{self.postscript}".rstrip()


def plain_values(entry: Entry) -> dict[str, Any]:
    found = {name: own.summary() for name, own in entry.figures.items()}
    values: dict[str, Any] = {name: own["value"] for name, own in found.items()}
    for key in ("other", "p_value"):
        if compared := {name: own[key] for name, own in found.items() if key in own}:
            values[key] = compared
    return values
