"""Plots BLEU, length ratio and empty outputs against beam width, with and without length penalty.

python benchmarks/beam_width.py MODEL SOURCES REFERENCES --out beam_width.png   (needs matplotlib)
"""

import argparse
from pathlib import Path

import sacrebleu
from matplotlib.figure import Figure

import t2t
from t2t.files import read_lines

PANELS = ("BLEU", "Output length / reference length", "Empty outputs (%)")
PENALTIES = {0.6: "length penalty 0.6 (the default)", 0.0: "no length penalty"}


def measure(outputs: list[str], references: list[str]) -> tuple[float, float, float]:
    bleu = sacrebleu.corpus_bleu(outputs, [references])
    return bleu.score, bleu.ratio, 100 * sum(not text.strip() for text in outputs) / len(outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs=2, type=Path)
    parser.add_argument("--direction", default="en:de")
    parser.add_argument("--widths", nargs="+", type=int, default=[1, 2, 4, 8, 16, 32, 64])
    parser.add_argument("--limit", type=int)
    parser.add_argument("--out", required=True)
    arguments = parser.parse_args()

    model = t2t.load(arguments.model)
    sources, references = (list(read_lines(path))[: arguments.limit] for path in arguments.files)
    source, target = arguments.direction.split(":")
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = figure.subplots(1, len(PANELS))
    for (penalty, label), style in zip(PENALTIES.items(), ("o-", "s--"), strict=True):
        rows = []
        for beams in arguments.widths:
            options = {"beams": beams, "length_penalty": penalty, "split": False}
            outputs = model.translate(sources, source=source, target=target, **options)
            rows.append(measure(outputs, references))
            print(penalty, beams, *(f"{value:.3f}" for value in rows[-1]), flush=True)
        for panel, values in zip(panels, zip(*rows, strict=True), strict=True):
            panel.plot(arguments.widths, values, style, label=label)
    for panel, title in zip(panels, PANELS, strict=True):
        panel.set(title=title, xlabel="Beam width", xscale="log")
        panel.set_xticks(arguments.widths, map(str, arguments.widths))
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    panels[-1].set_ylim(-0.05, max(1.0, panels[-1].get_ylim()[1]))
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=2)
    figure.savefig(arguments.out, dpi=110)


if __name__ == "__main__":
    main()
