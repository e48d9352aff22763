"""Counting and comparing characters quickly, whatever their script."""

import functools
import re

import numpy as np
import regex

# Scripts in which a character is a syllable or a word: Ethiopic, Han, kana, Yi and Hangul.
_DENSE = "\u1200-\u137f\u3040-\u30ff\u3400-\u9fff\ua000-\ua48f\uac00-\ud7af\uf900-\ufaff"
_DENSE_RUN = re.compile(f"[{_DENSE}\U00020000-\U0003ffff]+")
_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
_ASCII_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())

SPACED, DENSE, UNSPACED = 1, 2, 3


def count_dense(text: str) -> int:
    return len(text) - len(_DENSE_RUN.sub("", text))


def count_letters(text: str) -> int:
    """Marks are letters too: they are half of what Hindi or Thai is written with."""
    if text.isascii():
        return len(text.encode().translate(None, _ASCII_NOT_LETTERS))
    return len(_NOT_LETTERS.sub("", text))


@functools.cache
def letter_table() -> np.ndarray:
    """For each UTF-16 unit: 0 if it is no letter or digit, else its kind and a byte for it.

    The kind is in the high byte. The low one is the same for both cases of a letter.
    """
    units = "".join(map(chr, range(2**16)))
    kinds = np.zeros(len(units), np.uint16)
    for kind, pattern in (
        (SPACED, r"[\p{L}\p{M}\p{N}]+"),
        (DENSE, rf"[[{_DENSE}\ud800-\udfff]&&[\p{{L}}\p{{Cs}}]]+"),
        (UNSPACED, r"[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&[\p{L}\p{M}]]+"),
    ):
        for run in regex.finditer(pattern, units, regex.V1):
            kinds[run.start() : run.end()] = kind
    lower = np.array([ord(unit.lower()[0]) for unit in units])
    return ((kinds << 8) + (lower % 251 + 1) * (kinds > 0)).astype(np.uint16)
