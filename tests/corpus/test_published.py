"""`--rules c4` and `mc4` against the code in tensorflow-datasets, with a loop in Beam's place."""

import collections
import functools
import re
from unittest import mock

import gcld3
import pytest
import sentencex
from tensorflow_datasets.text import c4, c4_utils

from corpus_support import clean, kept_pages
from support import shared_data
from t2t.files import read_lines


def _ignore(*_):
    pass


def _dedup(pages, least_sentences):
    owners = collections.defaultdict(list)
    for page in pages:
        for key, url in c4_utils._emit_url_to_lines(page):
            owners[key].append(url)
    winners = {key: min(urls, key=c4_utils._hash_text) for key, urls in owners.items()}
    for page in pages:
        joined = {
            "pages": [page],
            "lines": [key for key, url in winners.items() if url == page.url],
        }
        yield from c4_utils._remove_lines_from_text((page.url, joined), _ignore, least_sentences)


def _labelled_by_cld3(pages):
    identifier = gcld3.NNetLanguageIdentifier(min_num_bytes=100, max_num_bytes=10000)
    for page in pages:
        found = identifier.FindLanguage(page.text)
        page.language = found.language if found.is_reliable and found.probability >= 0.95 else "und"
        yield page


def reference(name, wet, lists, split_sentences):
    words = collections.defaultdict(set)
    for language in c4._BADWORDS_LANGS:
        words[language.partition("-")[0]].update(
            filter(None, map(str.strip, read_lines(lists / language)))
        )
    for language, harmless in c4._BADWORDS_ALLOWLIST.items():
        words[language] -= harmless
    with mock.patch.multiple(
        c4_utils, get_counter_inc_fn=lambda _: _ignore, _get_sentences=split_sentences
    ):
        by_url = collections.defaultdict(list)
        # The sample's last record is cut short, which that code cannot tell.
        for page in filter(c4_utils.is_valid_length, list(c4_utils.split_wet_file(wet))[:-1]):
            by_url[page.normalized_url].append(page)
        pages = list(map(c4_utils.select_newest_page, by_url.values()))
        if name == "c4":
            pages = [own for page in pages for own in c4_utils.get_clean_page_fn()(page)]
            pages = [own for page in _dedup(pages, 3) for own in c4_utils.detect_english(page)]
        else:
            pages = _labelled_by_cld3(_dedup(list(filter(c4_utils.paragraph_filter, pages)), 0))
        passes = c4_utils.get_badwords_filter_fn(words, 1.0 if name == "c4" else 0.999)
        return {page.url: page.text for page in pages if passes(page)}


@pytest.mark.parametrize("name", ["c4", "mc4"])
def test_the_same_pages_with_the_same_text(name, tmp_path):
    wet, lists = shared_data("commoncrawl/CC-MAIN-2026-12-head.warc.wet.gz"), shared_data("ldnoobw")
    # Punkt's model is a download, so both sides count sentences as we do.
    expected = reference(name, wet, lists, functools.partial(sentencex.segment, "en"))
    clean(wet, out=tmp_path, rules={"name": name, "bad_words": [str(lists)]})
    assert len(expected) > 30
    # That code also takes a page's own lines for headers, if they start as headers do.
    header_like = re.compile(r"\n(?:WARC|CONTENT-|Content-).*")
    assert {p["url"]: header_like.sub("", p["text"]) for p in kept_pages(tmp_path)} == expected
