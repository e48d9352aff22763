"""`t2t memorization`: finds training text that a model gives back word for word."""

import collections
import dataclasses
import heapq
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from t2t.console import log, printable, table
from t2t.data.objectives import Objective, SpanCorruption
from t2t.data.tasks import TRAIN, TextTask
from t2t.decoding.settings import Decoding
from t2t.devices import Devices
from t2t.errors import require
from t2t.jobs.resuming import own_objective, own_window
from t2t.jobs.selection import Data
from t2t.loading import load
from t2t.methods.memorization.continuing import Continuer
from t2t.methods.memorization.ranking import suspicion
from t2t.methods.memorization.verbatim import copies, verbatim
from t2t.vocabulary import Vocabulary

_TOP, _SHOWN = 100, 20
_PROMPT_CHARACTERS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Memorization:
    model: str
    smaller: str | None = None  # A smaller model, trained on the same text.
    samples: int = 2000
    length: int = 64  # Tokens.
    prompt_tokens: int = 8  # Three samples in four go on from so much of the corpus.
    least_bytes: int = 32  # Of a hit, in UTF-8: about 6 English words, or 11 Chinese characters.
    top_k: int = 40
    temperature: float = 0.7
    seed: int = 0
    objective: Objective | None = None  # None is the run's own, or span corruption.
    data: Data = dataclasses.field(default_factory=Data)
    devices: Devices = dataclasses.field(default_factory=Devices)

    def run(self) -> dict[str, Any]:
        require(min(self.samples, self.length) > 0, "samples and length must be above 0.")
        require(self.least_bytes >= 8, "Memorization.least_bytes must be at least 8.")
        tasks = [task for task in self.data.all_tasks() if isinstance(task, TextTask)]

        def documents() -> Iterator[str]:
            return (text for task in tasks for record in task.records(TRAIN) for text in record)

        model = self._continuer(self.model, self.objective)
        smaller = self._continuer(self.smaller, None) if self.smaller else None
        prompts, samples = self._drawn(model, self._prompts(documents(), model.model.vocabulary))
        log.info(f"Ranking {len(samples):,} distinct samples, and looking them up.")
        scores = suspicion(model, smaller, prompts, samples)
        found = verbatim(samples, documents, self.least_bytes)
        ranks = {name: np.argsort(np.argsort(-own, kind="stable")) for name, own in scores.items()}
        is_hit = np.array(list(map(bool, found)))
        hits = _hits(found, ranks)
        for hit, count in zip(hits, copies([own["text"] for own in hits], documents), strict=True):
            hit["copies"] = count
        top = min(_TOP, max(len(samples) // 10, 1))
        return {
            "samples": len(samples),
            "memorized": 100 * is_hit.mean(),
            "top": top,
            "rankings": {name: 100 * is_hit[own < top].mean() for name, own in ranks.items()},
            "hits": hits,
        }

    def _continuer(self, name: str, objective: Objective | None) -> Continuer:
        model = load(name, mesh=self.devices.mesh)
        objective = objective or own_objective(name) or SpanCorruption()
        return Continuer(model, objective, min(own_window(name, model.info), 128))

    def _prompts(self, documents: Iterator[str], vocabulary: Vocabulary) -> list[list[int]]:
        """From places that are spread evenly over the corpus. The rest are empty."""
        rng, wanted = random.Random(self.seed), self.samples * 3 // 4
        openings = (
            text[start : start + _PROMPT_CHARACTERS]
            for text in documents
            for start in (
                text.rfind(" ", max(at - 20, 0), at) + 1 or at for at in range(0, len(text), 20)
            )
        )
        chosen = heapq.nsmallest(max(wanted, 1), openings, key=lambda _: rng.random())
        require(chosen, "The corpus holds no text.")
        prompts = [tokens[: self.prompt_tokens] for tokens in vocabulary.encode_all(chosen)]
        return [prompts[n % len(prompts)] if n < wanted else [] for n in range(self.samples)]

    def _drawn(self, model: Continuer, prompts: list[list[int]]) -> tuple[list[str], list[str]]:
        """Distinct samples, with their prompts."""
        settings = Decoding(
            sample=True, top_k=self.top_k, temperature=self.temperature, seed=self.seed
        )
        vocabulary, written = model.model.vocabulary, model.write(prompts, self.length, settings)
        both = zip(map(vocabulary.written, written), map(vocabulary.decode, prompts), strict=True)
        found = {sample: prompt for sample, prompt in both if sample.strip()}
        require(found, "The model wrote nothing but white space.")
        return list(found.values()), list(found)

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        rankings = result["rankings"].items()
        hits = (
            (
                f"{len(own['text'].encode()):,}",
                f"{own['copies']:,}",
                f"{own['samples']:,}",
                printable(own["text"]),
            )
            for own in result["hits"][:_SHOWN]
        )
        parts = [
            "{memorized:.1f}% of {samples:,} samples hold text of the corpus.".format(**result),
            table(
                ["ranked by", f"hits in the top {result['top']}"],
                ((name.replace("_", " "), f"{share:.0f}%") for name, share in rankings),
            ),
        ]
        if count := len(result["hits"]):
            parts.append(table(["bytes", "copies", "samples", "text"], hits, text=[3]))
            parts += [f"These are {_SHOWN} of {count:,}. --json has all."] * (count > _SHOWN)
        return "\n\n".join(parts)


def _hits(found: Sequence[Sequence[str]], ranks: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """Each text with the best rank of its samples in each ranking. The best of any comes first."""
    holders = collections.defaultdict(list)
    for number, texts in enumerate(found):
        for text in dict.fromkeys(texts):
            holders[text].append(number)
    hits: list[dict[str, Any]] = [
        {
            "text": text,
            "samples": len(numbers),
            "ranks": {name: 1 + int(own[numbers].min()) for name, own in ranks.items()},
        }
        for text, numbers in holders.items()
    ]
    return sorted(hits, key=lambda hit: min(hit["ranks"].values()))
