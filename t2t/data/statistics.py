"""What a task's data is like, from its token cache and the sample of raw text kept there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from t2t.corpus.language_id import identify
from t2t.data.cache import Shard, text_key
from t2t.data.packing import BatchShape
from t2t.data.pools import Pairs, Windows
from t2t.data.prepare import PreparedTask
from t2t.data.tasks import VALIDATION, Task, TextTask
from t2t.vocabulary import Vocabulary

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_STRETCH = 200  # Pairs whose lengths are compared at a time.
_SAMPLED = 2000


def _sample(shards: Sequence[Shard]) -> list[list[str]]:
    some = shards[:: max(len(shards) // 20, 1)]
    return [record for shard in some for record in shard.sample()[: _SAMPLED // len(some)]]


def _side(
    shards: Sequence[Shard], column: int, texts: Sequence[str], vocabulary: Vocabulary
) -> dict[str, Any]:
    """Of one column. Unknown tokens are counted in all of it, the rest in the sample."""
    tokens = sum(len(shard.tokens(column)) for shard in shards)
    records = sum(shard.records for shard in shards)
    unknowns, with_unknowns = np.sum([shard.unknowns[column] for shard in shards], axis=0).tolist()
    encoded = vocabulary.encode_all(texts)
    decoded = zip(texts, map(vocabulary.decode, encoded), strict=True)
    altered = [(text, back) for text, back in decoded if text.strip() != back.strip()]
    found = {
        "tokens": tokens,
        "tokens_per_character": sum(map(len, encoded)) / max(sum(map(len, texts)), 1),
        "unknown_rate": unknowns / max(tokens, 1),
        "share_with_unknowns": with_unknowns / max(records, 1),
        "share_altered": len(altered) / max(len(texts), 1),
    }
    shortest = min(altered, key=lambda pair: len(pair[0]), default=None)
    return found | ({"altered_example": list(shortest)} if shortest else {})


def _percentiles(lengths: np.ndarray) -> dict[str, int]:
    found = np.percentile(
        lengths if len(lengths) else [0], list(_PERCENTILES.values()), method="higher"
    )
    return dict(zip(_PERCENTILES, map(int, found), strict=True))


def _repeats(*columns: np.ndarray) -> int:
    mixed = columns[0] * np.uint64(0x9E3779B97F4A7C15) + columns[-1]
    return len(mixed) - len(np.unique(mixed))


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:  # [stretches]
    a, b = (own - own.mean(axis=1, keepdims=True) for own in (first, second))
    return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-9)


def _shifted(inputs: np.ndarray, targets: np.ndarray) -> dict[str, int] | None:
    """Where lengths stop going together, as after a line that only one of two files has."""
    size = min(_STRETCH, len(inputs))
    if size < 30:
        return None
    starts = np.minimum(np.arange(0, len(inputs), size), len(inputs) - size)
    rows = starts[:, None] + np.arange(size)
    sources, others = (np.log(own.astype(np.float32)) for own in (inputs, targets))
    fit = _correlations(sources[rows], others[rows])
    varies = sources[rows].std(axis=1) > 0.1  # Else the file is sorted by length, and says nothing.
    if not (poor := np.flatnonzero((fit < 0.25) & varies)).size:
        return None
    where = rows[poor[0]][None]
    shifts = {
        n: _correlations(sources[where], others.take(where + n, mode="clip"))[0]
        for n in range(-10, 11)
    }
    shift = max(shifts, key=shifts.__getitem__)
    if shifts[shift] < 0.4 and len(poor) * size < 100:
        return None
    found = {"from_pair": int(starts[poor[0]]) + 1, "pairs": min(len(poor) * size, len(inputs))}
    return found | {"shift": shift if shifts[shift] >= 0.4 else 0}


def _translation_checks(
    task: TextTask,
    keys: np.ndarray,
    lengths: Sequence[np.ndarray],
    sample: Sequence[Sequence[str]],
    vocabulary: Vocabulary,
) -> dict[str, Any]:
    prefix = len(vocabulary.encode(task.prefix.strip()))
    inputs, targets = np.maximum(lengths[0] - prefix, 1), lengths[1]
    ratios = np.log((inputs + 5) / (targets + 5))
    source, target = (tag.partition("-")[0] for tag in task.direction or ())
    found = [tuple(identify(text).language.partition("-")[0] for text in own) for own in sample]
    return {
        "copied": int(np.count_nonzero(keys[:, 0] == keys[:, 1])),
        "odd_lengths": int(np.count_nonzero(abs(ratios - np.median(ratios)) > np.log(2.5))),
        "share_swapped": found.count((target, source)) / len(found) if source != target else 0.0,
        "misaligned": _shifted(inputs, targets),
    }


def _of_pairs(
    task: Task, prepared: PreparedTask, shape: BatchShape, vocabulary: Vocabulary
) -> dict:
    pairs, sample = Pairs(prepared.shards), _sample(prepared.shards)
    keys, lengths = pairs.keys(), (pairs.lengths(0), pairs.lengths(1))
    direction = getattr(task, "direction", None) or (None, getattr(task, "language", None))
    found: dict[str, Any] = {"examples": len(pairs), "duplicates": _repeats(*keys.T)}
    for column, name in enumerate(("input", "target")):
        side = _side(pairs.shards, column, [record[column] for record in sample], vocabulary)
        found[name] = {
            "language": direction[column],
            **side,
            "lengths": _percentiles(lengths[column]),
        }
    found["tokens"] = found["input"]["tokens"] + found["target"]["tokens"]
    found["empty_inputs"] = int(np.count_nonzero(keys[:, 0] == text_key("")))
    found["empty_targets"] = int(np.count_nonzero(lengths[1] <= 1))
    trained = prepared.input_lengths, prepared.target_lengths
    found["cut"] = int(
        np.count_nonzero((trained[0] > shape.input_length) | (trained[1] > shape.target_length))
    )
    if VALIDATION in task.splits and isinstance(prepared.validation, Pairs):
        found["validation_in_training"] = int(np.isin(prepared.validation.keys()[:, 0], keys).sum())
    if isinstance(task, TextTask) and task.direction and sample:
        found |= _translation_checks(task, keys, lengths, sample, vocabulary)
    return found


def _of_text(task: Task, prepared: PreparedTask, shape: BatchShape, vocabulary: Vocabulary) -> dict:
    shards, windows = prepared.shards, prepared.train
    assert isinstance(windows, Windows)
    side = _side(shards, 0, [text for text, *_ in _sample(shards)], vocabulary)
    # A corpus may have more documents than memory has room for, so copies are sought by shard.
    lengths = np.concatenate([np.diff(shard.offsets()[:10_001]) for shard in shards[:100]])
    is_cut = prepared.target_lengths[0] > shape.target_length
    return {
        "examples": -(-side["tokens"] // windows.length),
        "documents": sum(shard.records for shard in shards),
        "duplicates": sum(_repeats(shard.keys()[:, 0]) for shard in shards[:100]),
        "target": {
            "language": getattr(task, "language", None),
            **side,
            "lengths": _percentiles(lengths),
        },
        "tokens": side["tokens"],
        "cut": len(windows) if is_cut else 0,
    }


def describe(
    task: Task, prepared: PreparedTask, shape: BatchShape, vocabulary: Vocabulary
) -> dict[str, Any]:
    """`examples` counts those that are then held out too."""
    found: dict[str, Any] = {"examples": 0, "tokens": 0, "duplicates": 0, "cut": 0}
    if prepared.shards:
        own = _of_text if isinstance(prepared.train, Windows) else _of_pairs
        found = own(task, prepared, shape, vocabulary)
    return (
        {"validation_in_training": 0}
        | found
        | {
            "share_cut": found["cut"] / max(len(prepared.train), 1),
            "held_out": prepared.withheld,
            "validation": len(prepared.validation),
        }
    )
