import gzip
import json
import lzma
import random

import pyarrow
import pyarrow.parquet
import pytest
from xopen import xopen

from corpus_support import ENGLISH, clean, prose, total, warc_record, write_pages
from support import MANY_SCRIPTS, cli_error, shared_data
from t2t.corpus import salvage
from t2t.corpus.pages import MAX_PAGE_BYTES, Page
from t2t.corpus.readers import read_pages

TEXT = "\n".join(ENGLISH)
HTML = "<html><body><nav><a>Home</a></nav><main><p>{}</p></main><script>x()</script></body></html>"
PAGE = HTML.format("</p><p>".join(ENGLISH))


def _response(body, headers="Content-Type: text/html", status=200):
    block = f"HTTP/1.1 {status} X\r\n{headers}\r\n\r\n".encode() + body
    return warc_record(
        block, kind="response", more="Content-Type: application/http; msgtype=response\r\n"
    )


def _read(path, content):
    path.write_bytes(content)
    found = list(read_pages(path))
    return [p.text for p in found if isinstance(p, Page)], [
        p for p in found if not isinstance(p, Page)
    ]


CONTENTS = {
    "a.txt": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode(),
    "old_mac.txt": TEXT.replace("\n", "\r").encode(),
    "a.jsonl": json.dumps({"Text": TEXT}).encode(),
    "oscar.json": json.dumps({"content": TEXT}).encode(),
    "a.html": PAGE.encode(),
    "a.warc.wet": warc_record(TEXT),
    "edited.wet": warc_record(TEXT.replace("\n", "\r\n")).replace(b"\r\n", b"\n"),
    "a.warc": _response(
        gzip.compress(PAGE.encode()), "Content-Type: text/html\r\nContent-Encoding: gzip"
    ),
    "decoded.warc": _response(PAGE.encode(), "Content-Type: text/html\r\nContent-Encoding: gzip"),
}


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
@pytest.mark.parametrize("name", CONTENTS)
def test_every_format_gives_the_same_corpus(name, suffix, tmp_path):
    with xopen(tmp_path / f"{name}{suffix}", "wb") as stream:
        stream.write(CONTENTS[name])
    assert clean(tmp_path / f"*{suffix}", out=tmp_path / "out")[0] == [TEXT]


def test_parquet_keeps_the_row_groups_that_are_whole(tmp_path):
    texts, path = ["\n".join(prose(n)) for n in range(30)], tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), path, row_group_size=10)
    start = pyarrow.parquet.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    content = bytearray(path.read_bytes())
    content[start : start + 40] = b"\xff" * 40
    found, unread = _read(path, content)
    assert found == texts[:10] + texts[20:] and "a.parquet, row 11" in unread[0].where


def test_a_pages_own_encoding_is_used(tmp_path):
    russian = HTML.format(MANY_SCRIPTS[2])
    declared = russian.replace("<body>", '<head><meta charset="koi8-r"></head><body>')
    records = [
        _response(russian.encode("cp1251"), "Content-Type: text/html; charset=windows-1251"),
        _response(declared.encode("koi8-r")),
        _response(b"%PDF", "Content-Type: application/pdf"),
        _response(PAGE.encode(), status=404),
    ]
    found, unread = _read(tmp_path / "a.warc", b"".join(records))
    assert found == [MANY_SCRIPTS[2]] * 2 and [own.reason for own in unread] == [
        "not_html",
        "http_error",
    ]


@pytest.mark.parametrize(
    "broken",
    [
        warc_record("x", length=300),
        warc_record("x" * 50, length=3),
        warc_record("x").replace(b"WARC/1.0", b"W@RC"),
        warc_record("x", length="many"),
    ],
)
def test_a_broken_record_costs_only_itself(broken, tmp_path):
    found, unread = _read(tmp_path / "a.wet", warc_record("one") + broken + warc_record(TEXT) * 2)
    assert found == ["one", TEXT, TEXT] and [own.reason for own in unread] == ["damaged_record"]


def test_a_record_inside_a_page_stays_text(tmp_path):
    inner = warc_record("inner").decode()
    assert _read(tmp_path / "a.wet", warc_record(inner)) == ([inner], [])


@pytest.mark.parametrize("seed", range(30))
def test_a_flipped_byte_costs_one_gzip_member_at_most(seed, tmp_path):
    texts = ["\n".join(prose(n)) for n in range(12)]
    content = bytearray(b"".join(gzip.compress(warc_record(text)) for text in texts))
    content[random.Random(seed).randrange(3, len(content))] ^= 0x55
    found, unread = _read(tmp_path / "a.wet.gz", content)
    assert set(found) <= set(texts) and len(found) >= 11 and (len(found) == 12 or unread)


@pytest.mark.parametrize(("compress", "suffix"), [(gzip.compress, "gz"), (lzma.compress, "xz")])
def test_a_file_that_is_cut_short_gives_all_before_the_cut(compress, suffix, tmp_path):
    texts = ["\n".join(prose(n)) for n in range(400)]
    content = compress(write_pages(tmp_path / "whole", [{"text": t} for t in texts]).read_bytes())
    found, [unread] = _read(tmp_path / f"a.jsonl.{suffix}", content[: len(content) // 2])
    assert len(found) > 160 and found == texts[: len(found)] and "cut short" in unread.where


def test_bad_lines_are_named_and_the_rest_is_kept(tmp_path, messages):
    good = json.dumps({"text": TEXT}).encode()
    huge = b'{"text": "%s"}' % (b"a" * MAX_PAGE_BYTES)
    (tmp_path / "a.jsonl").write_bytes(b"\n".join([b"{oops", b'{"title": 1}', huge, b"\xff", good]))
    kept, report = clean(tmp_path / "a.jsonl", out=tmp_path / "out")
    assert kept == [TEXT] and total(report, "pages_dropped") == {
        "damaged_record": 3,
        "oversized_page": 1,
    }
    assert "a.jsonl, line 2" in report["unread"][1] and "a.jsonl, line 1" in messages[0]


def test_bombs_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(salvage, "_RATIO_BYTES", 2**22)
    zeros = gzip.compress(b"0" * 2**25)
    _, unread = _read(tmp_path / "a.txt.gz", zeros * 300)
    assert "expands over" in unread[-1].where
    inside = _response(zeros * 3, "Content-Type: text/html\r\nContent-Encoding: gzip")
    nested = _response(b"<div></x>" * 20_000)
    _, unread = _read(tmp_path / "a.warc", inside + nested)
    assert [own.reason for own in unread] == ["oversized_page"] * 2


def test_an_input_with_no_page_is_an_error_and_no_corpus_is_overwritten(tmp_path):
    path = write_pages(tmp_path / "a.jsonl", [{"body": TEXT}])
    assert 'no "text" among body' in cli_error("clean", path, "--out", tmp_path / "out")
    clean(write_pages(path, [ENGLISH]), out=tmp_path / "out")
    assert "already exists" in cli_error("clean", path, "--out", tmp_path / "out")


def test_real_archives_are_read_whole():
    counts = {
        "warc_samples/resiliparse_warcfile.warc.gz": 16,
        "warc_samples/dolma_sample-0000.warc.gz": 22,
        "warc_samples/example-iana.org-chunked.warc": 1,
        "commoncrawl/cc_net_sample.warc.txt": 3,
        "commoncrawl/oscar_sample.jsonl.gz": 63,
    }
    for name, count in counts.items():
        found = list(read_pages(shared_data(name)))
        assert sum(isinstance(own, Page) for own in found) == count
        assert not any(getattr(own, "where", "") for own in found)
