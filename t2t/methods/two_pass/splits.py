"""Which words the first pass writes."""

import collections
import itertools
from collections.abc import Collection, Iterable, Mapping

from t2t.data.taggers import Tagger
from t2t.metrics.words import words, words_and_marks

SPLITS = "common_first", "rare_first", "function_first", "content_first", "odd_first"
_CLOSED_CLASSES = frozenset("ADP AUX CCONJ CONJ DET PART PRON PUNCT SCONJ".split())

# Model-written. The last line is what contractions leave on either side of their apostrophe.
ENGLISH_FUNCTION_WORDS = frozenset(
    """a an the this that these those some any no every each either neither all both another such
    i me my mine myself you your yours yourself yourselves he him his himself she her hers herself
    it its itself we us our ours ourselves they them their theirs themselves there
    who whom whose which what whoever whatever whichever when where why how
    someone somebody something anyone anybody anything everyone everybody everything
    nobody nothing none
    about above across after against along amid among around as at before behind below beneath
    beside besides between beyond by despite down during except for from in inside into like near
    of off on onto out outside over past per since through throughout till to toward towards under
    unlike until up upon versus via with within without
    and but or nor so yet although though because if unless whereas whether while than not
    am is are was were be been being have has had having do does did
    can cannot could may might must shall should will would ought
    s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn couldn shouldn wouldn
    """.split()
)


def words_of(sentence: str) -> list[str]:
    return words_and_marks(sentence.lower())


def tagged_function_words(tagger: Tagger, sentences: Iterable[str], language: str) -> set[str]:
    """By each word's commonest part of speech. The tagger's kinds are Universal POS tags."""
    votes = collections.Counter[str]()
    for sentence in sentences:
        for start, end, kind in tagger(sentence, language):
            for word in words_of(sentence[start:end]):
                votes[word] += 1 if kind in _CLOSED_CLASSES else -1
    return set(+votes)


def first_sets(
    counts: Mapping[str, int], function_words: Collection[str] | None
) -> dict[str, set[str]]:
    """`counts` has the commonest word first. Punctuation counts among the function words."""
    every, half = set(counts), sum(counts.values()) / 2
    before = itertools.accumulate(counts.values(), initial=0)
    common = {word for word, seen in zip(counts, before, strict=False) if seen < half}
    found = {"common_first": common, "rare_first": every - common}
    if function_words is not None:
        closed = {word for word in every if word in function_words or not words(word)}
        found |= {"function_first": closed, "content_first": every - closed}
    return found | {"odd_first": set(list(counts)[1::2])}
