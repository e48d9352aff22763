import numpy as np
import pytest

from corpus_support import ENGLISH, clean, prose, total, write_pages
from support import write_lines
from t2t.corpus import dedup, shingles


def _clean(tmp_path, pages, **options):
    return clean(write_pages(tmp_path / "a.jsonl", pages), out=tmp_path / "out", **options)


def test_the_newest_page_of_an_address_stays(tmp_path):
    versions = [
        ("http://www.a.example/x/", "2020-05-01T00:00:00Z", prose(0)),
        ("https://a.example/x?utm_source=y", "2021-01-01T00:00:00Z", prose(1)),
        ("https://a.example/x", "2022-01-01T00:00:00Z", ["Not found"]),
        ("", "", prose(2)),
        ("", "", prose(3)),
    ]
    pages = [{"url": url, "date": date, "text": "\n".join(own)} for url, date, own in versions]
    assert _clean(tmp_path, pages)[0] == ["\n".join(prose(n)) for n in (1, 2, 3)]


def test_no_page_loses_to_one_that_is_gone(tmp_path):
    old, new = ("\n".join(prose(n)) for n in range(2))
    pages = [
        {"url": "a", "date": "1", "text": old},
        {"url": "a", "date": "2", "text": new},
        {"url": "b", "text": old},
    ]
    assert _clean(tmp_path, pages)[0] == [new, old]


@pytest.mark.parametrize("chinese", [False, True])
def test_near_copies_go_and_pages_that_share_a_little_stay(chinese, tmp_path):
    page = prose(0, 30, chinese)
    edited = [line.upper() for line in page[:-1]] + prose(1, 1, chinese)
    related = prose(2, 25, chinese) + page[:5]
    kept, report = _clean(tmp_path, [page, edited, related], rules={"dedup": ["near"]})
    assert kept == ["\n".join(page), "\n".join(related)]
    assert total(report, "pages_dropped") == {"near_duplicate": 1}


def test_minhash_bands_match_as_often_as_theory_says():
    pages = [prose(seed, 20) for seed in range(300)]
    copies = [page[:17] + prose(-seed - 1, 3) for seed, page in enumerate(pages)]
    first, second = (shingles.minhash_bands(list(map(" ".join, own)))[1] for own in (pages, copies))
    similarity = 17 / 23
    assert np.mean(first == second) == pytest.approx(similarity**shingles.BAND_ROWS, abs=0.02)


def test_a_line_is_kept_once_and_a_dropped_page_uses_up_none(tmp_path):
    pages = [ENGLISH[:1], [*ENGLISH, ENGLISH[0].upper()], [ENGLISH[1], *prose(0)], ENGLISH]
    kept, report = _clean(tmp_path, pages, rules={"dedup": ["line"]})
    assert kept == ["\n".join(ENGLISH), "\n".join(prose(0))]
    assert total(report, "pages_dropped") == {"short_page": 1, "duplicate_text": 1}


@pytest.mark.parametrize(("chinese", "space"), [(False, " "), (True, "")])
def test_three_shared_sentences_go_and_two_stay(chinese, space, tmp_path):
    shared, own, other = (prose(seed, 4, chinese) for seed in range(3))
    pages = [
        [space.join(lines)]
        for lines in (shared, own[:2] + shared[1:] + own[2:], other + shared[:2])
    ]
    kept, _ = _clean(tmp_path, pages)
    assert kept == [space.join(lines) for lines in (shared, own, other + shared[:2])]


def test_losers_are_all_but_the_best_of_each_key():
    rng = np.random.default_rng(0)
    records = np.zeros(500, dedup.KEY)
    records["key"], records["rank"] = rng.integers(200, size=500), rng.integers(3, size=500)
    records["page"] = range(500)
    best = {}
    for key, _, _, page, _ in sorted(records.tolist(), key=lambda record: (record[1], record[3])):
        best.setdefault(key, page)
    assert set(dedup.losers(records)["page"]) == set(range(500)) - set(best.values())


def test_pages_that_quote_evaluation_data_go(tmp_path):
    chinese = prose(5, 1, chinese=True)[0]
    write_lines(
        tmp_path / "RTE" / "dev.tsv", ["sentence1\tsentence2\tlabel", f"{ENGLISH[1]}\tNo.\t1"]
    )
    own = write_lines(tmp_path / "test.zh", [chinese, "Yes."])
    quoted = f"He wrote: “{ENGLISH[1].upper().replace(' IN ', ', IN ')}”"
    pages = [
        [*prose(0), quoted],
        prose(1),
        [*prose(2, 3, True), f"他说{chinese}"],
        prose(3, 3, True),
    ]
    kept, report = _clean(
        tmp_path, pages, decontaminate=["glue_rte", str(own)], paths=[str(tmp_path)]
    )
    assert len(kept) == 2 and total(report, "pages_dropped") == {"evaluation_text": 2}
