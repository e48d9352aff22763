"""A planner and its decoder, which write documents and fill gaps in them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.inference import Model, Output, numbered_chunks
from t2t.methods.time_control.documents import Document, Sentence, as_parts
from t2t.methods.time_control.latents import features
from t2t.methods.time_control.planner import Planner
from t2t.methods.time_control.script import MOST_TOKENS, Script
from t2t.vocabulary import BLANK


class Plan(NamedTuple):
    latents: np.ndarray  # One for each sentence that may be written.
    before: Sequence[Sentence] = ()
    may_end: bool = False  # Whether the decoder can end the document sooner.


@dataclasses.dataclass
class TimeControlModel:
    planner: Planner
    decoder: Model
    script: Script
    sentences: int  # In a usual document.
    open_encoder: Callable[[], Model]  # Only a given sentence needs it.

    @functools.cached_property
    def _encoder(self) -> Model:
        return self.open_encoder()

    def write(
        self, plans: Sequence[Plan], settings: Decoding, numbers: Sequence[int] = ()
    ) -> list[tuple[Document, float]]:
        """All documents side by side, each with its summed log-probability."""
        settings = dataclasses.replace(settings, max_length=settings.max_length or MOST_TOKENS)
        documents, scores = [list(plan.before) for plan in plans], np.zeros(len(plans))
        conditions = [self.planner.tokens(plan.latents) for plan in plans]
        live, place = list(range(len(plans))), 0
        while live := [n for n in live if place < len(conditions[n])]:
            inputs = [self.script.inputs(conditions[n][place], documents[n]) for n in live]
            identities = [(numbers[n] if numbers else n, place) for n in live]
            found = self.decoder.runner.decode(inputs, settings, identities)
            for n, [best] in zip(list(live), found, strict=True):
                sentence, ends = self.script.read(best.tokens)
                documents[n].append(sentence)
                scores[n] += best.score
                if ends and plans[n].may_end:
                    live.remove(n)
            place += 1
        return list(zip(documents, scores.tolist(), strict=True))

    def open_ended(self, rng: np.random.Generator, first: np.ndarray | None = None) -> np.ndarray:
        """A path of the usual length, which then waits at its end for as long again."""
        path = self.planner.path(self.sentences, rng, first)
        return np.pad(path, ((0, self.sentences), (0, 0)), "edge")

    def _plan(self, text: str, rng: np.random.Generator) -> tuple[Plan, list[Sentence]]:
        """With the sentence that is to follow."""
        is_gap = bool(BLANK.search(text))
        given = [own.strip() for own in BLANK.sub("\t", text).split("\t")]
        require(
            len(given) <= 2 and (all(given) or not is_gap),
            f"Cannot plan {text!r:.60}. Give nothing, FIRST, FIRST<tab>LAST, or FIRST "
            "<extra_id_0> LAST for one sentence between the two.",
        )
        before, after = (
            [self.script.typed(text, is_first=not n) for text in given[n : n + 1] if text]
            for n in range(2)
        )
        first, last = (
            self.planner.latents(features(self._encoder, [own[0].text]))[0] if own else None
            for own in (before, after)
        )
        if not after:
            return Plan(self.open_ended(rng, first)[len(before) :], before, may_end=True), []
        path = self.planner.path(3 if is_gap else self.sentences, rng, first, last)
        return Plan(path[len(before) : -1], before), after

    def generate(self, texts: Iterable[str], **options: Any) -> list[str]:
        return [outputs[0].text for outputs in self.stream(texts, **options)]

    def stream(self, texts: Iterable[str], **options: Any) -> Iterator[list[Output]]:
        """A document for each text, which is empty, `FIRST`, `FIRST<tab>LAST` or has a blank."""
        settings = Decoding(**options)
        settings.require_plain("Time Control")
        for chunk in numbered_chunks(texts):
            plans, endings = zip(
                *(self._plan(text, np.random.default_rng([settings.seed, n])) for n, text in chunk),
                strict=True,
            )
            written = self.write(plans, settings, [number for number, _ in chunk])
            for (document, score), ending in zip(written, endings, strict=True):
                parts = as_parts(document + ending)
                yield [Output("\n".join(f"[{n}] " * bool(n) + text for n, text in parts), score)]
