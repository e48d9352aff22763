"""How likely a model finds the references, and whether it writes in their language."""

import math

import numpy as np

from t2t.corpus.language_id import UNKNOWN, identify
from t2t.errors import UserError
from t2t.metrics.answers import Answers, Likelihood, Score, from_totals, mean_of, ratio


def _likelihood(answers: Answers) -> Likelihood:
    if answers.likelihood is None:
        raise UserError("Perplexity and bits per byte need a model. Use `t2t evaluate`.")
    return answers.likelihood


def perplexity(answers: Answers) -> Score:
    nats, tokens, _ = _likelihood(answers)
    return from_totals(np.stack([nats, tokens], 1), lambda n, t: math.exp(min(n / t, 700)))


def bits_per_byte(answers: Answers) -> Score:
    nats, _, size = _likelihood(answers)
    return from_totals(np.stack([nats, size], 1), lambda n, b: ratio(n, b) / math.log(2))


def off_target(answers: Answers) -> Score:
    """Outputs in another language than the one asked for.

    Identifiers confuse close languages in short texts. So an output only counts if it is also not
    in the language that its own reference is taken for.
    """

    def language(text: str) -> str:
        return identify(text).language.partition("-")[0]

    accepted = {UNKNOWN, (answers.language or "").partition("-")[0]}
    found = ((language(output), case) for output, case in answers.pairs())
    return mean_of([own not in accepted and own != language(c.references[0]) for own, c in found])
