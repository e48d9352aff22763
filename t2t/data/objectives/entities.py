"""Objectives about the things that a text names."""

import collections
import dataclasses
import itertools
from typing import Self

import numpy as np

from t2t.batch import EOS_ID, PAD_ID
from t2t.data.objectives.base import (
    Features,
    Objective,
    blanked,
    lots_by_unit,
    lowest,
    noise_count,
    require_shares,
    run_starts,
    sentinels,
)
from t2t.data.objectives.masking import Bert
from t2t.data.taggers import SurfaceTagger, Tagger
from t2t.data.tagging import MENTION, PHRASE, SENTENCE, WORD, Tagging, kinds
from t2t.vocabulary import Vocabulary


def _unit_starts(tags: np.ndarray) -> np.ndarray:
    """A unit is a mention, or a word outside any."""
    is_outside = kinds(tags) == 0
    return (tags & MENTION > 0) | (is_outside & (tags & WORD > 0)) | run_starts(is_outside)


def _entities(tags: np.ndarray) -> list[tuple[int, int]]:
    """Where each starts and ends in one row. One that began before the window does not count."""
    edges = np.append(np.flatnonzero(_unit_starts(tags[None])), len(tags)).tolist()
    is_first = (tags & MENTION > 0) & (kinds(tags) != PHRASE)
    return [(start, end) for start, end in itertools.pairwise(edges) if is_first[start]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EntityMasking(Bert):
    """Baidu's ERNIE (Sun et al. 2019): whole entities and phrases are masked, and else words."""

    tagger: Tagger = dataclasses.field(default_factory=SurfaceTagger)
    mention_weight: float = 3.0  # How much likelier than a word an entity or a phrase is chosen.

    @property
    def tagging(self) -> Tagging:
        return Tagging(tagger=self.tagger)

    def choose(self, features: Features, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        tags = features["tags"]
        starts = _unit_starts(tags)
        lots = lots_by_unit(starts, rng) / np.where(kinds(tags), self.mention_weight, 1)
        count = noise_count(tags.shape[1], self.noise_density)
        return lowest(lots, count, rng), lots_by_unit(starts, rng)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SalientSpans(Objective):
    """Guu et al. 2020, in span corruption's form: one entity or date of each sentence is blanked.

    In a window that has none, a word is.
    """

    tagger: Tagger = dataclasses.field(default_factory=SurfaceTagger)
    most_noise: float = 0.3  # The share of a window past which no more is blanked.

    def __post_init__(self) -> None:
        require_shares(self, "most_noise")

    @property
    def tagging(self) -> Tagging:
        return Tagging(sentences=True, tagger=self.tagger)

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        most = noise_count(input_length - 1, self.most_noise)
        return input_length - 1, most + min(most, vocabulary.sentinels) + 1

    def _chosen(self, tags: np.ndarray, rng: np.random.Generator, blanks: int) -> np.ndarray:
        chosen, room = np.zeros(len(tags), bool), noise_count(len(tags), self.most_noise)
        sentences, done = np.cumsum(tags & SENTENCE > 0), set[int]()
        for start, end in rng.permutation(_entities(tags)):
            if end - start <= room and sentences[start] not in done and len(done) < blanks:
                chosen[start:end], room = True, room - (end - start)
                done.add(sentences[start])
        if not done:
            lots = lots_by_unit(tags[None] & WORD > 0, rng)[0]
            chosen[np.flatnonzero(lots == lots.min())[:room]] = True
        return chosen

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        tokens = features["tokens"].astype(np.int32)
        noise = np.array([self._chosen(own, rng, vocabulary.sentinels) for own in features["tags"]])
        targets = []
        for row, own, first in zip(tokens, noise, run_starts(noise), strict=True):
            places = np.flatnonzero(first[own])
            filled = np.insert(row[own], places, sentinels(len(places), vocabulary))
            targets.append(np.append(filled, np.int32(EOS_ID)))
        return {"inputs": blanked(tokens, noise, vocabulary), "targets": targets}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EntityReplacement(Objective):
    """WKLM (Xiong et al. 2020): is a mention the true one (1), or another of its kind (0)?

    Ann is in Oslo  ->  inputs  X Ann X is in Y Lima Y EOS    targets  X 1 Y 0 EOS

    Replacements come from the other windows of the batch. No two neighbours are both replaced.
    """

    tagger: Tagger = dataclasses.field(default_factory=SurfaceTagger)
    replace_chance: float = 0.5
    aligned: bool = False  # Ask at each opening sentinel. For an encoder alone.

    def __post_init__(self) -> None:
        require_shares(self, "replace_chance")

    @property
    def tagging(self) -> Tagging:
        return Tagging(tagger=self.tagger)

    def for_an_encoder(self) -> Self:
        return dataclasses.replace(self, aligned=True)

    def window_lengths(self, input_length: int, vocabulary: Vocabulary) -> tuple[int, int]:
        length = 2 * (input_length - 1) // 3  # The rest is for sentinels and longer names.
        return length, input_length if self.aligned else length // 2 + 1

    def __call__(
        self, features: Features, rng: np.random.Generator, vocabulary: Vocabulary
    ) -> Features:
        rows, tags = features["tokens"].tolist(), features["tags"]
        found, alike = list(map(_entities, tags)), collections.defaultdict(list)
        for row, own, kind in zip(rows, found, kinds(tags), strict=True):
            for start, end in own:
                alike[kind[start]].append(row[start:end])
        labels = [vocabulary.encode(label)[-1] for label in "10"]

        def example(row: list[int], mentions: list, kind: np.ndarray) -> tuple[list, list]:
            inputs, asked, done, was_replaced = list[int](), dict[int, int](), 0, False
            for start, end in mentions[: min(vocabulary.sentinels, len(row) // 4)]:
                name, others = row[start:end], alike[kind[start]]
                if not was_replaced and rng.random() < self.replace_chance:
                    name = others[rng.integers(len(others))]
                before = row[done:start]
                if len(inputs) + len(before) + len(name) + 2 + len(row) - end > len(row) * 1.5:
                    continue
                was_replaced, mark = name != row[start:end], vocabulary.sentinel(len(asked))
                asked[len(inputs) + len(before)] = labels[was_replaced]
                inputs, done = [*inputs, *before, mark, *name, mark], end
            inputs += [*row[done:], EOS_ID]
            if self.aligned:
                return inputs, [asked.get(place, PAD_ID) for place in range(len(inputs))]
            return inputs, [*(t for at, own in asked.items() for t in (inputs[at], own)), EOS_ID]

        inputs, targets = zip(*map(example, rows, found, kinds(tags)), strict=True)
        return {
            "inputs": [np.array(own, np.int32) for own in inputs],
            "targets": [np.array(own, np.int32) for own in targets],
        }
