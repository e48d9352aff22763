"""`t2t score`: scores a file of outputs against a file of references, or compares two."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from t2t import files, metrics
from t2t.errors import require
from t2t.jobs.plugins import load_tasks
from t2t.languages import language_tag
from t2t.metrics.answers import Answers, Case
from t2t.metrics.intervals import RESAMPLES
from t2t.metrics.scoreboard import Entry, Scores, figures, plain_values
from t2t.tables import Reading

_USUAL = "bleu", "chrf", "rouge1", "rouge2", "rougeLsum", "exact_match"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score:
    hypotheses: str
    references: str
    against: str | None = None  # Other hypotheses, for a paired test.
    language: str | None = None
    metrics: Sequence[str] = ()  # Empty is BLEU, chrF, ROUGE, exact match and off-target.
    encoding: str = "utf-8"
    resamples: int = RESAMPLES
    imports: Sequence[str] = ()  # Modules or Python files that add metrics.

    def run(self) -> Scores:
        if self.imports:
            load_tasks(self.imports)
        language = self.language and language_tag(self.language)
        names = self.metrics or (*_USUAL, *["off_target"] * bool(language))
        paths = [Path(name) for name in (self.references, self.hypotheses, self.against) if name]
        rows = list(files.read_aligned(paths, Reading(self.encoding).encoding))
        require(rows, f"{self.references} holds no text.")
        references, *systems = zip(*rows, strict=True)
        cases = [Case("", [reference]) for reference in references]
        scores = [metrics.measure(names, Answers(cases, own, language)) for own in systems]
        entry = Entry(
            name=paths[1].name,
            figures=figures(scores, cases, self.resamples),
            examples=len(cases),
            language=language,
        )
        return Scores(plain_values(entry), [entry])

    show = staticmethod(Scores.table)
