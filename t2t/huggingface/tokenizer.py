"""The files from which transformers builds a tokenizer that gives our ids."""

import base64
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from t2t.batch import EOS_ID, PAD_ID, UNK_ID
from t2t.errors import require
from t2t.vocabulary import SentencePieceVocabulary, Vocabulary

_Piece = ModelProto.SentencePiece
_NEVER = -1e6  # A score that no split of a text would choose.


def _replace(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _normalizers(proto: ModelProto) -> list[dict[str, Any]]:
    spec, steps = proto.normalizer_spec, []
    if spec.precompiled_charsmap:
        charsmap = base64.b64encode(spec.precompiled_charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": charsmap})
    if spec.remove_extra_whitespaces:
        steps += [_replace(r"\A +| +\z", ""), _replace(" {2,}", " ")]
    if spec.add_dummy_prefix:
        steps.append({"type": "Prepend", "prepend": "▁"})
    # The space before a blank belongs to it.
    return [*steps, _replace(" ", "▁"), _replace(r"▁(?=<extra_id_\d+>)", "")]


def _tokenizer_json(vocabulary: SentencePieceVocabulary) -> dict[str, Any]:
    proto = vocabulary.proto()
    require(
        proto.trainer_spec.model_type == TrainerSpec.UNIGRAM,
        "Only a unigram vocabulary can be exported, as T5's and those of `t2t vocab` are.",
    )
    pieces = [
        [piece.piece, piece.score if piece.type in (_Piece.NORMAL, _Piece.USER_DEFINED) else _NEVER]
        for piece in proto.pieces
    ]
    pieces += [[f"<extra_id_{n}>", _NEVER] for n in reversed(range(vocabulary.sentinels))]
    first_sentinel = len(proto.pieces)
    added = [
        {
            "id": index,
            "content": pieces[index][0],
            "special": True,
            # Found after normalising, so that the text after a blank gains no leading space.
            "normalized": index >= first_sentinel,
            **dict.fromkeys(("single_word", "lstrip", "rstrip"), False),
        }
        for index in (PAD_ID, EOS_ID, UNK_ID, *range(first_sentinel, len(pieces)))
    ]
    end = pieces[EOS_ID][0]
    first, second = (
        [{"Sequence": {"id": n, "type_id": 0}}, {"SpecialToken": {"id": end, "type_id": 0}}]
        for n in "AB"
    )
    decoders = [_replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if proto.normalizer_spec.add_dummy_prefix:
        decoders.append(_replace(r"\A ", ""))
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(proto)},
        # Else a typed "<0x41>" could be taken for the piece of that byte.
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": "<(?=0x[0-9A-F]{2}>)"},
            "behavior": "MergedWithPrevious",
            "invert": False,
        },
        "model": {
            "type": "Unigram",
            "unk_id": UNK_ID,
            "byte_fallback": not vocabulary.has_unknowns,
            "vocab": pieces,
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": first,
            "pair": first + second,
            "special_tokens": {end: {"id": end, "ids": [EOS_ID], "tokens": [end]}},
        },
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def tokenizer_files(vocabulary: Vocabulary) -> dict[str, Any]:
    """JSON contents, by file name."""
    if not isinstance(vocabulary, SentencePieceVocabulary):
        return {"tokenizer_config.json": {"tokenizer_class": "ByT5Tokenizer", "extra_ids": 125}}
    tokenizer = _tokenizer_json(vocabulary)
    pad, end, unknown = (token["content"] for token in tokenizer["added_tokens"][:3])
    settings = {
        # T5Tokenizer would rebuild the pipeline its own way, and lose white space and bytes.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": pad,
        "eos_token": end,
        "unk_token": unknown,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
    }
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": settings}
