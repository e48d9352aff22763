"""Training with transformers, as a careful user would: SDPA, and batches grouped by length."""

import collections
import math

import numpy as np
import torch
from transformers import Adafactor

from t2t.training.muon import POLYNOMIALS


def grouped(examples, tokens):
    """Endless batches of (inputs, targets), each of about `tokens` with its padding."""
    rng = np.random.default_rng(0)
    while True:
        shuffled = [examples[n] for n in rng.permutation(len(examples))]
        batches = [[]]
        for own in sorted(shuffled, key=lambda own: (len(own[1]) // 2, len(own[0]))):
            if len(batches[-1]) * sum(map(len, own)) >= tokens:
                batches.append([])
            batches[-1].append(own)
        for n in rng.permutation(len(batches)):
            yield [_padded(side) for side in zip(*batches[n], strict=True)]


def _padded(sequences):
    tensors = [torch.tensor(np.array(own, int)) for own in sequences]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)


def loss_of(model, inputs, targets, **options):
    inputs, targets = torch.as_tensor(inputs).long(), torch.as_tensor(targets).long()
    mask = None if inputs.all() else inputs > 0
    fed = model._shift_right(targets)
    logits = model(inputs, mask, decoder_input_ids=fed, use_cache=False).logits
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=0, **options
    )


def _rms(x):
    return max(float(x.detach().norm()) / x.numel() ** 0.5, 1e-3)


def adafactor(model):
    """Each of these gives a function that takes a step at some learning rate."""
    optimizer = Adafactor(model.parameters(), lr=1, relative_step=False)

    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()

    return step


def scaled_adamw(model):
    """nanoT5's: AdamW, with each array's rate times its RMS, and the gradient clipped to 1."""
    groups = [{"params": [own]} for own in model.parameters()]
    optimizer = torch.optim.AdamW(groups, eps=1e-6, weight_decay=0, fused=True)

    def step(rate):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate * _rms(group["params"][0])
        optimizer.step()

    return step


def _orthogonalised(x):
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-10)
    for number, (a, b, c) in enumerate(POLYNOMIALS):
        gram = x @ x.mT
        squared = gram @ gram
        if number == 0:
            bound = squared.norm(dim=(1, 2), keepdim=True) ** 0.25
            x, gram, squared = x / bound, gram / bound**2, squared / bound**4
        x = torch.baddbmm(x, b * gram + c * squared, x, beta=a)
    return x * x[0].numel() ** 0.5 / x.norm(dim=(1, 2), keepdim=True)


def muon(model):
    """t2t's, for about 600 steps. torch.optim.Muon computes in bfloat16, which AVX2 lacks."""
    groups, alike = [], collections.defaultdict(list)
    for name, own in model.named_parameters():
        factor = 12 if "shared" in name else 2 if "relative" in name else 1
        if factor > 1 or own.ndim == 1:
            groups.append({"params": [own], "scale": factor * _rms(own)})
        else:
            alike[own.shape].append(own)
    adam = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-12, fused=True)
    scales = {shape: list(map(_rms, own)) for shape, own in alike.items()}
    momenta = {shape: torch.zeros(len(own), *shape) for shape, own in alike.items()}

    @torch.no_grad()
    def step(rate):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        for group in adam.param_groups:
            group["lr"] = rate * group["scale"]
        adam.step()
        for shape, matrices in alike.items():
            gradients = torch.stack([own.grad for own in matrices])
            x = gradients.add(momenta[shape].mul_(0.9).add_(gradients), alpha=0.9)
            x = _orthogonalised(x.mT).mT if shape[0] > shape[1] else _orthogonalised(x)
            for own, update, scale in zip(matrices, x, scales[shape], strict=True):
                own.sub_(update, alpha=rate * scale)

    return step


def linear(done):
    return min(done / 0.05, (1 - done) / 0.95)


def cosine(done):
    """nanoT5 warms up from half the rate, over 15% of the run."""
    return 0.5 + done / 0.3 if done < 0.15 else (1 + math.cos(math.pi * (done - 0.15) / 0.85)) / 2
