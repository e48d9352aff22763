"""One spelling for each language: a BCP 47 tag, with its script only where that is not obvious."""

import functools
from collections.abc import Sequence

import babel
import langcodes

from t2t.errors import UserError


@functools.cache
def _english() -> babel.Locale:
    return babel.Locale("en")


@functools.cache
def usual_script(language: str) -> str | None:
    return langcodes.Language.get(language).maximize().script


@functools.lru_cache(4096)
def find_language(spelling: str) -> str | None:
    """`de` for `de`, `DE`, `deu`, `deu_Latn` or `German`; None for what is no language."""
    spelling = spelling.strip()
    names = _english().languages
    code = next(
        (c for c, name in names.items() if name.casefold() == spelling.casefold()), spelling
    )
    try:
        parsed = langcodes.Language.get(code).prefer_macrolanguage()
    except ValueError:
        return None
    language = parsed.language
    if language is None or not parsed.is_valid() or parsed.extlangs:
        return None
    implied = usual_script(f"{language}-{parsed.territory}" if parsed.territory else language)
    return parsed.update_dict(
        {"script": None if parsed.script == implied else parsed.script}
    ).to_tag()


def language_tag(spelling: str) -> str:
    tag = find_language(spelling)
    if tag is None:
        raise UserError(
            f"Unknown language {spelling!r}. Use a tag such as de, zh-Hant or pt-BR, or a name in "
            "English. Tags from qaa to qtz are free for languages that have none."
        )
    return tag


def closest_tags(tags: Sequence[str | None], wanted: str) -> list[int]:
    """The places of `wanted`, or else of the same language and script with or without a region."""

    def writing(tag: str) -> tuple[str, str | None]:
        return tag.partition("-")[0], usual_script(tag)

    def region(tag: str) -> str | None:
        return langcodes.Language.get(tag).territory

    alike = [i for i, tag in enumerate(tags) if tag and writing(tag) == writing(wanted)]
    exact = [i for i in alike if tags[i] == wanted]
    return exact or [i for i in alike if not (region(wanted) and region(tags[i] or ""))]


def language_name(tag: str) -> str:
    """`German`, `Serbian (Latin)`, `Portuguese (Brazil)`; the tag itself if CLDR has no name."""
    parsed, english = langcodes.Language.get(tag), _english()
    name = english.languages.get(parsed.language)
    if name is None or parsed.variants or parsed.private:
        return tag
    details = [
        names.get(part, part)
        for names, part in (
            (english.scripts, parsed.script),
            (english.territories, parsed.territory),
        )
        if part
    ]
    return f"{name} ({', '.join(details)})" if details else name


def translation_prefix(source: str, target: str) -> str:
    """As T5 words it, so that published models understand it too."""
    return f"translate {language_name(source)} to {language_name(target)}: "


def prefix_phrases(tag: str) -> tuple[str, str]:
    """The two halves of a translation prefix that can name this language."""
    return f"translate {language_name(tag)}", f"to {language_name(tag)}:"


def written_without_spaces(tag: str) -> bool:
    unspaced = {"Hans", "Hant", "Jpan", "Thai", "Laoo", "Khmr", "Mymr", "Tibt", "Yiii"}
    return usual_script(tag) in unspaced
