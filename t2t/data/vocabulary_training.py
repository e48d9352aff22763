"""Trains a lossless SentencePiece vocabulary on a bounded sample of the tasks' text."""

import collections
import dataclasses
import io
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import sentencepiece
import xxhash
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from t2t import files, storage
from t2t.batch import EOS_ID, PAD_ID, UNK_ID
from t2t.console import log, progress
from t2t.data.mixing import Mixing
from t2t.data.tasks import TRAIN, Task, TextTask
from t2t.errors import require
from t2t.languages import prefix_phrases
from t2t.vocabulary import DEFAULT_SENTINELS, ByteVocabulary, SentencePieceVocabulary

# Below this much text for each piece, the rarer pieces are seen too seldom to be learnt.
BYTES_PER_PIECE = 1000
_RESERVED = 3 + 256  # Special ids and bytes.
_LEAST_SIZE = 300
_LINE_CHARACTERS = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabularySettings:
    file: str | None = None  # A SentencePiece model to use instead of training one.
    bytes: bool = False  # ByT5's bytes instead of pieces.
    size: int | None = None  # Pieces, sentinels aside. None suits the amount of text.
    max_size: int = 8092  # The most that None may choose.
    sentinels: int = DEFAULT_SENTINELS
    temperature: float = 1 / 0.3  # Languages are sampled by their bytes ** (1 / temperature).
    sample_bytes: int | None = None  # None is 1,000 for each piece.
    extend: bool = False  # Add pieces to an existing vocabulary, for characters that it lacks.
    allow_unknown: bool = False  # Train even if the vocabulary cannot write many of the targets.

    def __post_init__(self) -> None:
        size = self.max_size if self.size is None else self.size
        require(
            size >= _LEAST_SIZE,
            f"A vocabulary needs at least {_LEAST_SIZE} pieces, since {_RESERVED} are for bytes "
            f"and special ids; got {size}.",
        )
        require(self.sentinels >= 0, f"sentinels must not be negative, got {self.sentinels}.")
        require(not (self.file and self.bytes), "A model that reads bytes takes no vocabulary.")


def texts_of(tasks: Sequence[Task]) -> Iterator[tuple[str, str]]:
    """Each text with its language, or its task's name where that is not known."""
    for task in tasks:
        if TRAIN not in task.splits:
            continue
        if not isinstance(task, TextTask):
            for source, target, _ in task.texts(TRAIN, ByteVocabulary()):
                yield from ((task.name, source), (task.name, target))
            continue
        groups = task.direction or (task.language or task.name,) * 2
        for record in task.records(TRAIN):
            yield from zip(groups, record, strict=False)


def _short_lines(text: str) -> Iterator[str]:
    """SentencePiece skips long lines, so they are cut, at a space where there is one."""
    for line in text.split("\n"):
        start = 0
        while len(line) - start > _LINE_CHARACTERS:
            end = start + _LINE_CHARACTERS
            space = line.rfind(" ", start + 1, end)
            yield line[start : end if space < 0 else space]
            start = end if space < 0 else space + 1
        if start < len(line):
            yield line[start:]


def count_bytes(tasks: Sequence[Task]) -> dict[str, int]:
    sizes: collections.Counter[str] = collections.Counter()
    for group, text in progress(texts_of(tasks), desc="Measuring", unit=" texts"):
        sizes[group] += len(text.encode())
    return +sizes


def draw_sample(
    tasks: Sequence[Task], sizes: dict[str, int], budget: int, temperature: float
) -> list[str]:
    """About `budget` bytes of lines. A small language's lines appear up to four times."""
    shares = Mixing(temperature=temperature, max_epochs=4).shares(list(sizes.values()), budget)
    copies = {g: share * budget / sizes[g] for g, share in zip(sizes, shares, strict=True)}
    rng = random.Random(0)
    # Carrying the fraction on, rather than tossing a coin for each line, misses no language.
    owed = dict.fromkeys(sizes, 0.999)
    sample = []
    for group, text in progress(texts_of(tasks), desc="Sampling", unit=" texts"):
        for line in _short_lines(text):
            count, owed[group] = divmod(owed[group] + copies[group], 1)
            sample += [line] * int(count)
    rng.shuffle(sample)  # Long repeated stretches make the suffix array slow.
    return sample


