"""A tag for each token: whether it starts a word, a sentence or a mention, and of what kind."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import regex

from t2t.data.taggers import PHRASE_KIND, Tagger
from t2t.errors import require
from t2t.sentences import split_sentences
from t2t.vocabulary import Vocabulary

WORD, SENTENCE, MENTION = 1, 2, 4
PHRASE = 1  # Among the kinds, where 0 is outside any mention.
_KIND_SHIFT, _KINDS = 3, 2**13

# In scripts that put no space between words, the vocabulary's pieces stand in for words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORDS = regex.compile(rf"\s*(?:[^\W{_UNSPACED}]+|\X)")


def kinds(tags: np.ndarray) -> np.ndarray:
    return tags >> _KIND_SHIFT


def _kind_number(kind: str) -> int:
    return PHRASE if kind == PHRASE_KIND else 2 + zlib.crc32(kind.encode()) % (_KINDS - 2)


def _sentence_starts(text: str, language: str | None) -> Iterator[int]:
    end = 0
    for sentence in split_sentences(text, language or "en"):
        yield end
        end = max(text.find(sentence.text, end), end) + len(sentence.text)


def _moved(
    mentions: Sequence[tuple[int, int, str]], original: str, spelt: str, vocabulary: Vocabulary
) -> list[tuple[int, int, str]]:
    """From the text to how its tokens spell it, which may differ in spaces and by normalisation."""
    edges = sorted({0, *(edge for start, end, _ in mentions for edge in (start, end))})
    parts = vocabulary.encode_all([original[a:b] for a, b in itertools.pairwise(edges)])
    sizes = (len("".join(vocabulary.written(part).split())) for part in parts)
    before = dict(zip(edges, itertools.accumulate(sizes, initial=0), strict=True))
    visible = [place for place, character in enumerate(spelt) if not character.isspace()]
    return [
        (visible[before[start]], visible[before[end] - 1] + 1, kind)
        for start, end, kind in mentions
        if before[start] < before[end] <= len(visible)
    ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tagging:
    sentences: bool = False
    tagger: Tagger | None = None  # For documents that bring no annotations.

    def __call__(
        self,
        tokens: Sequence[int],
        vocabulary: Vocabulary,
        language: str | None = None,
        annotated: tuple[str, Sequence[tuple[int, int, str]]] | None = None,  # A text's mentions.
    ) -> np.ndarray:
        text, tags = vocabulary.written(tokens), np.zeros(len(tokens), np.uint16)
        characters, begins_one = (own[np.asarray(tokens, int)] for own in vocabulary.piece_sizes)
        ends = np.cumsum(characters)
        starts = ends - characters - ~begins_one  # A character's later bytes stand where it does.

        words = [own.start() for own in _WORDS.finditer(text)]
        tags[begins_one & np.isin(starts, [0, *words])] = WORD
        if self.sentences:
            first = np.searchsorted(starts, list(_sentence_starts(text, language)))
            tags[first[first < len(tags)]] |= SENTENCE

        mentions: Iterable[tuple[int, int, str]] = ()
        if self.tagger and annotated:
            mentions = _moved(annotated[1], annotated[0], text, vocabulary)
        elif self.tagger:
            mentions = self.tagger(text, language)
        for start, end, kind in mentions:
            require(
                0 <= start < end <= len(text), f"{self.tagger} found a mention outside its text."
            )
            own = tags[np.searchsorted(ends, start, "right") : np.searchsorted(starts, end)]
            if len(own) and not kinds(own).any():
                own |= _kind_number(kind) << _KIND_SHIFT
                own[0] |= MENTION
        return tags
