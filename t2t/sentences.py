"""Splits a text into sentences for translation, and puts the translations together again."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex
import sentencex

from t2t.languages import usual_script

_LINE_BREAK = re.compile(r"(\s*\n\s*)")
_LETTER = regex.compile(r"\p{L}")
_THAI_OR_LAO_GAP = regex.compile(r"(?<=[\p{Thai}\p{Lao}] ) *(?=[\p{Thai}\p{Lao}])")
_THAI_OR_LAO_CHARACTERS = 200


class Sentence(NamedTuple):
    text: str
    line_break: str  # The white space after it, if that ends a line.


def _at_gaps(text: str) -> list[str]:
    """Thai and Lao end a clause or a sentence alike with a space, so go by length."""
    parts = [""]
    for clause in _THAI_OR_LAO_GAP.split(text):
        if len(parts[-1]) + len(clause) > _THAI_OR_LAO_CHARACTERS:
            parts.append("")
        parts[-1] += clause
    return parts


def _split_line(line: str, language: str) -> list[str]:
    parts: list[str] = []
    for found in sentencex.segment(language.partition("-")[0], line):
        for part in _at_gaps(found):
            # A list number or a stray quote is no sentence to translate alone.
            if parts and not (_LETTER.search(part) and _LETTER.search(parts[-1])):
                parts[-1] += part
            else:
                parts.append(part)
    return [part.strip() for part in parts]


def split_sentences(text: str, language: str) -> list[Sentence]:
    """Nothing for a blank text."""
    pieces = _LINE_BREAK.split(text.strip())
    sentences = []
    for line, line_break in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
        if line:
            *first, last = _split_line(line, language)
            sentences += [*(Sentence(part, "") for part in first), Sentence(last, line_break)]
    return sentences


def join_sentences(sentences: list[Sentence], translations: Iterator[str], language: str) -> str:
    """Takes one translation for each sentence."""
    space = "" if usual_script(language) in ("Hans", "Hant", "Jpan") else " "
    gaps = [sentence.line_break or space for sentence in sentences[:-1]] + [""]
    return "".join(next(translations) + gap for _, gap in zip(sentences, gaps, strict=False))
