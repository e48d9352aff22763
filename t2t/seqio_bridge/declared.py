"""A `TextTask` as a real `seqio.Task`."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from t2t import metrics
from t2t.data.objectives import Objective
from t2t.data.origins import Place
from t2t.data.tasks import TextTask, declared_splits, require_split
from t2t.metrics.answers import Answers, Case
from t2t.seqio_bridge.vocabulary import SHARED_VOCABULARY

FEATURES = {name: seqio.Feature(SHARED_VOCABULARY) for name in ("inputs", "targets")}
# seqio gives a metric one target for each output and nothing else, which is too little for these.
_RICH: tuple[str, ...] = (
    *metrics.FROM_LIKELIHOOD,
    "group_match",
    "referent_accuracy",
    "off_context",
)
_RICH += tuple(f"{script}_{kind}" for script in ("squad", "mlqa") for kind in ("match", "f1"))


class _Records(seqio.FunctionDataSource):
    def __init__(self, task: TextTask) -> None:
        names = ("targets",) if task.objective else ("inputs", "targets")

        def examples(split: str) -> Iterator[dict[str, str]]:
            located = task.located(Place.from_environment())
            require_split(located, split)
            for first, *rest in located.records(split):
                yield dict(zip(names, (task.prefix + first, *rest), strict=True))

        def dataset(split: str, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
            signature = {name: tf.TensorSpec([], tf.string) for name in names}
            return tf.data.Dataset.from_generator(
                lambda: examples(split), output_signature=signature
            )

        super().__init__(dataset, declared_splits(task))
        self._count = functools.cache(lambda split: sum(1 for _ in examples(split)))

    def num_input_examples(self, split: str) -> int:
        return self._count(split) if split in self.splits else 0


def _as_preprocessor(objective: Objective) -> Callable[..., tf.data.Dataset]:
    def apply_objective(
        dataset: tf.data.Dataset,
        sequence_length: Mapping[str, int],
        output_features: Mapping[str, seqio.Feature],
    ) -> tf.data.Dataset:
        vocabulary = output_features["targets"].vocabulary.vocabulary
        length, _ = objective.window_lengths(sequence_length["inputs"], vocabulary)

        def run(tokens: np.ndarray, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng(seed.astype(np.uint64))
            return objective.of_window(tokens.tolist(), rng, vocabulary)

        @seqio.map_over_dataset(num_seeds=1)
        def make_example(tokens: tf.Tensor, seed: tf.Tensor) -> dict[str, tf.Tensor]:
            made = tf.numpy_function(run, [tokens, seed], [tf.int32, tf.int32], stateful=False)
            return {
                name: tf.ensure_shape(x, [None]) for name, x in zip(FEATURES, made, strict=True)
            }

        return make_example(dataset.map(lambda example: example["targets"]).rebatch(length))

    return apply_objective


class DeclaredTask(seqio.Task):
    """Training reads the declaration itself, which is many times faster than tf.data."""

    def __init__(self, declaration: TextTask) -> None:
        self.declaration = declaration
        objective = declaration.objective

        def score(targets: Sequence[Any], predictions: Sequence[str]) -> dict[str, float]:
            cases = [Case("", [tf.compat.as_text(target)]) for target in targets]
            answers = Answers(cases, predictions, declaration.language, declaration.labels)
            plain = {
                k: v for k, v in metrics.by_name(declaration.metrics).items() if v not in _RICH
            }
            return {name: own.value for name, own in metrics.measure(plain, answers).items()}

        super().__init__(
            declaration.name,
            source=_Records(declaration),
            preprocessors=[
                seqio.preprocessors.tokenize,
                seqio.CacheDatasetPlaceholder(),
                _as_preprocessor(objective)
                if objective
                else seqio.preprocessors.append_eos_after_trim,
            ],
            output_features=FEATURES,
            metric_fns=[] if objective else [score],
        )
