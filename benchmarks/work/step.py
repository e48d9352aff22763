"""A step of T5 1.1 small with Adafactor, on 4 full rows of 512 and 114 tokens: TOOL DROPOUT."""

import json
import resource
import sys
import time

import numpy as np

tool, dropout = sys.argv[1], float(sys.argv[2])
inputs, targets = (
    np.random.default_rng(0).integers(3, 32000, (4, n), np.int32) for n in (512, 114)
)


def with_t2t():
    import jax

    import t2t
    from t2t import config
    from t2t.batch import Batch
    from t2t.models.transformer import Transformer
    from t2t.training.trainer import Trainer

    job = config.build_job("Pretrain", [config.model_file("t5_1_1_small")], {"JOB.out": ""})
    model = Transformer(job.model, job.devices.for_training(job.model, 4, (512, 114)))
    trainer = Trainer(model, t2t.Optimizer(name="adafactor"), job.training, 4, (512, 114))
    state = trainer.fresh_state(trainer.fresh_params())
    batch = Batch(inputs, np.ones_like(inputs), targets, np.ones_like(targets))
    while True:
        state, _ = jax.block_until_ready(trainer.step(state, batch, 0, 1e-3, dropout))
        yield


def with_transformers(prepare=lambda model: model):
    import torch
    from transformers import Adafactor, T5Config, T5ForConditionalGeneration

    shape = {"d_ff": 1024, "num_heads": 6, "num_layers": 8, "feed_forward_proj": "gated-gelu"}
    config = T5Config(
        **shape, dropout_rate=dropout, tie_word_embeddings=False, decoder_start_token_id=0
    )
    model = T5ForConditionalGeneration(config).train()
    model.lm_head.weight = torch.nn.Parameter(model.shared.weight.detach() * 512**-0.5)
    optimizer = Adafactor(model.parameters(), lr=1e-3, relative_step=False)
    batch = {"input_ids": torch.tensor(inputs).long(), "labels": torch.tensor(targets).long()}
    model = prepare(model)
    while True:
        model(**batch, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield


def with_compiled():
    import torch

    return with_transformers(torch.compile)


steps, rates = globals()[f"with_{tool}"](), []
for _ in range(7):
    started = time.monotonic()
    next(steps)
    rates.append(60 / (time.monotonic() - started))
peak = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 1)
print(json.dumps({"rates": rates[2:], "peak GB": peak}))
