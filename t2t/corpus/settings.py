"""The settings of cleaning, and the three named sets of them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from t2t.corpus import published, rules
from t2t.corpus.language_id import main_language
from t2t.corpus.rules import Rule
from t2t.errors import require_one_of

DEDUP = "url", "near", "line", "span"

_AS_PUBLISHED = {"dedup": ("url", "line"), "max_page_characters": 190_000}
_NAMED: dict[str, dict[str, Any]] = {
    "default": {
        "lines": (
            rules.short_line,
            rules.no_sentence_end,
            rules.link_list,
            rules.bad_encoding,
            rules.not_prose,
            rules.site_notice,
        ),
        "pages": (rules.short_page, rules.placeholder_text),
        "after_dedup": (rules.short_page,),
        "language": main_language,
        "dedup": DEDUP,
        "max_page_characters": 5_000_000,
    },
    "c4": {
        "lines": (
            published.long_word,
            published.citations,
            published.no_end_mark,
            published.few_words,
            published.boilerplate,
        ),
        "pages": (published.few_sentences,),
        "after_dedup": (published.few_sentences,),
        "language": published.langdetect_language,
        **_AS_PUBLISHED,
    },
    "mc4": {
        "lines": (),
        "pages": (published.few_paragraphs,),
        "after_dedup": (),
        "language": published.cld3_language,
        **_AS_PUBLISHED,
    },
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rules:
    """A setting left at None is that of the set `name`."""

    name: str = "default"
    lines: Sequence[Rule] | None = None
    pages: Sequence[Rule] | None = None  # These see the lines that were kept.
    more_lines: Sequence[Rule] = ()  # After `lines` and `pages`, so as to add without relisting.
    more_pages: Sequence[Rule] = ()
    after_dedup: Sequence[Rule] | None = None  # For a page that dedup took text from.
    language: Callable[[str], str] | None = None  # From text to a tag, or `und`.
    dedup: Sequence[str] | None = None
    max_page_characters: int | None = None
    bad_words: Sequence[str] = ()  # Files or folders.
    mask_contacts: bool = False
    # Without this, an input's label only counts where the identifier lacks its language.
    trust_labels: bool = False

    def __post_init__(self) -> None:
        require_one_of("set of rules", self.name, _NAMED)
        for name, value in _NAMED[self.name].items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        for kind in self.dedup or ():
            require_one_of("kind of dedup", kind, DEDUP)

    @property
    def as_published(self) -> bool:
        """C4's order: even a page that is dropped outdates its address's older ones, a line stays
        on the page with the smallest hash of its address, and language id follows dedup."""
        return self.name != "default"

    def for_lines(self) -> list[Rule]:
        return [*(self.lines or ()), *self.more_lines, *[rules.mask_contacts] * self.mask_contacts]

    def for_pages(self) -> list[Rule]:
        return [*(self.pages or ()), *self.more_pages]
