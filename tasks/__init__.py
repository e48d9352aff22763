"""The built-in tasks, and the helpers that add your own to seqio's registries."""

from t2t.seqio_bridge.declared import FEATURES
from t2t.seqio_bridge.vocabulary import use_vocabulary
from t2t.tasks import cldr
from t2t.tasks.helpers import add_corpus, add_mixture, add_task, add_translation

__all__ = [
    "FEATURES",
    "add_corpus",
    "add_mixture",
    "add_task",
    "add_translation",
    "cldr",
    "use_vocabulary",
]
