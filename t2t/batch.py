"""The arrays that pass from the data pipeline to the model."""

from typing import Any, NamedTuple

PAD_ID = 0  # Also starts the decoder.
EOS_ID = 1
UNK_ID = 2


class Batch(NamedTuple):
    """Rows of packed examples, as NumPy or JAX arrays.

    Segments number a row's examples from 1, and 0 marks padding. Two examples in one row:

        inputs   [7, 8, 1, 9, 1, 0]    input_segments   [1, 1, 1, 2, 2, 0]
        targets  [5, 1, 6, 1]          target_segments  [1, 1, 2, 2]

    Positions follow from the segments.
    """

    inputs: Any  # [rows, input length]
    input_segments: Any
    targets: Any  # [rows, target length]
    target_segments: Any
