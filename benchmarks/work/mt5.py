"""Fine-tuning mT5-small's shape on Multi30k with Adafactor and dropout: TOOL DATA SCRATCH.

The weights are random. The vocabulary is XLM-R's, which like mT5's has 250,000 unigram pieces from
a hundred languages. `trimmed` must come after `t2t`. A batch holds 1,536 tokens.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t2t import files
from t2t.vocabulary import SentencePieceVocabulary

tool, data, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
all_pairs = "--pairs=en:de={0}.en.gz,{0}.de.gz".format(data / "multi30k/train")
STEPS, vocabulary = 6, scratch / "mt5.model"

if not vocabulary.exists():
    found = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    proto = ModelProto.FromString(Path(found).read_bytes())
    for piece, name in zip(proto.pieces, ("<pad>", "</s>", "<unk>"), strict=False):
        piece.piece, piece.type = name, piece.UNKNOWN if name == "<unk>" else piece.CONTROL
    spec = proto.trainer_spec
    spec.pad_id, spec.eos_id, spec.unk_id, spec.bos_id = 0, 1, 2, -1
    vocabulary.write_bytes(proto.SerializeToString())


def t2t_command(*arguments):
    subprocess.run([sys.executable, "-m", "t2t", *map(str, arguments)], check=True)


def finetune(out, *start):
    settings = ["Optimizer.name='adafactor'", "Training.dropout=0.1", "Training.label_smoothing=0"]
    few = scratch / "few.tsv"
    few.write_text("A dog runs.\tEin Hund rennt.\n")
    flags = [all_pairs, f"--valid=en:de={few}", f"--steps={STEPS}", "--log-every=1"]
    flags += ["--validate-every=100", *(f"--set={own}" for own in settings)]
    t2t_command("finetune", *start, *flags, "--out", scratch / out)
    lines = map(json.loads, files.read_lines(scratch / out / "metrics.jsonl"))
    return [line["tokens_per_second"] for line in lines if "loss" in line]


def with_t2t():
    return finetune("mt5", "--model=mt5_small", "--vocab", vocabulary)


def with_trimmed():
    t2t_command("trim", scratch / "mt5", all_pairs, "--out", scratch / "trimmed")
    return finetune("tuned", "--init", scratch / "trimmed")


def with_transformers():
    import torch
    import torch_training as peer
    from transformers import MT5Config, MT5ForConditionalGeneration

    encode = SentencePieceVocabulary.load(vocabulary).encode_all
    pairs = files.read_aligned([data / f"multi30k/train.{tag}.gz" for tag in ("en", "de")])
    texts = ([f"translate English to German: {source}", target] for source, target in pairs)
    batches = peer.grouped([[[*ids, 1] for ids in encode(own)] for own in texts], 1536)
    model = MT5ForConditionalGeneration(MT5Config()).train()
    model.lm_head.weight = torch.nn.Parameter(model.shared.weight.detach() * 512**-0.5)
    step = peer.adafactor(model)
    for _ in range(STEPS):
        batch, started = next(batches), time.monotonic()
        peer.loss_of(model, *batch).backward()
        step(1e-3)
        model.zero_grad()
        yield sum(int((side > 0).sum()) for side in batch) / (time.monotonic() - started)


rates = list(globals()[f"with_{tool}"]())
who = resource.RUSAGE_SELF if tool == "transformers" else resource.RUSAGE_CHILDREN
print(
    json.dumps({"rates": rates[1:], "peak GB": round(resource.getrusage(who).ru_maxrss / 1e6, 1)})
)
