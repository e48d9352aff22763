"""mT5's settings for a benchmark in many languages (Xue et al. 2021)."""

from collections.abc import Sequence

from t2t.tasks.helpers import add_mixture


def add_transfer_mixtures(
    family: str,
    tasks: Sequence[str],
    *,
    english: str | None = None,
    translated: Sequence[str] | None = None,
) -> None:
    """All score every language. They differ in what they train on.

    `translated` is for a benchmark whose tasks have training data of their own, or none.
    """
    english = english or f"{family}_en"
    scored = dict.fromkeys(tasks, 0.0)
    add_mixture(family, dict.fromkeys(tasks, 1.0))
    add_mixture(f"{family}_zero_shot", scored | {english: 1.0})
    if taught := tasks if translated is None else translated:
        add_mixture(f"{family}_translate_train", scored | dict.fromkeys([english, *taught], 1.0))
