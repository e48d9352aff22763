"""More prompts, by translating a pattern into another language and back (Jiang et al. 2020)."""

import re
from collections.abc import Sequence

from t2t.inference import Model
from t2t.methods.facts.cloze import tidy
from t2t.methods.facts.relations import is_pattern


def round_trips(
    translator: Model, patterns: Sequence[str], language: str, via: str, beams: int
) -> list[list[str]]:
    """For each pattern, those of its beams × beams paraphrases that kept both places."""

    def translate(texts: Sequence[str], source: str, target: str) -> list[list[str]]:
        options = {"source": source, "target": target, "beams": beams, "n_best": beams}
        found = translator.stream_translations(texts, split=False, **options)  # type: ignore[arg-type]
        return [[output.text for output in outputs] for outputs in found]

    # A bare letter passes for a name, where brackets would often be lost.
    there = translate([re.sub(r"\[([XY])]", r"\1", tidy(own)) for own in patterns], language, via)
    back = iter(translate([text for own in there for text in own], via, language))
    found = ([re.sub(r"\b[XY]\b", r"[\g<0>]", t) for _ in own for t in next(back)] for own in there)
    return [list(dict.fromkeys(filter(is_pattern, own))) for own in found]
