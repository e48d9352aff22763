"""The user's lists of words that rule a page out."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import ahocorasick_rs
import regex

from t2t import files, storage
from t2t.errors import require
from t2t.languages import find_language, written_without_spaces

# mC4 leaves these out of its lists, since they are parts of many ordinary words.
_HARMLESS = {"ja": {"sm", "グロ", "女の子"}, "zh": {"性"}}
_WORD = regex.compile(r"\w")
_C4_WORD = regex.compile(r"[\p{L}\p{N}_]")  # Without marks, so it ends a Hindi word at each vowel.

WordLists = Mapping[str, tuple[str, ...]]


def read_lists(names: Sequence[str]) -> WordLists:
    """From `de=FILE`, a file that is named for its language, or a folder of such files."""
    lists: dict[str, set[str]] = {}
    for name in names:
        label, _, rest = name.partition("=")
        path = storage.as_path(rest or name)
        paths = [own for own, _ in storage.files_under(path)] if path.is_dir() else [path]
        labels = {own: label if rest else Path(own.name).name.partition(".")[0] for own in paths}
        tags = {own: tag for own in paths if (tag := find_language(labels[own]))}
        require(tags, f"{name}: name a bad-word file for its language, or write de=FILE.")
        for own, tag in tags.items():
            words = filter(None, (line.strip().lower() for line in files.read_lines(own)))
            lists.setdefault(tag.partition("-")[0], set()).update(words)
    return {tag: tuple(sorted(words - _HARMLESS.get(tag, set()))) for tag, words in lists.items()}


@functools.lru_cache(256)
def _automaton(words: tuple[str, ...]) -> ahocorasick_rs.AhoCorasick:
    return ahocorasick_rs.AhoCorasick(words)


def has_bad_word(text: str, language: str, lists: WordLists, *, as_published: bool) -> bool:
    """Only a whole word counts, in the scripts that show where words end."""
    if not (words := lists.get(language := language.partition("-")[0])):
        return False
    text, letter = text.lower(), _C4_WORD if as_published else _WORD
    found = _automaton(words).find_matches_as_indexes(text, overlapping=True)
    if written_without_spaces(language):
        return bool(found)
    return any(
        not letter.search(text[start - 1 : start] + text[end : end + 1]) for _, start, end in found
    )
