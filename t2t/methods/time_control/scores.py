"""How much of a document's order its latents hold, and how like real ones written documents are."""

import collections
import itertools
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from t2t import metrics
from t2t.decoding.settings import Decoding
from t2t.methods.time_control.documents import Document, as_parts
from t2t.methods.time_control.model import Plan, TimeControlModel
from t2t.metrics.words import words

DISTANCES = 1, 5, 10
_USUAL = 0.05  # Of what follows a section in real documents.
_MOST_PAIRS, _MOST_GAPS = 20_000, 256


def order_accuracy(
    train: Sequence[np.ndarray], test: Sequence[np.ndarray], distance: int
) -> float | None:
    """A linear classifier tells two sentences from the same two swapped. Chance is 50."""
    seen, unseen = (
        np.concatenate([own[distance:] - own[:-distance] for own in split])
        for split in (train, test)
    )
    if not (len(seen) and len(unseen)):
        return None
    seen, scale = seen[:_MOST_PAIRS], seen.std(axis=0) + 1e-9
    classifier = LogisticRegression(fit_intercept=False, C=0.1, max_iter=300)
    classifier.fit(np.concatenate([seen, -seen]) / scale, np.repeat([1, 0], len(seen)))
    return 50 + 50 * float(np.sign(classifier.decision_function(unseen / scale)).mean())


def _lengths(documents: Iterable[Document]) -> dict[str, list[int]]:
    found = collections.defaultdict(list)
    for name, text in itertools.chain.from_iterable(map(as_parts, documents)):
        found[name].append(len(words(text)))
    return found


def length_deviation(written: Sequence[Document], real: Sequence[Document]) -> float:
    """Of each section's mean words, in percent, weighted by how common the section is."""
    found, wanted = _lengths(written), _lengths(real)
    deviations = [
        abs(statistics.mean(found.get(name, [0])) / max(statistics.mean(own), 1) - 1)
        for name, own in wanted.items()
    ]
    return 100 * float(np.average(deviations, weights=list(map(len, wanted.values()))))


def _moves(document: Document) -> list[tuple[str | None, str]]:
    names = [name for name, _ in as_parts(document)]
    return list(zip([None, *names], names, strict=False))


def section_order(written: Sequence[Document], real: Sequence[Document]) -> dict[str, float]:
    """The share of moves to a next section that are usual, and of documents with no other."""
    moves = collections.Counter(move for own in real for move in _moves(own))
    leaving = collections.Counter(before for before, _ in moves.elements())
    usual = {move for move, count in moves.items() if count >= _USUAL * leaving[move[0]]}
    each = [[move in usual for move in _moves(own)] for own in written]
    return {
        "usual_moves": 100 * statistics.mean(itertools.chain(*each)),
        "ordered_documents": 100 * statistics.mean(map(all, each)),
    }


def structure(
    free: Sequence[Document], forced: Sequence[Document], real: Sequence[Document]
) -> dict[str, float]:
    found = {"length_deviation": length_deviation(free, real)}
    if any(own.opens for document in real for own in document):
        found["long_length_deviation"] = length_deviation(forced, real)
        found |= {f"long_{name}": own for name, own in section_order(forced, real).items()}
    return found


def generation(
    model: TimeControlModel, real: Sequence[Document], count: int, seed: int
) -> dict[str, float]:
    """`count` documents that end when they like, and as many forced to twice the usual length."""
    rng = np.random.default_rng(seed)
    plans = [Plan(model.open_ended(rng), may_end=True) for _ in range(count)]
    plans += [Plan(model.planner.path(2 * model.sentences, rng)) for _ in range(count)]
    written = [own for own, _ in model.write(plans, Decoding(sample=True, seed=seed))]
    return structure(written[:count], written[count:], real)


def infilling(
    model: TimeControlModel,
    documents: Sequence[Document],
    latents: Sequence[np.ndarray],
    language: str,
    seed: int,
) -> dict[str, float]:
    """The decoder sees the text before a gap. Of the sentence after it, it has only the latent."""
    gaps = [(n, at) for n, own in enumerate(documents) for at in range(1, len(own) - 1)]
    gaps, rng = gaps[:: -(-len(gaps) // _MOST_GAPS)], np.random.default_rng(seed)
    plans = [
        Plan(
            model.planner.path(3, rng, *latents[n][[at - 1, at + 1]])[1:2],
            documents[n][:at],
        )
        for n, at in gaps
    ]
    outputs = [own[-1].text for own, _ in model.write(plans, Decoding())]
    references = [documents[n][at].text for n, at in gaps]
    found = metrics.compute(("bleu", "rouge1", "rougeLsum"), outputs, references, language)
    return {f"infilling_{name}": value for name, value in found.items()}
