import collections
import gzip
import json

import pytest

from support import MANY_SCRIPTS, cli_error, run_cli, shared_data, write_lines
from t2t.corpus.cleaning import Cleaner
from t2t.corpus.language_id import identify
from t2t.corpus.readers import Page
from t2t.corpus.rules import Rules, first_reason
from t2t.files import read_json_documents, read_lines
from t2t.languages import language_tag

ENGLISH = [
    "The river rose overnight, and the old bridge was closed until noon.",
    "Most of the people who work in the town had to take the ferry instead.",
    "By the evening the water had fallen again, and traffic was back to normal.",
]


@pytest.mark.parametrize(
    "line", [*MANY_SCRIPTS, "他说：“明天大桥就会重新开放。”", "Πότε θα ανοίξει ξανά η γέφυρα;"]
)
def test_prose_is_kept_in_every_script(line):
    assert first_reason(Rules().lines, line) is None


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Sign in.", "short_line"),
        ("首页", "short_line"),
        ("Home | News | Sport | Weather | Contact", "no_sentence_end"),
        ("首页 新闻 体育 天气 联系我们 网站地图", "no_sentence_end"),
        ("หน้าแรก ข่าว กีฬา พยากรณ์อากาศ ติดต่อเรา เข้าสู่ระบบ สมัครสมาชิก", "no_sentence_end"),
        ("The river rose overnight and then...", "no_sentence_end"),
        ("Bitte aktivieren Sie JavaScript in Ihrem Browser.", "site_notice"),
        ("function () { return window.location }.", "not_prose"),
        ("Die Br\ufffdcke blieb bis Mittag gesperrt.", "bad_encoding"),
    ],
)
def test_the_rest_is_dropped_with_a_reason(line, reason):
    assert first_reason(Rules().lines, line) == reason


def test_a_second_script_is_named_and_control_characters_do_no_harm():
    text = "Reka je tokom noći porasla, pa je stari most u Beogradu bio zatvoren sve do podneva."
    assert identify(text).language in {"sr-Latn", "bs", "hr"}
    assert (
        identify("Река је током ноћи порасла, па је мост био затворен до подне.").language == "sr"
    )
    assert identify("\x01\x85\ufffe" + " ".join(ENGLISH)).language == "en"


def test_a_line_is_kept_once_and_a_dropped_page_uses_up_none():
    cleaner = Cleaner(Rules())
    assert cleaner.clean(Page(ENGLISH[0])) is None
    assert cleaner.clean(Page("\n".join(["Menu", *ENGLISH, ENGLISH[0].upper()]))) == (
        "en",
        "\n".join(ENGLISH),
    )
    assert cleaner.clean(Page("\n".join(ENGLISH))) is None
    assert cleaner.counts["en"].pages_dropped == {"short_page": 1, "duplicate_page": 1}
    assert cleaner.counts["en"].lines_dropped == {"short_line": 1, "duplicate_line": 4}


def test_text_json_and_wet_give_the_same_corpus(tmp_path):
    text = "\n".join(ENGLISH)
    header = f"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: {len(text)}\r\n\r\n"
    inputs = {
        "a.txt": "\ufeff" + text.replace("\n", "\r\n"),
        "a.jsonl": json.dumps({"text": text}),
        "a.warc.wet": f"{header}{text}\r\n\r\n",
    }
    for name, content in inputs.items():
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content.encode()))
        run_cli("clean", tmp_path / f"{name}.gz", "--out", tmp_path / name)
        [page] = read_json_documents(tmp_path / name / "en" / "00000.jsonl.gz")
        assert page["text"] == text


def test_bad_input_leaves_nothing_and_no_corpus_is_overwritten(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [json.dumps({"text": "\n".join(ENGLISH)}), "{oops"])
    assert "a.jsonl, line 2" in cli_error("clean", path, "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]
    assert "already exists" in cli_error("clean", path, "--out", tmp_path)


def test_a_real_crawl_is_fully_accounted_for(tmp_path):
    wet = shared_data("commoncrawl") / "CC-MAIN-2026-12-head.warc.wet.gz"
    report = json.loads(run_cli("clean", wet, "--out", tmp_path, "--languages", "ru,zh", "--json"))
    languages = report["languages"]
    dropped = sum(
        (collections.Counter(c["pages_dropped"]) for c in languages.values()), collections.Counter()
    )
    kept = {path.parent.name: len(list(read_lines(path))) for path in tmp_path.glob("*/*.gz")}
    assert kept == {name: languages[name]["pages_kept"] for name in ("ru", "zh")}
    assert sum(kept.values()) + dropped.total() == 263 and dropped["damaged_record"] == 1


def test_news_is_kept_in_29_languages():
    folder, shares = shared_data("ntrex128"), {}
    for path in folder.glob("newstest*"):
        pages = collections.defaultdict(list)
        for document, line in zip(
            read_lines(folder / "DOCUMENT_IDS.tsv"), read_lines(path), strict=True
        ):
            pages[document].append(line)
        cleaner = Cleaner(Rules())
        for lines in pages.values():
            cleaner.clean(Page("\n".join(lines)))
        language = language_tag(path.name.split(".")[1].partition("-")[0])
        read = sum(counts.bytes_read for counts in cleaner.counts.values())
        shares[language] = cleaner.counts[language].bytes_kept / read
    assert len(shares) == 29
    assert {language: share for language, share in shares.items() if share < 0.9} == {}
