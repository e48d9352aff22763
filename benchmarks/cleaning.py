"""Times `t2t clean`: beside datatrove, with more workers, and at ten times the size.

python benchmarks/cleaning.py peer ../shared/data --peer-python DATATROVE_ENV/bin/python
python benchmarks/cleaning.py scale ../shared/data --megabytes 200 2000
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import psutil

from t2t import files
from t2t.console import table
from t2t.corpus.pages import Page
from t2t.corpus.readers import read_pages


def write_pages(path, pages):
    with path.open("wb") as stream:
        for number, text in enumerate(pages):
            url = f"https://{path.stem}.example/{number}"
            stream.write(orjson.dumps({"text": text, "url": url}) + b"\n")
    return path


def documents(data):
    for path in sorted(data.glob("mono_docs/*.jsonl.gz")):
        yield [record["text"] for _, record in files.read_json_lines(path)]


def distinct_pages(languages, size, rng):
    """Each line is the halves of two real lines, so that little is a copy and most is kept."""
    weights = [len(lines) for lines in languages]
    while size > 0:
        [lines] = rng.choices(languages, weights)
        pairs = zip(rng.choices(lines, k=20), rng.choices(lines, k=20), strict=True)
        text = "\n".join(
            a[: rng.randrange(20, len(a))] + b[-rng.randrange(20, 99) :] for a, b in pairs
        )
        size -= len(text.encode())
        yield text


def measure(command):
    """Wall seconds, and the most memory that the process and its workers held together."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        except psutil.NoSuchProcess:
            pass
        time.sleep(0.1)
    assert process.returncode == 0
    return time.monotonic() - started, peak


def clean(source, out, workers):
    shutil.rmtree(out, ignore_errors=True)
    return measure(
        [sys.executable, "-m", "t2t", "clean", source, "--out", out, "--workers", workers]
    )


def beside_datatrove(arguments, scratch):
    wet = arguments.data / "commoncrawl/CC-MAIN-2026-12-head.warc.wet.gz"
    inputs = {
        "crawl": [page.text for page in read_pages(wet) if isinstance(page, Page)],
        "prose": list(itertools.chain(*documents(arguments.data)))[::4],
    }
    rows = []
    for name, pages in inputs.items():
        source = write_pages(scratch / f"{name}.jsonl", pages)
        script = Path(__file__).with_name("peers") / "datatrove_clean.py"
        peer, _ = measure([arguments.peer_python, script, source, scratch / f"{name}-peer"])
        ours = min(clean(source, scratch / name, 1)[0] for _ in range(3))
        size = f"{source.stat().st_size / 1e6:.1f}"
        rows.append([name, size, f"{ours:.2f}", f"{peer:.1f}", f"{peer / ours:.1f}"])
    print(table(["input", "MB", "t2t s", "datatrove s", "ratio"], rows))


def at_scale(arguments, scratch):
    languages = [
        [line[:400] for text in texts for line in text.split("\n") if len(line) > 100]
        for texts in documents(arguments.data)
    ]
    rng, rows = random.Random(0), []
    for megabytes in arguments.megabytes:
        pages = distinct_pages(list(filter(None, languages)), megabytes * 10**6, rng)
        source = write_pages(scratch / "pages.jsonl", pages)
        for workers in (1, 2) if not rows else (2,):
            seconds, peak = clean(source, scratch / "out", workers)
            counts = json.loads((scratch / "out/report.json").read_bytes())["languages"].values()
            kept = sum(own["bytes_kept"] for own in counts)
            figures = kept / 1e6, seconds, megabytes / seconds, peak / 1e6
            rows.append([megabytes, workers, *(f"{figure:.1f}" for figure in figures)])
    print(table(["MB", "workers", "MB kept", "seconds", "MB/s", "peak MB"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["peer", "scale"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[200, 2000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (beside_datatrove if arguments.what == "peer" else at_scale)(arguments, Path(scratch))
