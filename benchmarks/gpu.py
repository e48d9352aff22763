"""Times t2t and transformers on one GPU in bfloat16, each at its best batch size, within 8 minutes.

python benchmarks/gpu.py [ROW...] [--seconds N] [--toy]

It needs a clone, JAX, Flax and optax, and for the peer torch and transformers. Each measurement is
a process of its own, which tries batch sizes until its share of the time is up. --toy shrinks
everything, to try the script on a CPU.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

WORK = Path(__file__).parent / "work" / "accelerator.py"
ROWS = {
    "base": ("T5 1.1 base, 512/114", ("t2t", "transformers")),
    "large": ("T5 1.1 large, 512/128", ("t2t",)),
    "mt5": ("mT5-base, 1024/229", ("t2t", "transformers")),
    "translate": ("t5-base, 4 beams", ("t2t", "transformers")),
}


def measured(row, tool, seconds, toy):
    """What the process found for each batch size that it finished."""
    command = [sys.executable, str(WORK), row, tool, *["toy"] * toy]
    environment = os.environ | {"PYTHONPATH": str(WORK.parents[2]), "TPU_SKIP_MDS_QUERY": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            printed, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            printed, _ = process.communicate()
    return {own["batch"]: own for own in map(json.loads, printed.splitlines())}


def report(title, found):
    print(title)
    for tool, sizes in found.items():
        for own in sizes.values():
            print(f"  {tool}: {json.dumps(own)}")
        if not sizes:
            print(f"  {tool}: nothing finished in its time")
    if len(found) == 2 and all(found.values()):
        ours, theirs = found.values()
        best = [max(own["sequences/s"] for own in sizes.values()) for sizes in (ours, theirs)]
        print(f"  {best[0] / best[1]:.2f} times the peer's speed")
        for batch in (own for own in ours.keys() & theirs.keys() if theirs[own]["peak GB"]):
            share = ours[batch]["peak GB"] / theirs[batch]["peak GB"]
            print(f"  {share:.2f} times its memory at a batch of {batch}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seconds", type=float, default=470)
    parser.add_argument("--toy", action="store_true")
    options = parser.parse_args()
    deadline, rows = time.monotonic() + options.seconds, options.rows or list(ROWS)
    left = sum(len(ROWS[row][1]) for row in rows)
    for row in rows:
        found = {}
        for tool in ROWS[row][1]:
            found[tool] = measured(row, tool, (deadline - time.monotonic()) / left, options.toy)
            left -= 1
        report(ROWS[row][0], found)
