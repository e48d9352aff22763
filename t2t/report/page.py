"""Gathers what run folders hold, and fills in the page."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from typing import Any

import jinja2

from t2t.errors import require
from t2t.report import charts
from t2t.run_folder import RunFolder
from t2t.vocabulary import BLANK

_TRAINING = {
    "loss": "Loss",
    "learning_rate": "Learning rate",
    "tokens_per_second": "Tokens a second",
    "gradient_norm": "Gradient norm",
}
_Line = dict[str, Any]


@dataclasses.dataclass
class Run:
    name: str
    lines: list[_Line]
    plan: dict[str, Any]
    scores: list[dict[str, Any]]
    config: str
    samples: dict[str, list[dict[str, str]]]
    sampled_step: int | None = None

    @classmethod
    def read(cls, name: str) -> "Run":
        run = RunFolder(name)
        require(run.plan.exists(), f"{name} is no training run, or has not taken its first step.")
        samples = run.read(run.samples)["tasks"] if run.samples.exists() else {}
        config = run.config.read_text(encoding="utf-8")
        return cls(name, run.read_log(), run.read(run.plan), run.read_scores(), config, samples)

    @property
    def step(self) -> int:
        return self.lines[-1]["step"] if self.lines else 0

    @functools.cached_property
    def drawn(self) -> dict[str, float]:
        counts: dict[str, int] = next(
            (own["examples_drawn"] for own in self.lines[::-1] if "examples_drawn" in own), {}
        )
        return {task: count / sum(counts.values()) for task, count in counts.items() if count}


def _charts(runs: Sequence[Run], values: Callable[[_Line], Iterable[tuple[str, Any]]]) -> list:
    series: dict[str, dict[int, list]] = collections.defaultdict(dict)
    for number, run in enumerate(runs):
        for line in run.lines:
            for title, value in values(line):
                if value is not None:
                    series[title].setdefault(number, []).append((line["step"], value))
    return [charts.chart(title, by_run) for title, by_run in series.items()]


def _scores(line: _Line) -> Iterable[tuple[str, float]]:
    for task, own in line.get("scores", {}).items():
        yield from (
            (f"{task}: {metric}", value) for metric, value in own.items() if metric != "score"
        )


def _differences(runs: Sequence[Run]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for run in runs for name in run.plan["settings"])
    values = {name: [run.plan["settings"].get(name, "") for run in runs] for name in names}
    return {
        n: own
        for n, own in values.items()
        if own.count(own[0]) < len(own) and not n.endswith(".out")
    }


def direction(text: str) -> str:
    """That of most letters. A browser goes by the first, which is often a Latin name."""
    kinds = collections.Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def render(runs: Sequence[Run]) -> str:
    sections = {
        "Training": _charts(
            runs, lambda line: ((title, line.get(key)) for key, title in _TRAINING.items())
        ),
        "Validation loss": _charts(runs, lambda line: line.get("validation_loss", {}).items()),
        "Validation scores": _charts(runs, _scores),
    }
    template = resources.files("t2t.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    # A sentinel's Latin letters would make a right-to-left text read from the left.
    environment.filters["blanks"] = lambda text: BLANK.sub(r"⟦\1⟧", text)
    environment.filters["direction"] = direction
    return environment.from_string(template).render(
        runs=runs,
        sections=sections,
        tasks=list(dict.fromkeys(task for run in runs for task in run.plan["shares"])),
        differences=_differences(runs),
        frame=charts,
    )
