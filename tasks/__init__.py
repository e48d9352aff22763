"""The built-in tasks, and the helpers that add your own to seqio's registries."""

from t2t.metrics import add_metric
from t2t.seqio_bridge.declared import FEATURES
from t2t.seqio_bridge.tfds import corpus_as_tfds
from t2t.seqio_bridge.vocabulary import use_vocabulary
from t2t.tasks import (  # noqa: F401  They register.
    c4,
    cldr,
    closed_book,
    entities,
    sentence_pairs,
    winograd,
)
from t2t.tasks.helpers import add_corpus, add_mixture, add_task, add_translation
from t2t.tasks.translation import add_test_set

__all__ = [
    "FEATURES",
    "add_corpus",
    "add_metric",
    "add_mixture",
    "add_task",
    "add_test_set",
    "add_translation",
    "corpus_as_tfds",
    "use_vocabulary",
]
