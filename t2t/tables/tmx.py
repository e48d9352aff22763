"""Translation memories."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from t2t import files
from t2t.console import log, printable
from t2t.errors import UserError, require
from t2t.languages import closest_tags, find_language
from t2t.tables.columns import Wanted

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_CODES = [f"{{*}}{name}" for name in ("bpt", "ept", "ph", "it", "ut")]  # The source's own markup.


def _units(path: Path) -> Iterator[Any]:
    with files.open_bytes(path) as stream:
        try:
            for _, unit in etree.iterparse(stream, tag="{*}tu", resolve_entities=False):
                yield unit
                unit.clear()
                while unit.getprevious() is not None:
                    del unit.getparent()[0]
        except etree.XMLSyntaxError as error:
            problem = printable(error.msg)
            raise UserError(f"{path}, line {error.lineno}: not valid XML ({problem}).") from None


def _segment(variant: Any) -> str:
    etree.strip_elements(variant, *_CODES, with_tail=False)
    return "".join(text for own in variant.iterfind("{*}seg") for text in own.itertext())


def read(path: Path, wanted: Wanted) -> Iterator[tuple[str, ...]]:
    require(len(wanted.languages) == 2, f"{path}: a translation memory is for --pairs.")
    found, read_units, others = collections.Counter[str](), 0, 0
    for unit in _units(path):
        variants = unit.findall("{*}tuv")
        names = [own.get(_LANGUAGE) or own.get("lang", "") for own in variants]
        places = [closest_tags(list(map(find_language, names)), own) for own in wanted.languages]
        found.update(names)
        if not all(places):
            others += 1
            continue
        for own in places:
            require(
                len({names[place] for place in own}) == 1,
                f"{path}, line {unit.sourceline}: both {names[own[0]]} and {names[own[-1]]} could "
                "be meant. Give that language with its region.",
            )
        read_units += 1
        yield tuple(_segment(variants[own[0]]) for own in places)
    pair = " and ".join(wanted.languages)
    require(read_units, f"{path} has no unit in both {pair}. It has: {', '.join(found) or 'none'}.")
    if others:
        log.warning(f"{path}: {others:,} units are not in both {pair}, and were left out.")
