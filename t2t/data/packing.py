"""Joins short examples into rows, so that little of a batch is padding."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from t2t.batch import Batch


class Example(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray


@dataclasses.dataclass(frozen=True)
class BatchShape:
    rows: int
    input_length: int
    target_length: int
    packed: bool = True

    @property
    def lengths(self) -> tuple[int, int]:
        return self.input_length, self.target_length

    @property
    def tokens(self) -> int:
        return self.rows * (self.input_length + self.target_length)


def cut(tokens: np.ndarray, length: int) -> np.ndarray:
    """At most `length` tokens, still ending in the end token."""
    return tokens if len(tokens) <= length else np.append(tokens[: length - 1], tokens[-1])


def cut_to_fit(example: Example, shape: BatchShape) -> Example:
    inputs, targets = example
    if len(inputs) <= shape.input_length and len(targets) <= shape.target_length:
        return example
    return Example(cut(inputs, shape.input_length), cut(targets, shape.target_length))


def assign_rows(examples: Sequence[Example], shape: BatchShape) -> list[list[int]]:
    """The indices of the examples in each row.

    A row takes the first examples that fit, so none waits for long. Its last place goes to the
    one that fills it best: plain first fit would leave a tenth of a short row empty.
    """
    first = examples[: shape.rows]
    if len(first) == shape.rows and all(len(e.inputs) == shape.input_length for e in first):
        return [[index] for index in range(shape.rows)]  # Windows of a corpus, each a whole row.
    inputs, targets = np.array([(len(e.inputs), len(e.targets)) for e in examples]).T
    usual_inputs, usual_targets = np.quantile([inputs, targets], 0.4, axis=1)
    bulk = inputs + targets
    waiting = np.ones(len(examples), bool)
    rows: list[list[int]] = [[] for _ in range(shape.rows)]
    for row in rows:
        input_room, target_room = shape.input_length, shape.target_length
        while input_room and target_room and (shape.packed or not row):
            fits = waiting & (inputs <= input_room) & (targets <= target_room)
            index = int(fits.argmax())
            if not fits[index]:
                break
            if row and (
                input_room - inputs[index] < usual_inputs
                or target_room - targets[index] < usual_targets
            ):
                index = int((bulk * fits).argmax())
            row.append(index)
            waiting[index] = False
            input_room -= inputs[index]
            target_room -= targets[index]
    return rows


def _lay_out(rows: list[list[np.ndarray]], length: int) -> tuple[np.ndarray, np.ndarray]:
    """[[[5, 1], [6, 1]]] in rows of 5 gives [[5, 1, 6, 1, 0]] and segments [[1, 1, 2, 2, 0]]."""
    if all(row and len(row[0]) == length for row in rows):  # Windows of a corpus.
        return np.array([row[0] for row in rows], np.int32), np.ones((len(rows), length), np.int32)
    tokens, segments = np.zeros((2, len(rows), length), np.int32)
    for row, sequences in enumerate(rows):
        end = 0
        for segment, sequence in enumerate(sequences, 1):
            start, end = end, end + len(sequence)
            tokens[row, start:end] = sequence
            segments[row, start:end] = segment
    return tokens, segments


def fill_batch(examples: Sequence[Example], shape: BatchShape) -> tuple[Batch, list[int]]:
    """One batch, and the indices of the examples in it, row by row."""
    rows = assign_rows(examples, shape)
    batch = Batch(
        *_lay_out([[examples[i].inputs for i in row] for row in rows], shape.input_length),
        *_lay_out([[examples[i].targets for i in row] for row in rows], shape.target_length),
    )
    return batch, [index for row in rows for index in row]


def pack_in_turn(
    examples: Sequence[Example], shape: BatchShape
) -> Iterator[tuple[Batch, list[int]]]:
    """Every example once, as from `fill_batch`. Each must fit a row."""
    coming, waiting = iter(range(len(examples))), list[int]()
    sizes = [len(inputs) + len(targets) for inputs, targets in examples]
    choice = 2 * shape.rows + 2 * shape.tokens * len(sizes) // max(sum(sizes), 1)
    while waiting := waiting + list(itertools.islice(coming, choice - len(waiting))):
        batch, used = fill_batch([examples[index] for index in waiting], shape)
        if not used:
            raise ValueError(f"An example is longer than a row of {shape}.")
        yield batch, (packed := [waiting[place] for place in used])
        waiting = sorted(set(waiting).difference(packed))
