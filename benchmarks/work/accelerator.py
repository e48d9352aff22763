"""One row of gpu.py for one tool, on random weights: ROW TOOL [toy]. A line for each batch size."""

import json
import sys
import time

import numpy as np

row, tool, toy = sys.argv[1], sys.argv[2], sys.argv[3:] == ["toy"]
BASE = {"vocab_size": 32128, "d_model": 768, "d_ff": 2048, "heads": 12, "layers": 12}
# The shape, the input and target lengths, and batch sizes with the likely best first.
shape, lengths, batches = {
    "base": (BASE, (512, 114), (128, 256, 64)),
    "large": (
        BASE | {"d_model": 1024, "d_ff": 2816, "heads": 16, "layers": 24},
        (512, 128),
        (64, 32),
    ),
    "mt5": (BASE | {"vocab_size": 250112}, (1024, 229), (16, 32, 64)),
    "translate": (BASE | {"d_ff": 3072}, (32, 32), (256, 512, 128)),
}[row]
if toy:
    shape = {"vocab_size": 256, "d_model": 32, "d_ff": 64, "heads": 2, "layers": 1}
    lengths, batches = (16, 8), (2,)
layers, translates, BEAMS = shape.pop("layers"), row == "translate", 4


def tokens(batch):
    return (np.random.default_rng(0).integers(3, 200, (batch, n), np.int32) for n in lengths)


def with_t2t():
    """Gives a function from a batch size to its work, a wait for that, and what else to report."""
    import jax
    import jax.numpy as jnp

    from t2t import sharding
    from t2t.batch import Batch
    from t2t.decoding.search import Limits
    from t2t.decoding.settings import Decoding
    from t2t.decoding.slots import Request, Shape, Slots
    from t2t.models.config import ModelConfig
    from t2t.models.cost import row_flops
    from t2t.models.fresh import fresh_params
    from t2t.models.stack import Execution
    from t2t.models.transformer import Transformer
    from t2t.training.attention_choice import fastest, trials
    from t2t.training.optimizers import Optimizer
    from t2t.training.settings import Training
    from t2t.training.trainer import Trainer, memory_of

    kind = {"activation": "relu", "gated": False} if translates else {"tied_output": False}
    config = ModelConfig(
        **shape, **kind, d_kv=64, encoder_layers=layers, decoder_layers=layers, dtype="bfloat16"
    )
    mesh = sharding.make_mesh()
    params = sharding.place_weights(fresh_params(config, 0), mesh)

    def translating(batch):
        settings = Decoding(beams=BEAMS, min_length=lengths[1])
        slots = Slots(Transformer(config, Execution(mesh)), params, settings, (0,), None, False)
        slots.resize(Shape(batch, *lengths))
        limits = Limits(np.int32(lengths[1]), np.int32(config.vocab_size), np.zeros(2, np.uint32))
        requests = [Request(n, own, limits) for n, own in enumerate(next(tokens(batch)).tolist())]

        def work():
            slots.admit(requests, batch, lengths[0])
            assert all(found for _, found in list(slots.advance(until=0)))

        return work, lambda: None, lambda: {"peak GB": 0}

    if translates:
        return translating
    tried = trials(config, min(batches), lengths[0], 0.0)
    print(tried, file=sys.stderr)
    model = Transformer(config, Execution(mesh, scan_layers=True, attention=fastest(tried)))

    def training(batch):
        trainer = Trainer(model, Optimizer(name="adafactor"), Training(), batch, lengths)
        state, (inputs, targets) = (
            trainer.fresh_state(jax.tree.map(jnp.copy, params)),
            tokens(batch),
        )
        rows = Batch(inputs, np.ones_like(inputs), targets, np.ones_like(targets))

        def work():
            nonlocal state
            state, _ = trainer.step(state, rows, 0, 1e-3, 0.0)

        notes = {"peak GB": memory_of(trainer.compiled(0.0)) / 1e9, "attention": fastest(tried)}
        notes["GFLOP a sequence"] = row_flops(config, *lengths) / 1e9
        return work, lambda: jax.block_until_ready(state), lambda: notes

    return training


def with_transformers():
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(
        num_heads=shape.pop("heads"),
        **shape,
        num_layers=layers,
        feed_forward_proj="relu" if translates else "gated-gelu",
        dropout_rate=0.0,
        decoder_start_token_id=0,
        attn_implementation="sdpa",
    )
    device = "cpu" if toy else "cuda"
    with torch.device(device):
        model = T5ForConditionalGeneration(config)
    wait = torch.cpu.synchronize if toy else torch.cuda.synchronize
    if translates:
        model.to(torch.bfloat16).eval()
    else:
        model.lm_head.weight = torch.nn.Parameter(
            model.shared.weight.detach() * config.d_model**-0.5
        )
        # Its fastest optimizer, and layer by layer, which compiles in a fraction of the time.
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        for block in (*model.encoder.block, *model.decoder.block):
            block.compile(dynamic=False, backend="eager" if toy else "inductor")

    def of_size(batch):
        inputs, targets = (torch.tensor(own, device=device).long() for own in tokens(batch))
        if not toy:
            torch.cuda.reset_peak_memory_stats()

        def translate():
            exactly = {"min_new_tokens": lengths[1], "max_new_tokens": lengths[1]}
            model.generate(inputs, num_beams=BEAMS, **exactly)

        def train():
            with torch.autocast(device, torch.bfloat16):
                loss = model(input_ids=inputs, labels=targets, use_cache=False).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        def notes():
            return {"peak GB": 0 if toy or translates else torch.cuda.max_memory_allocated() / 1e9}

        return translate if translates else train, wait, notes

    return of_size


def timed(work, wait, notes):
    for repeats in (2, 8):  # The first are to compile and warm up.
        started = time.monotonic()
        for _ in range(repeats):
            work()
        wait()
    return {"batch": batch, "sequences/s": batch * repeats / (time.monotonic() - started)} | notes()


of_size = globals()[f"with_{tool}"]()
for batch in batches:
    try:
        print(json.dumps(timed(*of_size(batch))), flush=True)
    except RuntimeError as error:  # Both libraries' errors for a lack of memory.
        print(f"{tool}, batch {batch}: {error!s:.200}", file=sys.stderr)
