"""Tells the user what a run will do with their data, before it does."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from t2t.console import log, printable, table
from t2t.data import statistics
from t2t.data.pools import Pairs
from t2t.data.stream import first_examples
from t2t.data.tasks import TextTask, tasks_of
from t2t.errors import UserError
from t2t.jobs.setup import Setup
from t2t.jobs.validation import held_out_cases

# Past these, a model would learn to write the unknown token: of targets, or of a corpus's tokens.
_MOST_TARGETS_WITH_UNKNOWNS, _MOST_UNKNOWN_TOKENS = 0.05, 0.005
_SAMPLES = 3

Findings = dict[str, dict[str, Any]]  # By task.


def examine(setup: Setup) -> Findings:
    both = zip(tasks_of(setup.blend.groups), setup.blend.tasks, strict=True)
    return {
        t.name: statistics.describe(t, own, setup.shape, setup.info.vocabulary) for t, own in both
    }


def unwritable_targets(findings: Findings) -> str | None:
    for name, found in findings.items():
        target = found.get("target", {})
        key, limit = ("share_with_unknowns", _MOST_TARGETS_WITH_UNKNOWNS)
        if "documents" in found:
            key, limit = ("unknown_rate", _MOST_UNKNOWN_TOKENS)
        if target.get(key, 0) > limit:
            example = (
                ": {!r:.70} would come out as {!r:.70}".format(*target["altered_example"])
                if "altered_example" in target
                else ""
            )
            return (
                f"The vocabulary cannot write {target['share_with_unknowns']:.0%} of the texts of "
                f"{name}{example}. Add --extend-vocab to give it pieces for the characters that it "
                "lacks, or --set VocabularySettings.allow_unknown=True to train all the same."
            )
    return None


def require_writable_targets(findings: Findings, setup: Setup) -> None:
    if not setup.job.vocabulary.allow_unknown and (problem := unwritable_targets(findings)):
        raise UserError(problem)


def add_shares(findings: Findings, setup: Setup, shares: Mapping[str, float]) -> None:
    tokens = {}
    for task in setup.blend.tasks:
        sides = zip((task.input_lengths, task.target_lengths), setup.shape.lengths, strict=True)
        each = sum(np.minimum(own, room).mean() for own, room in sides) if task.size else 0
        tokens[task.name] = shares[task.name] * float(each)
    for task in setup.blend.tasks:
        findings[task.name] |= {
            "share": shares[task.name],
            "token_share": tokens[task.name] / sum(tokens.values()),
            "epochs": shares[task.name] * setup.budget / task.size if task.size else 0.0,
        }


def _task_warnings(name: str, found: Mapping[str, Any]) -> Iterator[str]:
    def many(key: str) -> bool:
        return found.get(key, 0) > max(found["examples"], found.get("documents", 0)) / 20

    if not found["tokens"]:
        yield from [f"{name} has no text to train on."] * ("target" in found)
        return
    for side in ("inputs", "targets"):
        if empty := found.get(f"empty_{side}"):
            yield f"{empty:,} {side} of {name} are empty."
    if unknown := [side for side in ("input", "target") if found.get(side, {}).get("unknown_rate")]:
        shares = " and ".join(
            f"{found[own]['share_with_unknowns']:.2%} of its {own}s" for own in unknown
        )
        yield f"The vocabulary lacks characters of {name}, in {shares}. --extend-vocab adds them."
    if found["validation_in_training"]:
        yield (
            f"{found['validation_in_training']:,} of the {found['validation']:,} validation inputs "
            f"of {name} are in its training data too, which flatters its scores."
        )
    if found.get("share_swapped", 0) >= 0.01:
        yield (
            f"About {found['share_swapped']:.0%} of the pairs of {name} look SWAPPED, with each "
            "side in the other's language."
        )
    if shifted := found.get("misaligned"):
        by = f", by {abs(shifted['shift'])} lines" if shifted["shift"] else ""
        yield (
            f"About {shifted['pairs']:,} pairs of {name} look MISALIGNED{by}, starting near pair "
            f"{shifted['from_pair']:,}: the lengths of their two sides do not go together."
        )
    for key, what in (
        ("duplicates", "are duplicates"),
        ("copied", "have the input as their target"),
        ("odd_lengths", "have sides of very unlike lengths"),
    ):
        if many(key):
            yield f"{found[key]:,} texts of {name} {what}."


def warnings(findings: Findings, setup: Setup) -> list[str]:
    found = [own for name, task in findings.items() for own in _task_warnings(name, task)]
    shape, most = setup.shape, setup.job.mixing.max_epochs or math.inf
    if cut := sum(task["cut"] for task in findings.values()):
        found.append(
            f"{cut:,} examples are cut to {shape.input_length} input and {shape.target_length} "
            "target tokens. Raise Training.max_length, or the lengths if you set them."
        )
    if (epochs := setup.budget / setup.blend.size) > 1.05 * most:
        found.append(
            f"This run is {epochs:.1f} passes over its data, above Mixing.max_epochs ({most:g}), "
            "so tasks are drawn in proportion to their sizes."
        )
    return list(map(printable, found))


def mixture_table(findings: Findings) -> str:
    counts = "examples", "tokens", "held_out", "validation", "cut"
    rows = (
        [
            name,
            *(f"{own[key]:,}" for key in counts),
            f"{own['share']:.2%}",
            f"{own['token_share']:.2%}",
            f"{own['epochs']:.2f}",
        ]
        for name, own in findings.items()
    )
    return table(
        ["task", *(key.replace("_", " ") for key in counts), "share", "of tokens", "epochs"], rows
    )


def plan_sentence(setup: Setup) -> str:
    shape, steps = setup.shape, setup.job.training.steps
    return (
        f"{setup.trainer.describe()} for {steps:,} steps of {shape.rows} rows, each "
        f"{shape.input_length} input and {shape.target_length} target tokens"
    )


def announce(findings: Findings, setup: Setup, shares: Mapping[str, float]) -> None:
    add_shares(findings, setup, shares)
    log.info(mixture_table(findings))
    for warning in warnings(findings, setup) if setup.job.data.is_given else ():
        log.warning(warning)
    log.info(f"Training {plan_sentence(setup)}.")


def held_out_samples(setup: Setup) -> dict[str, list[dict[str, str]]]:
    """A few validation examples of each task, for the report to try the model on."""
    samples, vocabulary = {}, setup.info.vocabulary
    for task, prepared in zip(tasks_of(setup.blend.groups), setup.blend.tasks, strict=True):
        held_out = prepared.validation
        if isinstance(task, TextTask) and isinstance(held_out, Pairs):
            cases = held_out_cases(task, held_out, _SAMPLES)
            pairs = [(task.prefix + c.input, c.references[0]) for c in cases if c.references]
        else:
            examples = first_examples(held_out, 1, vocabulary)
            pairs = [
                (vocabulary.decode(inputs), vocabulary.decode(targets))
                for inputs, targets in examples
            ]
        samples[task.name] = [{"input": first, "reference": second} for first, second in pairs]
    return samples
