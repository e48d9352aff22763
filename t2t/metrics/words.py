"""Words in any script, for metrics that count them."""

import unicodedata

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}"
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED}]")
# Marks belong to a word: `\w` in most libraries cuts Hindi at every vowel sign.
_WORD = regex.compile(
    rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{_UNSPACED}]]+",
    regex.V1,
)
_WORD_OR_MARK = regex.compile(rf"{_WORD.pattern}|\S", regex.V1)


def words(text: str) -> list[str]:
    """Without case or punctuation. Where a script has no spaces, each character is a word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def words_and_marks(text: str) -> list[str]:
    """As written. Each punctuation mark or symbol is a word of its own."""
    return _WORD_OR_MARK.findall(text)


def is_mostly_unspaced(text: str) -> bool:
    return len(_UNSPACED_CHARACTER.findall(text)) > len(text) / 3
