"""Self-supervised objectives: pure functions from a batch of token windows to examples."""

from t2t.data.objectives.bart import Bart
from t2t.data.objectives.base import Features, Objective, usual_input_length
from t2t.data.objectives.entities import EntityMasking, EntityReplacement, SalientSpans
from t2t.data.objectives.masking import Bert, Mass, TranslationLM, WordSpans
from t2t.data.objectives.plain import Deshuffle, DropTokens, Iid, LanguageModel, PrefixLM
from t2t.data.objectives.spans import SpanCorruption
from t2t.data.objectives.ul2 import Ul2

__all__ = ["OBJECTIVES", "Features", "Objective", "SpanCorruption", "usual_input_length"]

OBJECTIVES: dict[str, type[Objective]] = {
    "span_corruption": SpanCorruption,
    "prefix_lm": PrefixLM,
    "lm": LanguageModel,
    "bert": Bert,
    "mass": Mass,
    "deshuffle": Deshuffle,
    "iid": Iid,
    "drop": DropTokens,
    "bart": Bart,
    "ul2": Ul2,
    "spanbert": WordSpans,
    "ernie": EntityMasking,
    "salient_spans": SalientSpans,
    "tlm": TranslationLM,
    "wklm": EntityReplacement,
}
