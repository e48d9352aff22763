"""Documents with their sentences' frozen features, split for training and testing."""

import collections
import dataclasses
import io
import itertools
import time
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from t2t import files, storage
from t2t.console import log, progress, quiet
from t2t.data.holdout import split_by_hash
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.errors import require
from t2t.inference import Model
from t2t.methods.time_control.documents import Document, Part, as_document
from t2t.methods.time_control.latents import features

_LEAST_SENTENCES, _LEAST_DOCUMENTS, _MOST_NAMES = 3, 10, 64
_AT_ONCE = 32  # Documents.


def choose_documents(
    every: Iterable[Sequence[Part]],
    language: str,
    sections: Collection[str],
    max_sentences: int,
    max_documents: int,
) -> list[Document]:
    """In random order. Rare section names become "other"."""
    parts = ([own for own in found if not sections or own[0] in sections] for found in every)
    whole = [as_document(own, language) for own in itertools.islice(parts, max_documents)]
    if next(parts, None) is not None:
        log.warning(f"Only the first {max_documents:,} documents are used: max_documents.")
    found = [own[:max_sentences] for own in whole if len(own) >= _LEAST_SENTENCES]
    require(
        len(found) >= _LEAST_DOCUMENTS,
        f"Time Control needs {_LEAST_DOCUMENTS} documents of {_LEAST_SENTENCES} sentences or "
        f"more, and the corpus has {len(found)}. In a text file, each line is a document.",
    )
    if short := len(whole) - len(found):
        log.warning(f"Left out {short:,} documents of fewer than {_LEAST_SENTENCES} sentences.")
    if long := sum(len(own) > max_sentences for own in whole):
        log.warning(f"Cut {long:,} documents to {max_sentences} sentences: max_sentences.")
    names = collections.Counter(own.opens for document in found for own in document)
    common = {None, *(name for name, _ in names.most_common(_MOST_NAMES))}
    return [
        [own if own.opens in common else own._replace(opens="other") for own in found[place]]
        for place in np.random.default_rng(0).permutation(len(found))
    ]


def _encoded(encoder: Model, documents: Sequence[Document], deadline: float) -> np.ndarray:
    found, chunks = [], list(files.in_chunks(documents, _AT_ONCE))
    for chunk in progress(chunks, desc="Encoding sentences", total=len(chunks)):
        with quiet():
            found.append(features(encoder, [own.text for document in chunk for own in document]))
        if time.monotonic() > deadline:
            break
    return np.concatenate(found)


@dataclasses.dataclass(frozen=True)
class Corpus:
    language: str
    documents: dict[str, list[Document]]  # These two are by split.
    features: dict[str, list[np.ndarray]]

    @classmethod
    def of(
        cls,
        documents: Sequence[Document],
        language: str,
        encoder: Model,
        deadline: float,
        path: Path,  # Where the features are kept.
    ) -> "Corpus":
        """Of as many documents as are encoded by `deadline`."""
        if not path.exists():
            with storage.writing_whole(path, durable=True) as stream:
                np.save(stream, _encoded(encoder, documents, deadline))
        every, ends = np.load(io.BytesIO(path.read_bytes())), np.cumsum(list(map(len, documents)))
        each = np.split(every, ends[ends < len(every)])
        if len(each) < len(documents):
            log.warning(
                f"--minutes had time to encode {len(each):,} of {len(documents):,} documents."
            )
        shares = {VALIDATION: 0.1, TEST: 0.2}
        places = split_by_hash(range(len(each)), lambda n: repr(documents[n]), shares, 500, TRAIN)
        require(all(places.values()), "The documents are too few, or nearly all the same.")
        return cls(
            language,
            {split: [documents[n] for n in own] for split, own in places.items()},
            {split: [each[n] for n in own] for split, own in places.items()},
        )

    @property
    def names(self) -> list[str]:
        """Those that most often start a document come first."""
        documents = list(itertools.chain(*self.documents.values()))
        starts = collections.Counter(own[0].opens for own in documents)
        names = {own.opens for document in documents for own in document if own.opens}
        return sorted(names, key=lambda name: (-starts[name], name))

    @property
    def usual_length(self) -> int:
        return round(float(np.mean(list(map(len, self.documents[TRAIN])))))
