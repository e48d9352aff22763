"""Runs to break, and ways to compare them."""

import os
import random
import subprocess
import sys
import time

import jax
import numpy as np

from support import MANY_SCRIPTS, SMALL_MODEL, number_pairs, pairs_flag, write_lines
from t2t.loading import read_model
from t2t.run_folder import RunFolder


def mixed_command(folder, number_files):
    write_lines(folder / "corpus" / "zh.txt", MANY_SCRIPTS * 5)
    write_lines(folder / "corpus" / "ru.txt", [text for _, text in number_pairs("ru")])
    data = ["--corpus", folder / "corpus", *pairs_flag(number_files, "de")]
    settings = ["dropout=0.1", "input_length=32", "target_length=32", "batch_tokens=1024"]
    flags = [part for setting in settings for part in ("--set", f"Training.{setting}")]
    pace = ["--steps", 30, "--log-every", 5, "--checkpoint-every", 10]
    return ["pretrain", *data, *SMALL_MODEL, *flags, *pace]


def assert_same_weights(first, second):
    jax.tree.map(np.testing.assert_array_equal, read_model(first).params, read_model(second).params)


def losses(run):
    return [(line["step"], line["loss"]) for line in RunFolder(run).read_log() if "loss" in line]


def start(*arguments, **environment):
    """The command line, in a process of its own."""
    command = [sys.executable, "-m", "t2t", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def wait_until(condition, *processes, pause=0.002):
    deadline = time.monotonic() + 200
    while not condition():
        for process in processes:
            assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(pause)


def last_step(run):
    return max((step for step, _ in losses(run)), default=0)


def kill_at(moment, command, run, cache, rng: random.Random):
    """Starts the command, and kills it while it builds the cache, saves or trains."""
    old = {*cache.glob("tokens/.building-*"), *run.glob("checkpoints/*/.*.partial")}
    goal = last_step(run) + rng.randrange(1, 20)
    process = start(*command, "--out", run, T2T_CACHE=str(cache))
    conditions = {
        "cache": lambda: set(cache.glob("tokens/.building-*")) - old,
        "save": lambda: set(run.glob("checkpoints/*/.*.partial")) - old,
        "step": lambda: last_step(run) >= goal,
    }

    def has_come():
        try:
            return conditions[moment]()
        except FileNotFoundError:  # A checkpoint was removed while it was being listed.
            return False

    wait_until(has_come, process, pause=0.0002)
    time.sleep(rng.random() * (0.05 if moment == "step" else 0.001))
    process.kill()
    process.communicate()
