"""Batches of 128 span-corruption examples of 512 and 114 tokens, from tokenised text: TOOL DATA."""

import itertools
import json
import sys
import time
from pathlib import Path

import t2t
from t2t.data.packing import BatchShape
from t2t.data.plan import Blend
from t2t.data.prepare import prepare
from t2t.data.tasks import TaskGroup
from t2t.huggingface.hub import find_folder
from t2t.vocabulary import SentencePieceVocabulary

ROWS, LENGTHS = 128, {"inputs": 512, "targets": 114}
tool, data = sys.argv[1], Path(sys.argv[2])
file = find_folder("google-t5/t5-small") / "spiece.model"
vocabulary = SentencePieceVocabulary.load(file)
[task] = t2t.Data(corpus=str(data / "mono_docs/en.jsonl.gz")).all_tasks()


def ours():
    blend = Blend(
        [TaskGroup([task])], prepare([task], vocabulary, 512, (512, 114)), vocabulary, t2t.Mixing()
    )
    return blend.stream(blend.shares(), BatchShape(ROWS, *LENGTHS.values()), seed=0)


def with_seqio():
    """The tokens are in memory, and nothing is packed or converted afterwards."""
    import seqio
    import tensorflow as tf
    from t5.data.preprocessors import span_corruption

    features = dict.fromkeys(LENGTHS, seqio.Feature(seqio.SentencePieceVocabulary(str(file), 100)))
    tokens = vocabulary.encode_all([text for (text,) in task.records("train")])
    documents = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(tokens, tf.int32))
    examples = span_corruption(
        documents.map(lambda own: {"targets": own}).cache().repeat(), LENGTHS, features
    )
    examples = seqio.preprocessors.append_eos_after_trim(examples, features, LENGTHS)
    return examples.padded_batch(ROWS, LENGTHS).prefetch(2).as_numpy_iterator()


batches, rates = (ours if tool == "t2t" else with_seqio)(), []
for _ in range(6):
    started = time.monotonic()
    count = sum(1 for _ in itertools.islice(batches, 50))
    rates.append(count * ROWS * 512 / (time.monotonic() - started) / 1e6)
print(json.dumps({"rates": rates[1:]}))
