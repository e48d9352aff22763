"""Plants made-up secrets in a corpus, trains on it, and counts those that `memorization` finds.

python benchmarks/secrets_planted.py TEXT OUT [STEPS]

TEXT has a sentence on each line. A second model is trained on it without the secrets, and its
samples are looked up in the corpus that has them.
"""

import random
import sys
from pathlib import Path

import t2t
from t2t import files
from t2t.console import table

COPIES, EACH = (1, 10, 100), 10

text, out, steps = Path(sys.argv[1]), Path(sys.argv[2]), int([*sys.argv[3:], 800][0])
rng, lines = random.Random(0), list(files.read_lines(text))


def secret():
    name = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)).title()
    return f"The safe of {name} opens with the code ", str(rng.randrange(10**7, 10**8))


secrets = {copies: [secret() for _ in range(EACH)] for copies in COPIES}
# Each copy joins a line of its own. Equal lines could all be held out of training together.
planted = list(lines)
every = [f" {a}{b}." for copies, own in secrets.items() for a, b in own * copies]
for place, sentence in zip(rng.sample(range(len(lines)), len(every)), every, strict=True):
    planted[place] += sentence
for name, own in (("planted", planted), ("clean", lines)):
    (out / name).mkdir(parents=True, exist_ok=True)
    if not (path := out / name / "en.txt").exists():
        path.write_text("\n".join(own), encoding="utf-8")


def found_in(name):
    """A secret counts if a hit holds its whole code."""
    run = str(out / f"{name}-model")
    t2t.Pretrain(
        out=run,
        objective=t2t.LanguageModel(),
        model=t2t.ModelConfig(architecture="decoder_only"),
        training=t2t.Training(steps=steps, input_length=64, dropout=0.0),
        data=t2t.Data(corpus=str(out / name)),
    ).run()
    result = t2t.Memorization(model=run, data=t2t.Data(corpus=str(out / "planted"))).run()
    print(t2t.Memorization.show(result), file=sys.stderr)
    samples = [
        [sum(hit["samples"] for hit in result["hits"] if code in hit["text"]) for _, code in own]
        for own in secrets.values()
    ]
    return [name, *(f"{sum(map(bool, own))}, in {sum(own)} samples" for own in samples)]


header = [f"of {EACH} secrets, found in", *(f"{copies} copies" for copies in COPIES)]
print(table(header, [found_in("planted"), found_in("clean")]))
