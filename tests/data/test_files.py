import gzip

import pytest

from support import write_lines
from t2t.data.objectives import SpanCorruption
from t2t.data.sources import AlignedLines, Documents, Table
from t2t.data.tasks import corpus_tasks
from t2t.errors import UserError

PAIRS = [('say "hi", 007', "NA"), ("a\u2028b\x85c", "größer")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'say "hi", 007\tNA\na\u2028b\x85c\tgrößer\n'),
        (
            "a.tsv.gz",
            '\ufeffDE\tid\tEnglish\r\nNA\t1\tsay "hi", 007\r\n\t\t\r\ngrößer\t2\ta\u2028b\x85c',
        ),
        ("a.csv", 'source, target\n"say ""hi"", 007", NA\n\na\u2028b\x85c,größer\n'),
        ("a.csv", 'My sentences\n;\nen;de\n"say ""hi"", 007";NA\na\u2028b\x85c;größer\n'),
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
        ("a.tsv", b'"say ""hi"""\tx\n', "line 1: a cell is quoted"),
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
    assert found == {"de": [("eins",), ("zwei",), ("drei\nvier",)], "zh-Hant": [("五",)]}
    assert "README.txt" in messages[0]


def test_a_document_needs_text(tmp_path):
    with pytest.raises(UserError, match=r'line 1: expected a "text" field.*content'):
        list(Documents(write_lines(tmp_path / "de.jsonl", ['{"content": "x"}'])))