def _coverage(sample: Sequence[str], room: int) -> float:
    """Lets characters take at most half the pieces; the rarest are then spelt in bytes."""
    counts = np.zeros(0x110000, np.int64)
    for start in range(0, len(sample), 20_000):
        text = " ".join(sample[start : start + 20_000])
        counts += np.bincount(np.frombuffer(text.encode("utf-32-le"), "<u4"), minlength=len(counts))
    return min(0.99999, np.sort(counts)[::-1][: room // 2].sum() / counts.sum())


def _prefix_pieces(tasks: Sequence[Task]) -> list[str]:
    """A prefix starts every input, so it should cost one or two tokens and not ten."""
    phrases = []
    for task in tasks:
        if not isinstance(task, TextTask):
            continue
        if task.direction:
            phrases += [prefix_phrases(task.direction[0])[0], prefix_phrases(task.direction[1])[1]]
        elif task.objective and task.language:
            phrases += prefix_phrases(task.language)  # For fine-tuning later.
        elif 1 < len(task.prefix) <= 64:
            phrases.append(task.prefix.strip())
    return ["▁" + phrase.replace(" ", "▁") for phrase in dict.fromkeys(phrases)]


def train_pieces(sample: list[str], size: int) -> ModelProto:
    coverage = _coverage(sample, size - _RESERVED)
    require(
        coverage >= 0.98,
        f"{size:,} pieces are too few for the characters of this text. Ask for a larger size.",
    )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_writer=model,
        model_type="unigram",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=coverage,
        pad_id=PAD_ID,
        eos_id=EOS_ID,
        unk_id=UNK_ID,
        bos_id=-1,
        # These three make decoding give back the very text that was encoded.
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        byte_fallback=True,
        allow_whitespace_only_pieces=True,
        split_digits=True,
        max_sentence_length=4 * _LINE_CHARACTERS,
        train_extremely_large_corpus=sum(map(len, sample)) > 2**30,
        num_threads=16,  # Fixed, because the order of sums, and so the result, depends on it.
        minloglevel=2,
    )
    return ModelProto.FromString(model.getvalue())


def train_vocabulary(
    tasks: Sequence[Task], settings: VocabularySettings
) -> SentencePieceVocabulary:
    """It is cached, so that a job that was inspected or killed need not train it again."""
    text_tasks = [task for task in tasks if isinstance(task, TextTask)]
    if len(text_tasks) < len(tasks):
        return _train(tasks, settings)
    sources = [
        (
            t.name,
            t.prefix,
            t.direction,
            t.language,
            [s.fingerprint() for s in t.splits.get(TRAIN, ())],
        )
        for t in text_tasks
    ]
    recipe = (
        Path(__file__).read_bytes() + repr((sources, settings, sentencepiece.__version__)).encode()
    )
    path = files.cache_folder() / "vocabularies" / xxhash.xxh3_128_hexdigest(recipe)
    if not path.exists():
        storage.write_whole(path, _train(tasks, settings).model, durable=True)
    return SentencePieceVocabulary.load(path, settings.sentinels)


def _train(tasks: Sequence[Task], settings: VocabularySettings) -> SentencePieceVocabulary:
    sizes = count_bytes(tasks)
    total = sum(sizes.values())
    require(total, "There is no text to train a vocabulary on.")
    size = settings.size
    if size is None:
        # With the sentinels, this fills the embedding's rows exactly.
        wanted = min(max(total // BYTES_PER_PIECE, 2048), settings.max_size)
        size = min(-(-wanted // 128) * 128 - settings.sentinels % 128, settings.max_size)
    budget = min(total, settings.sample_bytes or max(size, 4000) * BYTES_PER_PIECE)
    sample = draw_sample(tasks, sizes, budget, settings.temperature)
    require(sample, "There is no text to train a vocabulary on.")
    log.info(f"Training a vocabulary of {size:,} pieces on {budget / 1e6:.1f} MB of text.")

    extra = _prefix_pieces(tasks)[: (size - _RESERVED) // 8]
    proto = train_pieces(sample, size - len(extra))
    known = {piece.piece for piece in proto.pieces}
    for piece in extra:
        if piece not in known:
            proto.pieces.add(piece=piece, score=-2)
    for piece in proto.pieces:
        # Sums of these are exact in float32 as in float64, so ties between two ways to split a
        # text fall the same way in every tokenizer library.
        piece.score = round(piece.score * 64) / 64
    if settings.size and len(proto.pieces) < size:
        log.warning(f"The text gave only {len(proto.pieces):,} of the {size:,} pieces asked for.")
    return SentencePieceVocabulary(proto.SerializeToString(), settings.sentinels)
