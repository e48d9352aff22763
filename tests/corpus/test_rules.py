import collections
import json

import pytest

from corpus_support import ENGLISH, clean, kept_pages, prose, total, write_pages
from support import MANY_SCRIPTS, run_cli, shared_data, write_lines
from t2t.corpus.cleaning import first_reason
from t2t.corpus.language_id import identify, is_known
from t2t.corpus.rules import mask_contacts
from t2t.corpus.settings import Rules
from t2t.files import read_lines
from t2t.gin_text import HEADER
from t2t.languages import language_tag

GERMAN = [
    MANY_SCRIPTS[1],
    "Die meisten Leute mussten deshalb mit der Fähre zur Arbeit in die Stadt fahren.",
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
        ("News | Sport | Weather | Travel | About us.", "link_list"),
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


def test_the_identifier_knows_mc4s_languages():
    from t2t.tasks.c4 import MC4_LANGUAGES

    tags = {language_tag(code).partition("-")[0] for code in MC4_LANGUAGES}
    assert len(tags) == 101 and [tag for tag in tags if not is_known(tag)] == []


def test_a_page_in_two_languages_keeps_its_main_one(tmp_path):
    kept, report = clean(
        write_pages(tmp_path / "a.jsonl", [ENGLISH + GERMAN]), out=tmp_path / "out"
    )
    assert kept == ["\n".join(ENGLISH)] and total(report, "lines_dropped") == {"second_language": 2}


def test_a_label_counts_where_the_identifier_lacks_the_language(tmp_path):
    pages = [
        {"text": "\n".join(prose(n)), "language": own}
        for n, own in enumerate(["ewe_Latn", "de", "kbp"])
    ]
    labelled, stated = (
        write_pages(tmp_path / "a.jsonl", pages),
        write_lines(tmp_path / "b.txt", prose(9)),
    )
    for name, trust, expected in (("own", False, "en"), ("trusted", True, "de")):
        clean(labelled, f"fr={stated}", out=tmp_path / name, rules={"trust_labels": trust})
        assert {path.parent.name for path in (tmp_path / name).glob("*/*.gz")} >= {
            "kbp",
            "fr",
            expected,
        }


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to a.b+c@mail.example.org.", "Write to [email]."),
        ("请联系li@example.cn或致电138 0013 8000。", "请联系[email]或致电[phone]。"),
        ("Пишите: иван@почта.рф, +7 (495) 555-01-23", "Пишите: [email], [phone]"),
        ("اتصل على ٠١٢٣٤٥٦٧٨٩", "اتصل على [phone]"),
        ("Call (555) 010-0199 or 030/1234567.", "Call [phone] or [phone]."),
        ("It cost 1 250 000 000 in 2019-2020, on 01.02.2024 10:30, at 3.14159265358.", None),
    ],
)
def test_contacts_are_masked_and_other_numbers_are_not(text, masked):
    assert getattr(mask_contacts(text), "text", None) == masked


def test_masking_covers_the_reports_samples_too(tmp_path):
    page = [
        *ENGLISH,
        "Ask the harbour master at ann@example.org today.",
        "Mail: bo@example.org | Home",
    ]
    [kept], report = clean(
        write_pages(tmp_path / "a.jsonl", [page]),
        out=tmp_path / "out",
        rules={"mask_contacts": True},
    )
    assert "[email]" in kept and "@" not in kept + json.dumps(report)


def test_bad_words_are_whole_words_where_words_can_be_seen(tmp_path):
    write_lines(tmp_path / "lists" / "en", ["\ufeffFerr", "Old Bridge"])
    write_lines(tmp_path / "lists" / "zh.txt", ["大桥"])
    chinese = [MANY_SCRIPTS[3] * 4]
    pages = write_pages(tmp_path / "a.jsonl", [ENGLISH, [*ENGLISH[1:], MANY_SCRIPTS[0]], chinese])
    kept, report = clean(
        pages, out=tmp_path / "out", rules={"bad_words": [str(tmp_path / "lists")]}
    )
    assert len(kept) == 1 and total(report, "pages_dropped") == {"bad_word": 2}


def test_rules_are_set_and_added_in_gin(tmp_path):
    write_lines(
        tmp_path / "house_rules.py",
        ["def mentions(line, word='x'):", "    return 'mention' if word in line else None"],
    )
    config = write_lines(
        tmp_path / "rules.gin",
        [
            HEADER + "import house_rules",
            "t2t.Rules.more_lines = [@house_rules.mentions]",
            "house_rules.mentions.word = 'ferry'",
        ],
    )
    short = "t2t.corpus.rules.short_page.least=20"
    pages = write_pages(tmp_path / "a.jsonl", [ENGLISH[:2]])
    run_cli("clean", pages, "--out", tmp_path / "out", "--config", config, "--set", short)
    assert [page["text"] for page in kept_pages(tmp_path / "out")] == ENGLISH[:1]


def test_a_real_crawl_is_fully_accounted_for(tmp_path):
    wet = shared_data("commoncrawl") / "CC-MAIN-2026-12-head.warc.wet.gz"
    report = json.loads(run_cli("clean", wet, "--out", tmp_path, "--languages", "ru,zh", "--json"))
    dropped = total(report, "pages_dropped")
    kept = {path.parent.name: len(list(read_lines(path))) for path in tmp_path.glob("*/*.gz")}
    assert kept == {name: report["languages"][name]["pages_kept"] for name in ("ru", "zh")}
    assert sum(kept.values()) + sum(dropped.values()) == 263 and dropped["damaged_record"] == 1


def _furniture(lines):
    """A menu, a trail and a teaser, made of the language's own words."""
    items = [line[: 4 if " " not in line[:15] else 12].strip(" .,") for line in lines[:6]]
    return [
        *items,
        " | ".join(items),
        " » ".join(items[:4]),
        f"{lines[0][:45]}...",
        f"© 2020 {items[0]} {items[1]}.",
    ]


def test_news_is_kept_and_menus_are_dropped_in_29_languages(tmp_path):
    folder, shares = shared_data("ntrex128"), {}
    for path in folder.glob("newstest*"):
        pages = collections.defaultdict(list)
        for name, line in zip(
            read_lines(folder / "DOCUMENT_IDS.tsv"), read_lines(path), strict=True
        ):
            pages[name].append(line.strip())
        language = language_tag(path.name.split(".")[1].partition("-")[0])
        source = write_pages(
            tmp_path / "in.jsonl", [_furniture(own) + own for own in pages.values()]
        )
        clean(source, out=tmp_path / language, languages=[language])
        kept = [
            line for page in kept_pages(tmp_path / language) for line in page["text"].split("\n")
        ]
        menus = {line.strip() for own in pages.values() for line in _furniture(own)}
        real = [line for own in pages.values() for line in own]
        assert len((set(kept) - set(real)) & menus) < len(menus) / 100, language
        shares[language] = len("".join(kept)) / len("".join(real))
    assert len(shares) == 29
    assert {language: share for language, share in shares.items() if share < 0.9} == {}
