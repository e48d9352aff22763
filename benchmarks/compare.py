"""Times t2t and its peers in turn, on the same work, and gives the ratios.

python benchmarks/compare.py ../shared/data --peer-python PEERS/bin/python [ROW...]

The peers' environment needs t2t, torch, transformers, ctranslate2 and t5, as in .ci/run.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from t2t.console import table

HERE = Path(__file__).parent
SENTENCE = "The house is wonderful."
_COLD_PEER = f"""
from transformers import AutoModelForSeq2SeqLM as M, AutoTokenizer as T
name, here = "google-t5/t5-small", dict(local_files_only=True)
model, tokenizer = M.from_pretrained(name, **here), T.from_pretrained(name, **here)
ids = tokenizer("translate English to German: {SENTENCE}", return_tensors="pt")
print(tokenizer.decode(model.generate(**ids, max_new_tokens=80)[0], skip_special_tokens=True))
"""


def measured(python, script, *arguments):
    """What a script prints last: {"rates": [...]}, where more is better, and other figures."""
    command = [python, HERE / script, *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    print(script, *arguments, {k: v for k, v in found.items() if k != "outputs"}, file=sys.stderr)
    return found


def spread(rates):
    return f"{statistics.median(rates):,.4g} ({min(rates):,.4g} to {max(rates):,.4g})"


def row(work, unit, ours, peer, theirs):
    ratio = statistics.median(ours["rates"]) / statistics.median(theirs["rates"])
    notes = [
        f"{key} {ours[key]} and {theirs[key]}" for key in sorted(ours.keys() - {"rates", "outputs"})
    ]
    if "outputs" in ours:
        same = sum(map(str.__eq__, ours["outputs"], theirs["outputs"]))
        notes.append(f"{same} of {len(ours['outputs'])} outputs alike")
    return [
        work,
        unit,
        spread(ours["rates"]),
        peer,
        spread(theirs["rates"]),
        f"{ratio:.2f}",
        ", ".join(notes),
    ]


def batches(options):
    ours = measured(sys.executable, "work/batches.py", "t2t", options.data)
    theirs = measured(options.peer_python, "work/batches.py", "seqio", options.data)
    yield row("Span-corruption batches", "M tokens/s", ours, "seqio", theirs)


def translation(options):
    for beams, lines in ((1, 600), (4, 240)):
        work = options.data, options.scratch, beams, lines, options.repeats
        ours = measured(sys.executable, "work/translation.py", "t2t", *work)
        for peer in ("transformers", "ctranslate2"):
            theirs = measured(options.peer_python, "work/translation.py", peer, *work)
            yield row(f"Translating, {beams} beams", "lines/s", ours, peer, theirs)


def step(options):
    for dropout in (0.1, 0.0):
        ours = measured(sys.executable, "work/step.py", "t2t", dropout)
        for peer in ("transformers", "compiled")[: 2 if dropout else 1]:
            theirs = measured(options.peer_python, "work/step.py", peer, dropout)
            yield row(f"Dense step, dropout {dropout}", "steps/min", ours, peer, theirs)


def mt5(options):
    theirs = measured(
        options.peer_python, "work/mt5.py", "transformers", options.data, options.scratch
    )
    for tool, work in (("t2t", "mT5-small"), ("trimmed", "mT5-small, trimmed")):
        ours = measured(sys.executable, "work/mt5.py", tool, options.data, options.scratch)
        yield row(work, "tokens/s", ours, "transformers", theirs)


def seconds_to_reach(score, ladder):
    """On the line through t2t's two runs, by the logarithm of time."""
    short, long = ladder
    share = (score - short["score"]) / (long["score"] - short["score"])
    return short["seconds"] * (long["seconds"] / short["seconds"]) ** share


def learning(options, task, budgets, peers):
    """Each peer trains for a fixed time. How soon does t2t have a model as good?"""

    def run(python, tool, budget, seed):
        work = options.data, options.scratch, task, budget, seed
        return measured(python, "work/learning.py", tool, *work)

    seeds = range(options.repeats)
    ladders = [[run(sys.executable, "t2t", steps, seed) for steps in budgets] for seed in seeds]
    for peer, seconds in peers.items():
        score = run(options.peer_python, peer, seconds, 0)["score"]
        ours = {"rates": [3600 / seconds_to_reach(score, own) for own in ladders]}
        work = f"To a loss of {score:.3f}" if task == "spans" else f"To {score:.1f} BLEU"
        yield row(work, "runs/h", ours, f"transformers, {peer}", {"rates": [3600 / seconds]})


def bleu(options):
    return learning(options, "de", (300, 600), {"adafactor": 120, "muon": 60})


def czech(options):
    """The recipe was tuned on German."""
    return learning(options, "cs", (300, 600), {"adafactor": 120})


def spans(options):
    peers = {"adafactor": 120, "scaled_adamw": 120, "muon": 60}
    return learning(options, "spans", (400, 900), peers)


def cold(options):
    def starts(*command):
        times = []
        for _ in range(4):
            started = time.monotonic()
            done = subprocess.run(
                command, input=SENTENCE, capture_output=True, text=True, check=True
            )
            times.append(time.monotonic() - started)
        return {"rates": [60 / seconds for seconds in times[1:]], "outputs": [done.stdout]}

    ours = starts(
        sys.executable, "-m", "t2t", "translate", "google-t5/t5-small", "--from", "en", "--to", "de"
    )
    yield row(
        "One sentence, cold",
        "starts/min",
        ours,
        "transformers",
        starts(options.peer_python, "-c", _COLD_PEER),
    )


ROWS = {own.__name__: own for own in (bleu, czech, spans, step, mt5, batches, translation, cold)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--repeats", type=int, default=2, help="of the long rows")
    options = parser.parse_intermixed_args()
    # `t2t` sets this for itself. It speeds torch up too.
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    with tempfile.TemporaryDirectory() as options.scratch:
        rows = [own for name in options.rows or ROWS for own in ROWS[name](options)]
    print(table(["work", "unit", "t2t", "peer", "", "ratio", ""], rows, text=(1, 3, 6)))
