"""Which columns of a table hold the texts."""

import codecs
import dataclasses
import re
from collections.abc import Sequence

from t2t.errors import UserError, require, require_one_of
from t2t.languages import closest_tags, find_language

Direction = tuple[str, str]

_PAIRS = [
    tuple(pair.split("/"))
    for pair in """inputs/targets input/target source/target sources/targets src/tgt src/trg
    input/output source_text/target_text input_text/target_text source/translation
    original/translation question/answer prompt/completion prompt/response article/summary
    document/summary text/summary text/label sentence/label text/target""".split()
]
_DOCUMENTS = [("text",), ("content",), ("document",), ("sentence",)]
_AROUND_A_LANGUAGE = re.compile(r"^(?:translation|text|sentence)[._]|[._](?:text|sentence)$")


@dataclasses.dataclass(frozen=True)
class Reading:
    """What the user said about their files."""

    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()  # Each is "INPUT,TARGET" or "TEXT", by name or by number.
    quotes: str | None = None  # In TSV. None goes by the file.

    def __post_init__(self) -> None:
        try:
            b"x".decode(self.encoding, "ignore")
        except LookupError:
            raise UserError(f"Unknown encoding {self.encoding!r}. Try cp1252 or utf-16.") from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.quotes is not None:
            require_one_of("reading of quotes", self.quotes, ("text", "spreadsheet"))
        for own in self.columns:
            require(own.count(",") <= 1, f"--columns takes INPUT,TARGET or TEXT, not {own!r}.")


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclasses.dataclass(frozen=True)
class Wanted:
    width: int = 2  # An input and a target, or 1 for a document.
    languages: tuple[str, ...] = ()  # Of those columns, which may be named for them.
    reading: Reading = Reading()
    entities: bool = False  # Add a row's mentions as JSON, if it has an `entities` field.

    @property
    def _stated(self) -> list[tuple[str, ...]]:
        stated = (tuple(map(_plain, own.split(","))) for own in self.reading.columns)
        return [names for names in stated if len(names) == self.width]

    @property
    def numbered(self) -> tuple[int, ...] | None:
        """For a table with no header."""
        by_number = (
            own for own in self._stated if all(re.fullmatch("[1-9][0-9]?", n) for n in own)
        )
        return next((tuple(int(name) - 1 for name in own) for own in by_number), None)

    def find(self, header: Sequence[str], where: str) -> tuple[int, ...] | None:
        names = list(map(_plain, header))
        usual = _PAIRS if self.width == 2 else _DOCUMENTS
        matches = [
            [[i for i, name in enumerate(names) if name == own] for own in wanted]
            for wanted in self._stated or usual
        ]
        if self.languages and not self._stated:
            tags = [
                find_language(_AROUND_A_LANGUAGE.sub("", n.strip().lower())[:40]) for n in header
            ]
            by_language = [closest_tags(tags, language) for language in self.languages]
            # Beside two languages, a column "source" names where the row is from.
            matches.insert(0 if self.width == 2 else len(matches), by_language)
        for places in matches:
            if all(places) and len({own[0] for own in places}) == self.width:
                for first, *others in places:
                    require(
                        not others,
                        f"{where}: both {header[first]!r} and {header[[first, *others][-1]]!r} "
                        "could be meant. Rename one, or name the two with --columns.",
                    )
                return tuple(own[0] for own in places)
        return None

    def not_found(self, header: Sequence[str], where: str) -> UserError:
        usual = [self.languages, *_PAIRS[:3:2]] if self.width == 2 else _DOCUMENTS[:1]
        choices = ", or ".join(" and ".join(own) for own in self._stated or usual if own)
        found = ", ".join(repr(name[:30]) for name in header[:8])
        if len(header) == 1 and re.search("[,;]", header[0]):
            found += ". If commas or semicolons part its cells, the file's name must end in .csv"
        how = "A,B" if self.width == 2 else "A"
        return UserError(
            f"{where}: expected columns named {choices}; found {found}. Name yours with --columns "
            f"{how}, or in a table with no header number them from 1."
        )
