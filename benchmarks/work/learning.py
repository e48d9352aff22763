"""`tiny` from scratch and its score: TOOL DATA SCRATCH TASK BUDGET SEED [RATE].

TASK is `spans`, for the held-out loss on mono_docs, or a Multi30k language, for greedy BLEU from
English. With a RATE, which is for tuning, BLEU is on the validation set and not on test2016.
All tools get the same vocabulary and tokens. BUDGET is seconds for a peer and steps for t2t, whose
time is its whole job, compilation included, less validation.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import jax
import sacrebleu

import t2t
from t2t import files
from t2t.data.stream import first_examples, validation_batches
from t2t.jobs.setup import Setup
from t2t.jobs.validation import Validation

tool, data, scratch, task = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4]
budget, seed, *given_rate = float(sys.argv[5]), int(sys.argv[6]), *map(float, sys.argv[7:])
# From runs of 30 to 40 s at two rates each, on validation data. A longer run wants a little less.
RATES = {"adafactor": 0.04 if task == "spans" else 0.035, "scaled_adamw": 0.03, "muon": 0.02}
jax.config.update("jax_enable_compilation_cache", False)


def multi30k(split):
    return [data / f"multi30k/{split}.{language}.gz" for language in ("en", task)]


def job(**training):
    out, settings = tempfile.mkdtemp(dir=scratch), t2t.Training(seed=seed, **training)
    common = {"out": out, "training": settings, "vocabulary": t2t.VocabularySettings(max_size=8092)}
    if task == "spans":
        return t2t.Pretrain(data=t2t.Data(corpus=str(data / "mono_docs")), **common)
    pairs = "en:{}={},{}".format(task, *multi30k("train"))
    return t2t.Finetune(data=t2t.Data(pairs=[pairs]), **common)


def bleu(folder):
    split = "val" if given_rate else "test_2016_flickr"
    sources, references = zip(*files.read_aligned(multi30k(split)), strict=True)
    options = {"source": "en", "target": task, "split": False, "max_length": 48}
    outputs = t2t.load(folder).translate(sources, **options)
    return sacrebleu.corpus_bleu(outputs, [references]).score


def with_t2t(setup):
    started, validate = time.monotonic(), Validation.__call__

    def untimed(*arguments):
        nonlocal started
        before, scores = time.monotonic(), validate(*arguments)
        started += time.monotonic() - before
        return scores

    Validation.__call__ = untimed
    own = job(steps=int(budget), validate_every=10**6)
    if given_rate:
        own = own.changed(optimizer=t2t.Optimizer(learning_rate=given_rate[0]))
    result = own.run()
    took, losses = time.monotonic() - started, [t["last_loss"] for t in result["tasks"].values()]
    return took, result["steps"], statistics.mean(losses) if task == "spans" else bleu(own.out)


def with_transformers(setup):
    import torch
    import torch_training as peer
    from transformers import T5Config, T5ForConditionalGeneration

    from t2t.huggingface.exporting import export_model
    from t2t.stored_model import StoredModel

    folder = Path(tempfile.mkdtemp(dir=scratch))
    export_model(StoredModel(setup.info, jax.device_get(setup.take_params())), folder)
    torch.manual_seed(seed)
    if tool == "muon":  # The whole of t2t's recipe, so its first weights too.
        model = T5ForConditionalGeneration.from_pretrained(folder, dropout_rate=0.0)
    else:
        model = T5ForConditionalGeneration(T5Config.from_pretrained(folder, dropout_rate=0.0))
    assert model.config._attn_implementation == "sdpa"
    vocabulary, tasks = setup.info.vocabulary, setup.blend.tasks
    if task == "spans":
        batches = ((own.inputs, own.targets) for own in setup.stream(setup.blend.shares()))
    else:
        examples = first_examples(tasks[0].train, len(tasks[0].train), vocabulary)
        batches = peer.grouped(examples, setup.shape.tokens)
    step, [rate] = getattr(peer, tool)(model.train()), given_rate or [RATES[tool]]
    schedule = peer.cosine if tool == "scaled_adamw" else peer.linear

    started, steps = time.monotonic(), 0
    while (done := (time.monotonic() - started) / budget) < 1:
        steps += 1
        peer.loss_of(model, *next(batches), label_smoothing=0.1 * (task != "spans")).backward()
        step(rate * schedule(done))
        model.zero_grad()

    @torch.inference_mode()
    def held_out_loss(own):
        held = validation_batches(own.validation, setup.shape, vocabulary)
        held = [(b.inputs[b.inputs[:, 0] > 0], b.targets[b.inputs[:, 0] > 0]) for b in held]
        total = sum(float(peer.loss_of(model, *b, reduction="sum")) for b in held)
        return total / sum(int((targets > 0).sum()) for _, targets in held)

    if task == "spans":
        return budget, steps, statistics.mean(map(held_out_loss, tasks))
    model.save_pretrained(folder)
    return budget, steps, bleu(folder)


first = job()
# This fills the caches of vocabulary and tokens, which no tool's time includes.
setup = Setup.begin(first, first.data.for_training(first.objective))
found = (with_t2t if tool == "t2t" else with_transformers)(setup)
print(json.dumps(dict(zip(("seconds", "steps", "score"), found, strict=True))))
