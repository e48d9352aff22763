"""A user's plain `seqio.Task`, run with the model's vocabulary."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from t2t import metrics
from t2t.batch import EOS_ID
from t2t.console import log
from t2t.data.packing import Example
from t2t.errors import UserError, require
from t2t.seqio_bridge.vocabulary import SeqioVocabulary, from_seqio
from t2t.vocabulary import Vocabulary

_EVALUATION_LENGTHS = (2048, 2048)


class PlainSeqioTask:
    def __init__(self, task: seqio.Task) -> None:
        self._task = task
        self.name: str = task.name
        self.splits: Sequence[str] = list(task.splits)
        require("targets" in task.output_features, f"Task {self.name} has no `targets` feature.")

    def own_vocabulary(self) -> Vocabulary | None:
        return from_seqio(self._task.output_features["targets"].vocabulary)

    def _dataset(
        self, split: str, vocabulary: Vocabulary, lengths: tuple[int, int], seed: int, passes: int
    ) -> tf.data.Dataset:
        ours = SeqioVocabulary(vocabulary)
        features = self._task.output_features
        task = self._task.replace(
            output_features={
                k: dataclasses.replace(f, vocabulary=ours) for k, f in features.items()
            }
        )
        dataset = task.get_dataset(
            dict(zip(("inputs", "targets"), lengths, strict=True)),
            split,
            shuffle=False,
            seed=1000 * seed,  # seqio gives its preprocessors the seeds that follow this one.
            num_epochs=passes,
            trim_output_features=False,
        )
        require(
            dataset.cardinality() != tf.data.INFINITE_CARDINALITY,
            f"Task {self.name} repeats its data without end. Remove the repeat: t2t does that.",
        )
        if not ours.was_used:
            own = self.own_vocabulary()
            require(
                own is None or own.fingerprint == vocabulary.fingerprint,
                f"Task {self.name} tokenises with a vocabulary that is not the model's. Let it "
                "use seqio.preprocessors.tokenize, or give the model its vocabulary.",
            )
        return dataset

    def _read(self, dataset: tf.data.Dataset) -> Iterator[Any]:
        try:
            yield from dataset.as_numpy_iterator()
        except tf.errors.OpError as error:
            raise UserError(f"Task {self.name} failed: {error.message:.500}") from None

    def draw(
        self, split: str, vocabulary: Vocabulary, lengths: tuple[int, int], seed: int, passes: int
    ) -> Iterator[Example]:
        def sides(example: dict[str, tf.Tensor]) -> tuple[tf.Tensor, ...]:
            # An empty side would leave attention nothing to look at.
            found = (tf.cast(example.get(name, [EOS_ID]), tf.int32) for name in Example._fields)
            return tuple(
                tf.pad(x, [[0, 1 - tf.sign(tf.size(x))]], constant_values=EOS_ID) for x in found
            )

        # Taking examples from TensorFlow one at a time is many times slower.
        dataset = self._dataset(split, vocabulary, lengths, seed, passes).map(sides)
        dataset = dataset.map(lambda *both: [(x, tf.size(x)) for x in both])
        full = 0
        for (inputs, input_sizes), (targets, target_sizes) in self._read(dataset.padded_batch(512)):
            require(
                all(x.min() >= 0 and x.max() < vocabulary.size for x in (inputs, targets)),
                f"Task {self.name} gives ids outside the vocabulary of {vocabulary.size:,}.",
            )
            full += np.sum((input_sizes == lengths[0]) | (target_sizes == lengths[1]))
            for row, (first, second) in enumerate(zip(input_sizes, target_sizes, strict=True)):
                yield Example(inputs[row, :first], targets[row, :second])
        if full and seed == 0:
            log.warning(
                f"{full:,} examples of {self.name} fill the lengths {lengths} and may be cut."
            )

    def texts(self, split: str, vocabulary: Vocabulary) -> Iterator[tuple[str, str, Any]]:
        def text(example: dict[str, Any], name: str) -> str:
            raw = example.get(f"{name}_pretokenized")
            require(
                isinstance(raw, bytes),
                f"Task {self.name} does not keep `{name}_pretokenized`, its raw text.",
            )
            return tf.compat.as_text(raw)

        found = self._read(self._dataset(split, vocabulary, _EVALUATION_LENGTHS, 0, 1))
        return ((text(example, "inputs"), text(example, "targets"), example) for example in found)

    def score(self, texts: list[tuple[str, str, Any]], outputs: list[str]) -> dict[str, float]:
        task = self._task
        if not task.predict_metric_fns:
            return metrics.compute(
                metrics.DEFAULT_METRICS, outputs, [text for _, text, _ in texts], None
            )
        targets = [task.postprocess_fn(text, example=e, is_target=True) for _, text, e in texts]
        predictions = [
            task.postprocess_fn(output, example=example, is_target=False)
            for output, (_, _, example) in zip(outputs, texts, strict=True)
        ]
        return {
            name: float(getattr(value, "value", value))  # seqio's Scalar, or a number.
            for metric in task.predict_metric_fns
            for name, value in metric(targets=targets, predictions=predictions).items()
        }
