import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from support import write_lines
from t2t.data.objectives import SpanCorruption
from t2t.data.sources import AlignedLines, Documents, Table
from t2t.data.tasks import corpus_tasks
from t2t.errors import UserError
from t2t.tables import Reading

PAIRS = [('say "hi", 007', "NA"), ("a\u2028b\x85c", "größer")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'say "hi", 007 \t NA\na\u2028b\x85c\tgrößer\n'),
        (
            "a.tsv.gz",
            '\ufeffDE\tid\tEnglish\r\nNA\t1\tsay "hi", 007\r\n\t\t\r\ngrößer\t2\ta\u2028b\x85c',
        ),
        ("a.csv", 'source, target\n"say ""hi"", 007", NA\n\na\u2028b\x85c,größer\n'),
        ("a.csv", 'My sentences\n;\nen;de\n"say ""hi"", 007";NA\na\u2028b\x85c;größer\n'),
        ("a.tsv", 'en\tde\n"say ""hi"", 007"\tNA\na\u2028b\x85c\tgrößer\n'),
        ("a.txt", '"en-GB"\t"de_DE"\n"say ""hi"", 007"\t"NA"\n"a\u2028b\x85c"\t"größer"\n'),
        (
            "a.csv",
            'sep=;\nMade, today\nText_EN;Text_DE;\n"say ""hi"", 007";NA;\n'
            "Text_EN;Text_DE;\na\u2028b\x85c;größer",
        ),
        ("a.json", json.dumps([{"Source": a, "Target": b} for a, b in PAIRS], indent=1)),
        (
            "a.json",
            json.dumps(
                {"version": 1, "data": [{"translation": {"en": a, "de": b}} for a, b in PAIRS]}
            ),
        ),
        ("a.json", json.dumps({"deu": [b for _, b in PAIRS], "eng_Latn": [a for a, _ in PAIRS]})),
        (
            "a.json",
            json.dumps(
                {
                    tag: dict(enumerate(own))
                    for tag, own in zip(("en", "de"), zip(*PAIRS, strict=True), strict=True)
                }
            ),
        ),
        ("a.json", "\n".join(json.dumps({"id": [1], "en": a, "de": b}) for a, b in PAIRS)),
        (
            "a.tmx.gz",
            '<tmx><body><tu><tuv xml:lang="DE-DE"><seg>NA</seg></tuv>'
            '<tuv xml:lang="en-US"><note>no</note>'
            '<seg>say <bpt>&lt;b></bpt>"<hi>hi</hi>", 007</seg></tuv></tu>'
            '<tu><tuv lang="fr"><seg>x</seg></tuv></tu>'
            '<tu><tuv lang="en"><seg>a\u2028b\x85c</seg></tuv>'
            '<tuv lang="de"><seg>größer</seg></tuv></tu></body></tmx>',
        ),
        (
            "a.jsonl",
            '{"translation": {"de": "NA", "en": "say \\"hi\\", 007"}}\n\n'
            '{"inputs": "a\u2028b\x85c", "targets": "größer"}\n',
        ),
    ],
)
def test_tables_read_alike(tmp_path, name, content):
    (tmp_path / name).write_bytes(
        (gzip.compress if name.endswith(".gz") else bytes)(content.encode())
    )
    assert list(Table(tmp_path / name, ("en", "de"))) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", b"a b\tc d\nonly one\n", r"a.tsv, line 2: 1 columns"),
        ("a.tsv", b"a b\tc d\ncaf\xe9\tx\n", r"a.tsv, line 2: byte 0xe9"),
        ("a.tsv", b'a b\tc d\n"e, f"\tg\n', "line 2: cells with a comma are in quotes"),
        ("a.tsv", b'a b\t"c\nd"\n', "line 2: 1 columns.*--quotes spreadsheet"),
        ("a.tsv", b"en\tde\ra b\tc d\r", "carriage returns alone"),
        ("a.tsv", "a b\tc d\n".encode("utf-16"), "--encoding utf-16"),
        ("a.tsv", b"Englisch\tDeutsch\na b\tc d\n", "found 'Englisch', 'Deutsch'"),
        ("a.csv", b"en,de,German\na,b,c\n", "both 'de' and 'German'"),
        ("a.csv", b"en,de\na, b,c\n", "line 2: 3 columns, not 2"),
        ("a.json", b'[{"en": "a", "de": "b"},\n{"en": "a"}]', "item 2: expected columns"),
        ("a.json", b'[{"en": "a", "de": "b"},\n{"en"}]', "line 2"),
        ("a.tmx", b"<tmx><tu>\n<tuv></tu></tmx>", "line 2: not valid XML"),
        (
            "a.tmx",
            b'<tmx><tu><tuv xml:lang="fr"/></tu></tmx>',
            "no unit in both en and de. It has: fr",
        ),
        ("a.parquet", b"PAR1", "not Parquet"),
        ("a.xlsx", b"PK", "Export a spreadsheet as CSV"),
        ("a.tsv", b"fr\tes\na\tb\n", "expected columns named en and de"),
        ("a.csv", b'en,de\na,b\n"open,c\n', "line 3: not valid CSV"),
        (
            "a.jsonl",
            b'{"en": "a", "de": "b"}\n{"en": "a", "de": null}\n',
            "line 2: de should be text",
        ),
        ("a.jsonl", b'{"en": "a"', "line 1: not valid JSON"),
        ("a.tsv.gz", gzip.compress(b"a b\tc d\n" * 999)[:-20], "damaged or cut short"),
    ],
)
def test_bad_tables_say_where(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(Table(tmp_path / name, ("en", "de")))


def test_aligned_files_must_be_equally_long(tmp_path):
    first = write_lines(tmp_path / "a", ["one", "", "three"])
    assert list(AlignedLines(first, write_lines(tmp_path / "b", ["1", "2", "3", ""])))[1] == (
        "",
        "2",
    )
    with pytest.raises(UserError, match=r"has 3 lines but .* has 2"):
        list(AlignedLines(first, write_lines(tmp_path / "c", ["1", "2"])))


def test_both_corpus_layouts_are_read_and_strays_are_named(tmp_path, messages):
    write_lines(tmp_path / "deu.txt", ["eins", "", "zwei"])
    write_lines(tmp_path / "de" / "0.jsonl", ['{"text": "drei\\nvier"}'])
    write_lines(tmp_path / "zh-Hant.jsonl", ['{"text": "五"}'])
    write_lines(tmp_path / "README.txt", ["words"])
    found = {t.name: list(t.records("train")) for t in corpus_tasks(tmp_path, SpanCorruption())}
    assert found == {"de": [("drei\nvier",), ("eins",), ("zwei",)], "zh-Hant": [("五",)]}
    assert "README.txt" in messages[0]


def test_a_document_needs_text(tmp_path):
    with pytest.raises(UserError, match=r"line 1: expected columns named text; found 'body'"):
        list(Documents(write_lines(tmp_path / "de.jsonl", ['{"body": "x"}'])))


@pytest.mark.parametrize(
    "rows",
    [
        [('"Yes."', '"Ja."'), ("No.", "Nein.")],
        [('"Well, yes."', "Ja."), ("No, never.", "Nein.")],
        [('"It began', '"Es begann'), ('and ended."', 'und endete."')],
        [("cat", "Katze"), ("dog", "Hund")],
    ],
)
def test_in_plain_tsv_a_quote_is_a_character_and_no_row_a_header(rows, tmp_path):
    assert list(Table(write_lines(tmp_path / "a.tsv", map("\t".join, rows)))) == rows


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        (
            "Nr\tEnglisch\tDeutsch\n1\ta, b\tgrößer".encode(),
            Reading(columns=("x,y", "englisch, DEUTSCH")),
        ),
        ("1\tgrößer\ta, b".encode(), Reading(columns=("3,2",))),
        ('"a, b"\t"größer"'.encode("utf-16"), Reading("UTF16", quotes="spreadsheet")),
        ("a, b\tgrößer\r\n".encode("cp1252"), Reading("windows-1252")),
    ],
)
def test_the_user_can_say_how_to_read_a_table(content, reading, tmp_path):
    (tmp_path / "a.tsv").write_bytes(content)
    assert list(Table(tmp_path / "a.tsv", None, reading)) == [("a, b", "größer")]


def test_parquet_and_every_table_as_a_corpus(tmp_path):
    rows = [{"translation": {"en": a, "de": b}} for a, b in PAIRS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "de.parquet")
    assert list(Table(tmp_path / "de.parquet", ("en", "de"))) == PAIRS
    write_lines(tmp_path / "German" / "a.csv", ["Text", "NA", "größer"])
    write_lines(tmp_path / "de" / "a.tsv", ["id\ttext", "1\tNA", "2\tgrößer"])
    write_lines(tmp_path / "deu.json", ['["NA", "größer"]'])
    [task] = corpus_tasks(tmp_path, SpanCorruption())
    assert list(task.records("train")) == [("NA",), ("größer",)] * 4


def test_a_translation_memory_reads_no_other_file(tmp_path):
    secret = write_lines(tmp_path / "secret", ["hidden"])
    unit = '<tu><tuv lang="en"><seg>&x;</seg></tuv><tuv lang="de"><seg>b</seg></tuv></tu>'
    path = write_lines(
        tmp_path / "a.tmx", [f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{secret}">]><tmx>{unit}</tmx>']
    )
    assert "hidden" not in str(list(Table(path, ("en", "de"))))
