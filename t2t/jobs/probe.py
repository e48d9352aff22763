"""`t2t probe`: which facts a model knows."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from t2t import storage
from t2t.console import log, printable, progress, quiet, table
from t2t.devices import Devices
from t2t.errors import require
from t2t.loading import load
from t2t.methods.facts.cloze import Cloze
from t2t.methods.facts.paraphrases import round_trips
from t2t.methods.facts.probing import Probing
from t2t.methods.facts.relations import Relation, read_relations

_COUNTS = "facts", "several_tokens", "uhn_facts"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Probe:
    model: str
    facts: str
    patterns: str
    prompts: Sequence[str] = ()
    paraphraser: str | None = None  # A model that translates between the next two, both ways.
    language: str = "en"
    via: str = "de"
    beams: int = 4
    limit: int | None = None  # Facts of each relation to score.
    choosing_facts: int = 100  # Of each relation, and at most a quarter. They are not scored.
    devices: Devices = dataclasses.field(default_factory=Devices)

    def run(self) -> dict[str, Any]:
        require(self.limit is None or self.limit > 0, f"The limit must be positive: {self.limit}.")
        require(self.choosing_facts > 0, "Probe.choosing_facts must be above 0.")
        facts, patterns, *prompts = map(storage.as_path, (self.facts, self.patterns, *self.prompts))
        relations = self._with_paraphrases(read_relations(facts, patterns, prompts))
        cloze = Cloze(load(self.model, mesh=self.devices.mesh))
        scores = {}
        for relation in progress(relations, desc="Probing", total=len(relations)):
            probing = Probing(cloze, relation, self.limit, self.choosing_facts)
            if not probing.facts:
                log.warning(f"Left out {relation.name}: none of its answers is one token.")
                continue
            with quiet():
                scores[relation.name] = probing.scores()
        require(scores, "No answer is a single token of this model's vocabulary.")
        return {"relations": scores, "mean": _overall(list(scores.values()))}

    def _with_paraphrases(self, relations: list[Relation]) -> list[Relation]:
        if not self.paraphraser:
            return relations
        translator = load(self.paraphraser, mesh=self.devices.mesh)
        patterns = [relation.patterns[0] for relation in relations]
        found = round_trips(translator, patterns, self.language, self.via, self.beams)
        log.info(f"Round trips gave {sum(map(len, found)):,} prompts.")
        return [
            dataclasses.replace(relation, prompts=[*relation.prompts, *own])
            for relation, own in zip(relations, found, strict=True)
        ]

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        def cell(value: Any) -> str:
            return f"{value:.1f}" if isinstance(value, float) else printable(str(value or 0))

        names = [*result["mean"], *["prompt"] * ("ensemble" in result["mean"])]
        rows = (
            [printable(relation), *("" if own.get(n) is None else cell(own[n]) for n in names)]
            for relation, own in (result["relations"] | {"all": result["mean"]}).items()
        )
        header = ["relation", *(name.replace("_", " ") for name in names)]
        return table(header, rows, text=[len(result["mean"]) + 1])


def _overall(relations: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """As in LAMA, each relation counts the same."""
    names = dict.fromkeys(name for own in relations for name in own if name != "prompt")
    values = {n: [own[n] for own in relations if own.get(n) is not None] for n in names}
    return {
        n: sum(own) if n in _COUNTS else statistics.mean(own) for n, own in values.items() if own
    }
