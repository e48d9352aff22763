"""Back-translation (Sennrich et al. 2016): real sentences, and a model's translations."""

import collections
import dataclasses
import math
import random
import statistics
from collections.abc import Iterator, Sequence

from t2t.console import quiet
from t2t.corpus.language_id import UNKNOWN, identify, is_known
from t2t.decoding.settings import Decoding
from t2t.errors import require
from t2t.inference import Model
from t2t.languages import written_without_spaces
from t2t.metrics.words import words_and_marks
from t2t.sentences import split_sentences

TAG, FILLER = "[BT]", "_"
_NOISE, _FURTHEST_MOVE = 0.1, 3
_SLACK = 5  # Tokens added to both lengths, since those of short sentences say little.
_PRIOR = 20  # Pairs of equal length, which stand in for the usual ratio where there are few.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Synthetic:
    """What becomes of a model's translations."""

    tagged: bool = False  # Each starts with [BT] (Caswell et al. 2019).
    noised: bool = False  # Words are dropped, blanked and moved (Edunov et al. 2018).
    max_tokens: int = 250
    max_ratio: float = 1.5  # How far the ratio of the two lengths may be from the usual one.
    check_languages: bool = True

    def __post_init__(self) -> None:
        require(self.max_tokens > 0, "Synthetic.max_tokens must be above 0.")
        require(self.max_ratio >= 1, "Synthetic.max_ratio must be at least 1.")


def noised(text: str, language: str, rng: random.Random) -> str:
    is_unspaced = written_without_spaces(language)
    words = words_and_marks(text) if is_unspaced else text.split()
    kept = [FILLER if rng.random() < _NOISE else word for word in words if rng.random() >= _NOISE]
    moved = sorted((n + rng.uniform(0, _FURTHEST_MOVE + 1), word) for n, word in enumerate(kept))
    return ("" if is_unspaced else " ").join(word for _, word in moved) or FILLER


@dataclasses.dataclass(frozen=True)
class BackTranslator:
    model: Model
    source: str  # The language of the real text.
    target: str
    settings: Synthetic
    decoding: Decoding
    zero_shot: bool = False

    def _is_foreign(self, text: str, language: str) -> bool:
        if not (self.settings.check_languages and is_known(language)):
            return False
        found = identify(text, expected=language).language
        return found.partition("-")[0] not in (UNKNOWN, language.partition("-")[0])

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self.model.vocabulary.encode_all(texts)))

    def _sentences(self, lines: Sequence[str], counts: collections.Counter[str]) -> Iterator[str]:
        texts = [own.text for line in lines for own in split_sentences(line, self.source)]
        for text, length in zip(texts, self._lengths(texts), strict=True):
            if length > self.settings.max_tokens:
                counts["too_long"] += 1
            elif self._is_foreign(text, self.source):
                counts["input_in_another_language"] += 1
            else:
                yield text

    def _fault(self, made: str, real: str, length: int, log_ratio: float) -> str | None:
        faults = {
            "empty": not made.strip(),
            "copied": made.strip() == real,
            "too_long": length > self.settings.max_tokens,
            "odd_length": abs(log_ratio) > math.log(self.settings.max_ratio),
            "output_in_another_language": self._is_foreign(made, self.target),
        }
        return next((name for name, holds in faults.items() if holds), None)

    def pairs(
        self, lines: Sequence[str], chunk: int, counts: collections.Counter[str]
    ) -> Iterator[tuple[str, str]]:
        """A made sentence and the real one, for those that pass. `counts` gains each one's fate."""
        rng = random.Random(f"{self.decoding.seed} {chunk}")
        reals = list(self._sentences(lines, counts))
        options = vars(self.decoding) | {"seed": rng.getrandbits(32), "zero_shot": self.zero_shot}
        with quiet():  # What it would warn of is counted here.
            mades = self.model.translate(
                reals, source=self.source, target=self.target, split=False, **options
            )
        lengths = self._lengths(mades)
        both = zip(lengths, self._lengths(reals), strict=True)
        ratios = [math.log((made + _SLACK) / (real + _SLACK)) for made, real in both]
        usual = statistics.median([*ratios, *[0.0] * _PRIOR])
        for made, real, length, ratio in zip(mades, reals, lengths, ratios, strict=True):
            fault = self._fault(made, real, length, ratio - usual)
            counts[fault or "pairs"] += 1
            if not fault:
                made = noised(made, self.target, rng) if self.settings.noised else made.strip()
                yield f"{TAG} " * self.settings.tagged + made, real
