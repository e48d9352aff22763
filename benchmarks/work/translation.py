"""t5-small on lines from all through newstest2014: TOOL DATA SCRATCH BEAMS LINES REPEATS.

Loading is not timed. t2t runs once before, since it keeps what it compiles on disk.
"""

import json
import sys
import time
from pathlib import Path

import sacrebleu

import t2t
from t2t import files
from t2t.huggingface.hub import find_folder
from t2t.vocabulary import SentencePieceVocabulary

tool, data, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
beams, count, repeats = map(int, sys.argv[4:])
folder = find_folder("google-t5/t5-small")
vocabulary = SentencePieceVocabulary.load(folder / "spiece.model")
pairs = list(
    files.read_aligned([data / f"wmt/en-de/newstest2014.{tag}.gz" for tag in ("en", "de")])
)
sources, references = zip(*pairs[:: len(pairs) // count][:count], strict=True)
texts = [f"translate English to German: {text}" for text in sources]


def with_t2t():
    model = t2t.load(folder)
    model.generate(texts, beams=beams)
    return lambda: model.generate(texts, beams=beams)


def with_transformers():
    import torch
    from transformers import T5ForConditionalGeneration

    model = T5ForConditionalGeneration.from_pretrained(folder).eval()

    @torch.inference_mode()
    def translate():
        inputs, outputs = [[*ids, 1] for ids in vocabulary.encode_all(texts)], {}
        for own in files.in_chunks(
            sorted(range(count), key=lambda n: len(inputs[n])), 32 // min(beams, 2)
        ):
            ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(inputs[n]) for n in own], True)
            options = {"num_beams": beams, "max_new_tokens": 2 * ids.shape[1] + 10}
            made = model.generate(input_ids=ids, attention_mask=ids > 0, **options)
            outputs |= dict(zip(own, map(vocabulary.decode, made.tolist()), strict=True))
        return [outputs[n] for n in range(count)]

    return translate


def with_ctranslate2():
    import ctranslate2
    import sentencepiece

    if not (converted := scratch / "ctranslate2").exists():
        ctranslate2.converters.TransformersConverter(str(folder)).convert(str(converted))
    pieces = sentencepiece.SentencePieceProcessor(model_proto=vocabulary.model)
    model = ctranslate2.Translator(str(converted), intra_threads=2, compute_type="float32")

    def translate():
        inputs = [[*map(pieces.id_to_piece, ids), "</s>"] for ids in vocabulary.encode_all(texts)]
        found = model.translate_batch(inputs, max_batch_size=64 // min(beams, 2), beam_size=beams)
        return [vocabulary.decode(pieces.piece_to_id(own.hypotheses[0])) for own in found]

    return translate


translate = globals()[f"with_{tool}"]()
rates = []
for _ in range(repeats):
    started = time.monotonic()
    outputs = translate()
    rates.append(count / (time.monotonic() - started))
bleu = sacrebleu.corpus_bleu(outputs, [references], tokenize="intl").score
print(json.dumps({"rates": rates, "BLEU": round(bleu, 2), "outputs": outputs}))
