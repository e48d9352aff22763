"""Text to token ids and back.

Ids 0, 1 and 2 are padding, end and unknown. Sentinels, which mark the blanks of span corruption,
count down from the last id. No text ever encodes to any of these but unknown.
"""

import abc
import functools
import hashlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t2t import storage
from t2t.batch import EOS_ID, PAD_ID, UNK_ID
from t2t.errors import UserError, require

DEFAULT_SENTINELS = 100
BLANK = re.compile(r"<extra_id_(\d{1,9})>")


class Vocabulary(abc.ABC):
    size: int  # Sentinels included.
    sentinels: int
    fingerprint: str
    has_unknowns: bool  # Whether some text can only be encoded as the unknown token.

    @abc.abstractmethod
    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids with no end token. Control strings such as `</s>` are text like any other."""

    @abc.abstractmethod
    def encode_mid_text(self, text: str) -> list[int]:
        """For text that follows other tokens."""

    @abc.abstractmethod
    def _decode(self, ids: list[int], *, at_start: bool) -> str: ...

    @abc.abstractmethod
    def _piece(self, token: int) -> bytes:
        """The UTF-8 that a token stands for."""

    def _text_before_blank(self, text: str) -> str:
        return text

    @functools.cached_property
    def _pieces(self) -> list[bytes]:
        ordinary = range(UNK_ID + 1, self.first_sentinel)
        return [self._piece(token) if token in ordinary else b"?" for token in range(self.size)]

    @functools.cached_property
    def piece_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each id: how many characters begin in it, and whether its first byte begins one."""
        begins = [[byte >> 6 != 2 for byte in piece] for piece in self._pieces]
        return np.array(list(map(sum, begins))), np.array([own[0] for own in begins])

    def written(self, ids: Sequence[int]) -> str:
        """The pieces end to end, so that unlike in `decode` each character has its token."""
        return b"".join(map(self._pieces.__getitem__, ids)).decode(errors="ignore")

    @property
    def embedding_rows(self) -> int:
        """The size, rounded up as T5 does so that the matrix divides evenly among devices."""
        return -(-self.size // 128) * 128

    @property
    def first_sentinel(self) -> int:
        """The lowest id of a sentinel, and so the number of other ids."""
        return self.size - self.sentinels

    def sentinel(self, number: int) -> int:
        require(
            number < self.sentinels,
            f"There is no <extra_id_{number}>: the vocabulary has {self.sentinels} sentinels.",
        )
        return self.size - 1 - number

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_around(self, before: str, blank: int, after: str) -> list[int]:
        return [*self.encode(self._text_before_blank(before)), blank, *self.encode_mid_text(after)]

    def encode_blanks(self, text: str) -> list[int]:
        """Like `encode`, but `<extra_id_N>` becomes its sentinel."""
        parts = BLANK.split(text)
        parts[:-1:2] = map(self._text_before_blank, parts[:-1:2])
        ids = self.encode(parts[0])
        for number, rest in zip(parts[1::2], parts[2::2], strict=True):
            ids += [self.sentinel(int(number)), *self.encode_mid_text(rest)]
        return ids

    def spell(self, ids: Sequence[int] | np.ndarray) -> str:
        """With a bar between tokens. The bytes of one character are shown as that character."""
        parts, start, tokens = [], 0, list(map(int, ids))
        for end, token in enumerate(tokens, 1):
            if token == EOS_ID or token >= self.first_sentinel:
                text = self.decode([token]) or "</s>"
            else:
                text = self._decode(tokens[start:end], at_start=False)
            if "\ufffd" not in text or end - start >= 4:
                parts.append(text)
                start = end
        return "|".join(parts)

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        """The text up to the first end token."""
        tokens = [i for i in itertools.takewhile(EOS_ID.__ne__, map(int, ids)) if i != PAD_ID]
        parts: list[str] = []
        for is_text, run in itertools.groupby(tokens, lambda i: i < self.first_sentinel):
            if is_text:
                parts.append(self._decode(list(run), at_start=not parts))
            else:
                parts += [f"<extra_id_{self.size - 1 - i}>" for i in run]
        return "".join(parts)


class ByteVocabulary(Vocabulary):
    """ByT5's: a UTF-8 byte plus 3. The sentinels are the 11 bytes that UTF-8 never uses."""

    size = 259
    sentinels = 11
    fingerprint = "bytes"
    has_unknowns = False

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        return [[byte + 3 for byte in text.encode()] for text in texts]

    def _piece(self, token: int) -> bytes:
        return bytes([token - 3])

    def encode_mid_text(self, text: str) -> list[int]:
        return self.encode(text)

    def _decode(self, ids: list[int], *, at_start: bool) -> str:
        return bytes(i - 3 for i in ids if i >= 3).decode(errors="replace")


class SentencePieceVocabulary(Vocabulary):
    """A SentencePiece model, with the sentinels after its pieces."""

    def __init__(self, model: bytes, sentinels: int = DEFAULT_SENTINELS) -> None:
        """If `model` ends in sentinel pieces, as mT5's does, those are the sentinels."""
        self._processor = processor = sentencepiece.SentencePieceProcessor()
        processor.load_from_serialized_proto(model)
        self.model = model
        special = (processor.pad_id(), processor.eos_id(), processor.unk_id())
        require(
            special == (PAD_ID, EOS_ID, UNK_ID),
            f"The vocabulary has padding, end and unknown at {special}, but T5 needs (0, 1, 2). "
            "Train it with `t2t vocab`, or with pad_id=0 eos_id=1 unk_id=2 bos_id=-1.",
        )
        pieces = len(processor)
        own = 0
        while processor.id_to_piece(pieces - 1 - own).lstrip("▁") == f"<extra_id_{own}>":
            own += 1
        if own:
            # As pieces they would be matched in ordinary text.
            proto = self.proto()
            del proto.pieces[-own:]
            self.model = proto.SerializeToString()
            self._processor = sentencepiece.SentencePieceProcessor(model_proto=self.model)
        self.sentinels = own or sentinels
        self.size = pieces - own + self.sentinels
        self.fingerprint = hashlib.sha256(self.model).hexdigest()
        self.has_unknowns = not processor.is_byte(processor.piece_to_id("<0x00>"))

    @classmethod
    def load(
        cls, path: str | Path, sentinels: int = DEFAULT_SENTINELS
    ) -> "SentencePieceVocabulary":
        path = storage.as_path(path)
        require(path.is_file(), f"{path}: there is no such vocabulary file.")
        try:
            return cls(path.read_bytes(), sentinels)
        except RuntimeError:
            raise UserError(f"{path} is not a SentencePiece model.") from None
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    def proto(self) -> ModelProto:
        return ModelProto.FromString(self.model)

    @functools.cached_property
    def _mid_text(self) -> sentencepiece.SentencePieceProcessor:
        """For text that follows a sentinel, where a leading space is neither added nor removed."""
        proto = self.proto()
        proto.normalizer_spec.add_dummy_prefix = False
        proto.normalizer_spec.remove_extra_whitespaces = False
        return sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(texts))

    def encode(self, text: str) -> list[int]:
        return self._processor.encode(text)

    def _piece(self, token: int) -> bytes:
        piece = self._processor.id_to_piece(token)
        if self._processor.is_byte(token):
            return bytes.fromhex(piece[3:5])
        return piece.replace("▁", " ").encode()

    def _text_before_blank(self, text: str) -> str:
        # A piece carries the space before it, so that space belongs to the blank.
        return text.removesuffix(" ")

    def encode_mid_text(self, text: str) -> list[int]:
        return self._mid_text.encode(text)

    def _decode(self, ids: list[int], *, at_start: bool) -> str:
        return (self._processor if at_start else self._mid_text).decode(ids)
