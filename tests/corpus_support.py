"""Pages to clean, and short cuts for cleaning them. The sample texts are model-written."""

import json
import random

import t2t
from support import write_lines
from t2t.files import read_json_lines

ENGLISH = [
    "The river rose overnight, and the old bridge was closed until noon.",
    "Most of the people who work in the town had to take the ferry instead.",
    "By the evening the water had fallen again, and traffic was back to normal.",
]
_WORDS = " ".join(ENGLISH).lower().replace(".", "").replace(",", "").split()
_CHINESE = "河水一夜之间上涨大桥直封闭到中午我们的工作人员不得乘船过去晚已经恢复正常"


def prose(seed, lines=4, chinese=False):
    """Lines that no other seed gives."""
    rng = random.Random(seed)
    if chinese:
        return ["".join(rng.choices(_CHINESE, k=40)) + "。" for _ in range(lines)]
    return [" ".join(rng.choices(_WORDS, k=16)).capitalize() + "." for _ in range(lines)]


def write_pages(path, pages):
    """Each is a list of lines, or a whole record."""
    records = (page if isinstance(page, dict) else {"text": "\n".join(page)} for page in pages)
    return write_lines(path, map(json.dumps, records))


def warc_record(body, url="https://a.example/", kind="conversion", more="", length=None):
    body = body.encode() if isinstance(body, str) else body
    header = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\n{more}"
    return f"{header}Content-Length: {length or len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n"


def kept_pages(folder):
    return [page for path in sorted(folder.glob("*/*.gz")) for _, page in read_json_lines(path)]


def total(report, key):
    found = {}
    for counts in report["languages"].values():
        for reason, count in counts[key].items():
            found[reason] = found.get(reason, 0) + count
    return found


def clean(*inputs, out, rules=None, **options):
    """The texts that were kept, and the report."""
    job = t2t.Clean(
        inputs=list(map(str, inputs)),
        out=str(out),
        rules=t2t.Rules(**rules or {}),
        **{"workers": 1, **options},
    )
    report = job.run()
    return [page["text"] for page in kept_pages(out)], report
