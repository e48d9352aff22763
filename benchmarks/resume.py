"""Times resuming at step 100 and at step 1,000,000, up to the end of one more step.

The late run is the early one with its step, its place in the data and its log moved on.

python benchmarks/resume.py --corpus ../shared/data/mono_docs
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import orjson

from t2t.models.transformer import Transformer
from t2t.run_folder import RunFolder
from t2t.training import arrays
from t2t.training.checkpoints import Checkpoints
from t2t.training.optimizers import Optimizer
from t2t.training.step import state_shapes

LATE = 10**6


def train(run, steps):
    started = time.monotonic()
    command = [sys.executable, "-m", "t2t", "pretrain", *sys.argv[1:], "--steps", str(steps)]
    subprocess.run([*command, "--out", run], check=True, capture_output=True)
    return time.monotonic() - started


def move_on(run):
    checkpoints = Checkpoints(run.checkpoints)
    shapes = state_shapes(Transformer(run.read_info().config), Optimizer(name="muon").directions())
    _, state, [progress] = checkpoints.restore([100], shapes)
    stream, progress["loop"]["step"] = progress["stream"], LATE
    for place in [stream["next"], *stream["waiting"]]:
        place[0] += 10**8
    checkpoints.write(LATE, arrays.own_parts(jax.device_put(state)), progress)
    line = next(line for line in run.read_log() if "loss" in line)
    with run.metrics.open("ab") as log:
        log.writelines(orjson.dumps(line | {"step": n}) + b"\n" for n in range(120, LATE, 20))


with tempfile.TemporaryDirectory() as scratch:
    early = Path(scratch, "early")
    train(early, 100)
    move_on(RunFolder(late := shutil.copytree(early, Path(scratch, "late"))))
    for more in (1, 2):
        print(
            f"{train(early, 100 + more):.1f} s at step 100, {train(late, LATE + more):.1f} s late"
        )
