"""How well the main text of real pages is found, beside trafilatura.

pip install trafilatura
python benchmarks/html_quality.py ../shared/data
"""

import collections
import gzip
import json
import statistics
import sys
import time
from pathlib import Path

import trafilatura

from t2t.console import table
from t2t.corpus.cleaning import Cleaner
from t2t.corpus.pages import Page
from t2t.corpus.settings import Rules
from t2t.corpus.web import html_page
from t2t.metrics.words import words


def extracted(html):
    page = html_page(html, "")
    return page.text if isinstance(page, Page) else ""


def cleaned(text):
    return Cleaner(Rules(), (), {}).filter(Page(text), "en").text


def shingles(text):
    found = words(text)
    return collections.Counter(zip(found, found[1:], found[2:], found[3:], strict=False))


def against_articles(texts, truth):
    """Mean precision and recall of four-word runs."""
    pairs = [(shingles(texts[name]), shingles(own["articleBody"])) for name, own in truth.items()]
    return [
        statistics.mean((a & b).total() / own.total() for a, b in pairs if (own := (a, b)[side]))
        for side in (0, 1)
    ]


def against_snippets(texts, truth):
    def found(key):
        return [
            s in " ".join(texts[own["file"]].split()) for own in truth.values() for s in own[key]
        ]

    wanted, unwanted = found("with"), found("without")
    return sum(wanted) / (sum(wanted) + sum(unwanted)), statistics.mean(wanted)


def main(data):
    pages = {
        path.name.removesuffix(".gz"): gzip.decompress(path.read_bytes())
        for path in data.glob("html_*/html/*.gz")
    }
    articles = json.loads((data / "html_articles/ground-truth.json").read_bytes())
    articles = {f"{name}.html": own for name, own in articles.items()}
    snippets = json.loads((data / "html_trafilatura/evaldata.json").read_bytes())
    rows = []
    for name, extract in {
        "t2t": extracted,
        "trafilatura": lambda html: trafilatura.extract(html, include_comments=False) or "",
    }.items():
        started = time.process_time()
        texts = {file: extract(html) for file, html in pages.items()}
        speed = f"{len(pages) / (time.process_time() - started):.0f}"
        for title, own in (
            (name, texts),
            ("  then the rules", {k: cleaned(t) for k, t in texts.items()}),
        ):
            scores = [*against_articles(own, articles), *against_snippets(own, snippets)]
            rows.append([title, *(f"{100 * score:.1f}" for score in scores), speed])
            speed = ""
    print(table(["", "articles P", "R", "snippets P", "R", "pages/s"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
