"""Multilingual text-to-text training, from a web crawl to an exported model."""

import importlib
import os
from typing import Any

# TensorFlow would otherwise look for a cloud metadata server, and log as it starts.
os.environ.setdefault("NO_GCE_CHECK", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

# Imported on first use, so that cleaning never loads JAX and `t2t --help` loads nothing.
_MODULES = {
    "corpus.rules": ["DropPage", "Rewrite"],
    "corpus.settings": ["Rules"],
    "data.mixing": ["Mixing"],
    "data.objectives.bart": ["Bart"],
    "data.objectives.base": ["Objective"],
    "data.objectives.entities": ["EntityMasking", "EntityReplacement", "SalientSpans"],
    "data.objectives.masking": ["Bert", "Mass", "TranslationLM", "WordSpans"],
    "data.objectives.plain": ["Deshuffle", "DropTokens", "Iid", "LanguageModel", "PrefixLM"],
    "data.objectives.spans": ["SpanCorruption"],
    "data.objectives.ul2": ["Ul2"],
    "data.taggers": ["SurfaceTagger", "Tagger"],
    "data.vocabulary_training": ["VocabularySettings"],
    "decoding.settings": ["Decoding"],
    "devices": ["Devices"],
    "errors": ["UserError"],
    "inference": ["Model"],
    "jobs.backtranslate": ["Backtranslate"],
    "jobs.clean": ["Clean"],
    "jobs.demo": ["Demo"],
    "jobs.evaluate": ["Evaluate"],
    "jobs.export": ["Export"],
    "jobs.generate": ["Generate", "Translate"],
    "jobs.index": ["Index"],
    "jobs.inspect": ["Inspect"],
    "jobs.iterative": ["IterativeBackTranslation"],
    "jobs.list_tasks": ["ListTasks"],
    "jobs.memorization": ["Memorization"],
    "jobs.probe": ["Probe"],
    "jobs.report": ["Report"],
    "jobs.score": ["Score"],
    "jobs.selection": ["Data"],
    "jobs.study": ["Study"],
    "jobs.time_control": ["TimeControl"],
    "jobs.train": ["Finetune", "Pretrain"],
    "jobs.trim": ["Trim"],
    "jobs.two_pass": ["TwoPass"],
    "jobs.vocab": ["TrainVocabulary"],
    "methods.back_translation": ["Synthetic"],
    "methods.opening": ["load"],
    "models.config": ["ModelConfig"],
    "training.optimizers": ["Optimizer"],
    "training.schedules": ["Schedule"],
    "training.settings": ["Training"],
    "training.tuning": ["Tuning"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 't2t' has no attribute {name!r}")
    return getattr(importlib.import_module(f"t2t.{_HOMES[name]}"), name)
