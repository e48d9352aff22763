"""The scores of one relation."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from t2t.methods.facts.cloze import Cloze, tidy
from t2t.methods.facts.relations import Fact, Relation

_ENSEMBLE = 3
_GUESSES = 3
# Relations whose answer a person's name may give away, and what kind of thing that answer is.
_FROM_A_NAME = {
    **dict.fromkeys(("P19", "P20", "place_of_birth_test", "place_of_death_test"), "city"),
    **dict.fromkeys(("P103", "P1412"), "language"),
    "P27": "country",
}


def _percent(values: Sequence | np.ndarray) -> float | None:
    return 100 * float(np.mean(values)) if len(values) else None


class Probing:
    def __init__(self, cloze: Cloze, relation: Relation, limit: int | None, choosing: int) -> None:
        """If there are prompts, up to `choosing` facts choose among them and are not scored."""
        self._cloze, self._relation = cloze, relation
        usable = [fact for fact in relation.facts if fact.answer in cloze.columns]
        usable.sort(key=lambda fact: xxhash.xxh3_64_intdigest(fact.subject.encode()))
        self._answers = collections.defaultdict(list)
        for fact in usable:
            self._answers[fact.subject].append(cloze.columns[fact.answer])
        # Prompts come from the end, so that a limit scores the same facts with or without them.
        self._choosing = usable[::-1][: min(choosing, len(usable) // 4) * bool(relation.prompts)]
        taken = {fact.subject for fact in self._choosing}
        self.facts = [fact for fact in usable if fact.subject not in taken][:limit]
        self.several_tokens = len(relation.facts) - len(usable)

    def _ask(self, patterns: Sequence[str], facts: Sequence[Fact]) -> np.ndarray:
        return self._cloze.by_pattern(patterns, [fact.subject for fact in facts])

    def _ranks(self, log_probs: np.ndarray, facts: Sequence[Fact]) -> np.ndarray:
        """From 0. A subject's other true answers do not count against this one."""
        right = log_probs[np.arange(len(facts)), [self._cloze.columns[f.answer] for f in facts]]
        ahead = log_probs >= right[:, None]
        for row, fact in zip(ahead, facts, strict=True):
            row[self._answers[fact.subject]] = False
        return ahead.sum(axis=1)

    def _is_hard(self) -> np.ndarray:
        """LAMA-UHN (Poerner et al. 2020): neither the subject's spelling nor its name tells."""
        hard = np.array([f.answer.casefold() not in f.subject.casefold() for f in self.facts])
        if kind := _FROM_A_NAME.get(self._relation.name):
            names = list({name: 0 for fact in self.facts for name in fact.subject.split()})
            pattern = f"[X] is a common name in the following {kind}: [Y]."
            [log_probs] = self._cloze.by_pattern([pattern], names)
            likeliest = np.argpartition(-log_probs, _GUESSES)[:, :_GUESSES]
            guesses = dict(zip(names, likeliest, strict=True))
            hard &= [
                all(self._cloze.columns[answer] not in guesses[name] for name in subject.split())
                for subject, answer in self.facts
            ]
        return hard

    def _chosen_prompts(self) -> dict[str, Any]:
        """LPAQA (Jiang et al. 2020). Among prompts that are right as often, the ranks decide."""
        relation, facts = self._relation, self._choosing
        prompts = list(dict.fromkeys(map(tidy, [relation.patterns[0], *relation.prompts])))
        merits: list[tuple] = []
        at_once = max(1024 // len(facts), 1)
        for start in range(0, len(prompts), at_once):
            found = self._ask(prompts[start : start + at_once], facts)
            ranks = (self._ranks(own, facts) for own in found)
            merits += [(-np.mean(own == 0), np.log1p(own).mean()) for own in ranks]
        best = [prompts[n] for n in sorted(range(len(prompts)), key=merits.__getitem__)[:_ENSEMBLE]]
        found = self._ask(best, self.facts)
        return {
            "best_prompt": _percent(self._ranks(found[0], self.facts) == 0),
            "ensemble": _percent(self._ranks(found.mean(axis=0), self.facts) == 0),
            "prompt": best[0],
        }

    def _consistency(self, first: np.ndarray) -> float | None:
        """ParaRel (Elazar et al. 2021): how often two patterns pick the same of the answers."""
        columns = sorted(set(itertools.chain(*self._answers.values())))
        others, at_once = self._relation.patterns[1:], max(1024 // len(self.facts), 1)
        picks = [first[:, columns].argmax(axis=-1)]
        for start in range(0, len(others), at_once):
            picks += [
                *self._ask(others[start : start + at_once], self.facts)[..., columns].argmax(-1)
            ]
        return _percent([a == b for a, b in itertools.combinations(picks, 2)])

    def scores(self) -> dict[str, Any]:
        [log_probs] = self._ask(self._relation.patterns[:1], self.facts)
        ranks, is_hard = self._ranks(log_probs, self.facts), self._is_hard()
        commonest = collections.Counter(fact.answer for fact in self.facts).most_common(1)[0][1]
        return {
            "facts": len(self.facts),
            "several_tokens": self.several_tokens,
            "commonest": 100 * commonest / len(self.facts),
            **{f"p@{k}": _percent(ranks < k) for k in (1, 10, 100)},
            "uhn_facts": int(is_hard.sum()),
            "uhn_p@1": _percent(ranks[is_hard] == 0),
            "consistency": self._consistency(log_probs),
        } | (self._chosen_prompts() if self._choosing else {})
