"""WMT's news tasks, and FLORES-200 and NTREX-128 between any two of their languages."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from t2t import files
from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION, translation_task
from t2t.errors import UserError
from t2t.languages import find_language, language_tag
from t2t.metrics.answers import Case
from t2t.seqio_bridge.registry import ON_DEMAND, names
from t2t.tables import Direction
from t2t.tasks.benchmark import Rows, Split, add_benchmark


def _add(family: str, direction: Direction, splits: Mapping[str, Split], **more: Any) -> str:
    def read(*paths: Path) -> Rows:
        for number, pair in enumerate(files.read_aligned(paths), 1):
            yield f"pair {number}", dict(zip(direction, pair, strict=True))

    def pair(row: Row) -> Case:
        return Case(row[direction[0]], [row[direction[1]]])

    usual = translation_task(direction, {})
    fields = {name: getattr(usual, name) for name in ("prefix", "direction", "language", "metrics")}
    name = "_".join([family, *direction]).replace("-", "_")
    if name in names():
        return name
    return add_benchmark(name, splits, format=pair, read=read, family=family, **fields | more)


# For each year and language, the sets that TFDS uses for validation and test.
_WMT = {
    "wmt14": dict.fromkeys(["cs", "de", "fr", "ru"], ("newstest2013", "newstest2014"))
    | {"hi": ("newsdev2014", "newstest2014")},
    "wmt15": dict.fromkeys(["cs", "de", "ru"], ("newstest2014", "newstest2015"))
    | {"fi": ("newsdev2015", "newstest2015"), "fr": ("newstest2014", "newsdiscusstest2015")},
    "wmt16": dict.fromkeys(["cs", "de", "fi", "ru"], ("newstest2015", "newstest2016"))
    | dict.fromkeys(["ro", "tr"], ("newsdev2016", "newstest2016")),
    "wmt_t2t": {"de": ("newstest2013", "newstest2014")},  # The smaller training set that T5 uses.
}
for _year, _languages in _WMT.items():
    for _other, _sets in _languages.items():
        for _direction in (("en", _other), (_other, "en")):
            _add(
                _year,
                _direction,
                {
                    split: Split(
                        tuple(f"en-{_other}/{name}.{language}" for language in _direction),
                        (f"{_year}_translate/{_other}-en", split),
                    )
                    for split, name in zip(
                        (TRAIN, VALIDATION, TEST), ("train", *_sets), strict=True
                    )
                },
                page="https://www.statmt.org",
                metrics={"bleu": "intl_bleu", "chrf": "chrf", "off_target": "off_target"},
            )

_MULTIWAY = {
    "flores": (
        "https://github.com/facebookresearch/flores",
        {VALIDATION: "{}.dev", TEST: "{}.devtest"},
    ),
    "ntrex": ("https://github.com/MicrosoftTranslator/NTREX", {TEST: "newstest2019-*.{}.txt"}),
}


def add_test_set(family: str, source: str, target: str) -> str:
    """Registers `flores` or `ntrex` in one direction, and gives the task's name."""
    page, patterns = _MULTIWAY[family]
    direction = language_tag(source), language_tag(target)
    splits = {
        split: Split(tuple(pattern.format(f"{{{tag}}}") for tag in direction))
        for split, pattern in patterns.items()
    }
    return _add(family, direction, splits, page=page)


def _add_by_name(family: str, name: str) -> str:
    language = r"[a-z]{2,3}(?:[_-](?:[A-Z][a-z]{3}|[A-Z]{2}))*"
    found = re.fullmatch(f"{family}_({language})_({language})", name)
    if not (found and all(map(find_language, found.groups()))):
        raise UserError(
            f"Unknown task {name!r}. Name two languages: {family}_en_de, {family}_ja_zh_Hant."
        )
    return add_test_set(family, *found.groups())


ON_DEMAND.update({family: partial(_add_by_name, family) for family in _MULTIWAY})
