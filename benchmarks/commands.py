"""Times every command and every method of `t2t.load`, on an input and on ten times as much.

python benchmarks/commands.py ../shared/data

The text is NTREX's news in ten languages, on which nothing was tuned. Caches start empty for each
size. `demo` takes no input, and `benchmarks/cleaning.py` takes `clean` to gigabytes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import t2t
from t2t import files
from t2t.console import table

LANGUAGES = {"de": "deu", "fr": "fra", "es": "spa", "ru": "rus", "ar": "arb"}
LANGUAGES |= {"hi": "hin", "ja": "jpn", "ko": "kor", "th": "tha", "sw": "swa"}


def write_inputs(data, folder, lines):
    """`lines` from each language: as a corpus, and all together as pairs with English."""

    def read(code):
        [path] = data.glob(f"ntrex128/*[cf].{code}.*")
        return list(files.read_lines(path))[:lines]

    (folder / "corpus").mkdir(parents=True)
    for tag, code in LANGUAGES.items():
        (folder / f"corpus/{tag}.txt").write_text("\n".join(read(code)))
    sources = [line for code in LANGUAGES.values() for line in read(code)]
    targets = read("eng") * len(LANGUAGES)
    (folder / "sources").write_text("\n".join(sources))
    (folder / "targets").write_text("\n".join(targets))
    return sources, targets


def times(data, folder, scale):
    sources, targets = write_inputs(data, folder, 190 * scale)
    pairs, steps = "--pairs de:en=sources,targets", f"--steps {20 * scale}"
    # Decoding an unfinished model would otherwise take as long as its outputs happen to be.
    short = "--min-length 16 --max-length 16"
    commands = [
        "clean corpus --out cleaned",
        "vocab --corpus corpus --size 4000 --out pieces",
        f"inspect {pairs} --vocab pieces",
        f"pretrain --corpus corpus --vocab pieces {steps} --out pre",
        f"finetune {pairs} --init pre {steps} --out tuned",
        "run pre/config.gin --out again",
        f"generate tuned {short}",
        f"translate tuned --from de --to en {short}",
        f"evaluate tuned {pairs} {short}",
        "score sources targets --language en",
        f"trim tuned {pairs} --out trimmed",
        "export tuned --out exported",
        "report pre tuned --out report.html",
        "tasks",
    ]
    for command in commands:
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "t2t", *command.split()],
            input="\n".join(sources),
            cwd=folder,
            env=os.environ | {"T2T_CACHE": str(folder / "cache")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        yield f"t2t {command.split()[0]}", time.monotonic() - started

    model, short = t2t.load(folder / "tuned"), {"min_length": 16, "max_length": 16}
    methods = {
        "generate": lambda: model.generate(sources, **short),
        "translate": lambda: model.translate(sources, source="de", target="en", **short),
        "score": lambda: model.score(sources, targets),
        "choose": lambda: model.choose(sources[::2], [["yes", "no"]] * len(sources[::2])),
    }
    for name, method in methods.items():
        started = time.monotonic()
        method()
        yield f"model.{name}", time.monotonic() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["T2T_CACHE"] = scratch
        small, large = (dict(times(Path(sys.argv[1]), Path(scratch, str(n)), n)) for n in (1, 10))
    rows = [[name, f"{small[name]:.1f}", f"{large[name]:.1f}"] for name in small]
    print(table(["seconds for", "1,900 lines", "19,000"], rows))
