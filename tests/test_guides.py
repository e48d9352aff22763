"""Runs each guide's commands, on model-written text, with the smallest model and three steps."""

import gzip
import itertools
import json
import random
import re
import shlex
from pathlib import Path

import pytest

from corpus_support import warc_record
from support import ROOT, SMALL_MODEL, number_pairs, run_cli, write_lines

_SWAHILI = """mto ulifurika usiku na daraja la zamani lilifungwa hadi mchana watu wengi wanaofanya
kazi mjini walilazimika kutumia kivuko jioni
maji yalipungua tena kwa sababu ya mvua kubwa""".split()
_SMALLER = {"--minutes": ["--steps", "3"], "--steps": ["--steps", "3"], "--model": []}


def _write_inputs():
    rng = random.Random(0)
    sentences = [" ".join(rng.choices(_SWAHILI, k=9)).capitalize() + "." for _ in range(400)]
    pages = (
        warc_record("\n".join(sentences[n : n + 4]), f"https://a.example/{n}")
        for n in range(0, 400, 4)
    )
    Path("crawl").mkdir()
    Path("crawl/a.warc.wet.gz").write_bytes(gzip.compress(b"".join(pages)))
    english, german = zip(*number_pairs("de")[:100], strict=True)
    for name, count in (("train", 100), ("test", 4)):
        table = ["article,summary", *(f"{own},{own[:9]}" for own in sentences[:count])]
        write_lines(Path("summaries.csv" if name == "train" else "test.csv"), table)
        write_lines(Path(f"{name}.en"), english[:count])
        write_lines(Path(f"{name}.cs"), german[:count])
        rows = (
            {"translation": {"en": a, "de": b}}
            for a, b in zip(english, german[:count], strict=False)
        )
        write_lines(Path(f"{name}.jsonl"), map(json.dumps, rows))
    for tag in ("sw", "yo"):
        rows = map("\t".join, zip(english, sentences, strict=False))
        write_lines(Path(f"en-{tag}.tsv"), [f"en\t{tag}", *rows])
    return {"en": english, "sw": sentences, "yo": sentences[:9]}


def _run(command, published):
    words, stdin, out, arguments = iter(shlex.split(command)), "", None, []
    for word in words:
        if word == "echo":
            stdin, _ = itertools.islice(words, 2)
        elif word == "<":
            stdin = Path(next(words)).read_text(encoding="utf-8")
        elif word == ">":
            out = Path(next(words))
        elif word in _SMALLER:
            arguments += _SMALLER[word] * bool(next(words))
        elif word != "t2t":
            arguments.append(published if word == "google-t5/t5-small" else word)
    if arguments[0] in ("pretrain", "inspect") and "--init" not in arguments:
        arguments += SMALL_MODEL
    printed = run_cli(*arguments, stdin=stdin)
    assert printed
    if out:
        out.write_text(printed, encoding="utf-8")


@pytest.mark.parametrize("guide", sorted(path.stem for path in ROOT.glob("docs/guides/*.md")))
def test_a_guide_runs_from_top_to_bottom(guide, tmp_path, monkeypatch, trained_run):
    monkeypatch.chdir(tmp_path)
    corpus = _write_inputs()
    text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text(encoding="utf-8")
    for tag, lines in corpus.items() if "corpus/en.txt" in text else ():
        write_lines(Path(f"corpus/{tag}.txt"), lines)
    run_cli("export", trained_run, "--out", "published")
    commands = (
        "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "").splitlines()
    )
    assert len(commands) >= 4
    for command in commands:
        _run(command, "published")
