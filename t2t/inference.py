"""A loaded model: text in, text or scores out."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jax.sharding import Mesh

from t2t import storage
from t2t.batch import EOS_ID, UNK_ID
from t2t.console import log
from t2t.decoding.runner import Runner
from t2t.decoding.settings import Decoding
from t2t.decoding.slots import Hypothesis
from t2t.errors import UserError, require
from t2t.languages import language_tag, translation_prefix
from t2t.models.architectures import network
from t2t.models.stack import Execution
from t2t.models.weights import unfolded
from t2t.sentences import Sentence, join_sentences, split_sentences
from t2t.sharding import make_mesh
from t2t.stored_model import StoredModel

# Texts that are sorted by length together. More would delay the first output and gain little.
CHUNK = 4096


class Pause(str):
    """In a stream, this is no text. It asks for the answers so far."""


class Output(NamedTuple):
    text: str
    score: float  # The summed log-probability; for beams, divided by the length penalty.


class _Losses(collections.Counter[str]):
    """Counts the text that did not make it through."""

    def report(self) -> None:
        for what, count in self.items():
            if count:
                log.warning(what.format(f"{count:,}"))


def _as_texts(texts: Iterable[str]) -> Iterator[str]:
    require(not isinstance(texts, str), "Expected a list of texts, not one: pass [text].")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"Item {index} should be text, but is {text!r:.40}.")
        yield text


def numbered_chunks(texts: Iterable[str]) -> Iterator[list[tuple[int, str]]]:
    chunk, numbers = [], itertools.count()
    for text in itertools.chain(_as_texts(texts), [Pause()]):
        if not isinstance(text, Pause):
            chunk.append((next(numbers), text))
        if chunk and (isinstance(text, Pause) or len(chunk) == CHUNK):
            yield chunk
            chunk = []


class Model:
    """`t2t.load` gives one. Keyword options are the fields of `t2t.Decoding`, such as `beams=4`."""

    def __init__(self, stored: StoredModel, mesh: Mesh | None = None) -> None:
        self.info = stored.info
        self.step = stored.step
        self.vocabulary = stored.info.vocabulary
        config, params = unfolded(stored.info.config, stored.params)
        model = network(config, Execution(mesh or make_mesh()))
        self.runner = Runner(model, params, self.vocabulary)
        self._stores: dict[str, Any] = {}

    def generate(self, texts: Iterable[str], **options: Any) -> list[str]:
        """An output for each text. `<extra_id_N>` in a text is a blank for the model to fill."""
        return [outputs[0].text for outputs in self.stream(texts, **options)]

    def translate(
        self, texts: Iterable[str], *, source: str, target: str, **options: Any
    ) -> list[str]:
        """A translation of each text. `stream_translations` has two more options."""
        found = self.stream_translations(texts, source=source, target=target, **options)
        return [outputs[0].text for outputs in found]

    def score(
        self,
        inputs: Iterable[str],
        targets: Iterable[str],
        *,
        blanks: bool = True,
        knn: str | None = None,
    ) -> list[float]:
        """The summed log-probability of each target with its end token. Nothing is cut."""
        inputs, targets = list(_as_texts(inputs)), list(_as_texts(targets))
        require(
            len(inputs) == len(targets),
            f"There are {len(inputs)} inputs but {len(targets)} targets.",
        )
        losses = _Losses()
        sides = [self._encode(texts, blanks, losses) for texts in (inputs, targets)]
        longest = max(map(len, sides[0] + sides[1]), default=0)
        require(longest <= 8192, f"A text has {longest:,} tokens; scoring takes up to 8,192.")
        losses.report()
        return self.score_tokens(sides[0], sides[1], knn)

    def score_tokens(self, inputs: Sequence, targets: Sequence, knn: str | None) -> list[float]:
        if store := self._store(knn):
            return store.score(self.runner, inputs, targets)
        return self.runner.score(inputs, targets)

    def choose(self, inputs: Iterable[str], candidates: Iterable[Sequence[str]]) -> list[str]:
        """For each input, the likeliest of its own candidates."""
        inputs, lists = list(_as_texts(inputs)), [list(_as_texts(own)) for own in candidates]
        require(len(inputs) == len(lists) and all(lists), "Each input needs a list of candidates.")
        repeated = [text for text, own in zip(inputs, lists, strict=True) for _ in own]
        scores = iter(self.score(repeated, [candidate for own in lists for candidate in own]))
        return [max(own, key=lambda _: next(scores)) for own in lists]

    def stream(
        self, texts: Iterable[str], *, blanks: bool = True, **options: Any
    ) -> Iterator[list[Output]]:
        """The `n_best` outputs and their scores for each text, in order, in bounded memory."""
        settings, losses = Decoding(**options), _Losses()
        for chunk in numbered_chunks(texts):
            wanted = {(number, 0): text for number, text in chunk if text.strip()}
            found = self._decode(wanted, settings, blanks, losses)
            yield from (found.get((number, 0), [Output("", 0.0)]) for number, _ in chunk)
        losses.report()

    def stream_translations(
        self,
        texts: Iterable[str],
        *,
        source: str,
        target: str,
        zero_shot: bool = False,  # Allow a direction that the model was not trained on.
        split: bool = True,  # Translate each sentence of a text alone, so that none is dropped.
        **options: Any,
    ) -> Iterator[list[Output]]:
        """Like `stream`. The k-th output joins the k-th best translation of every sentence."""
        settings, losses = Decoding(**options), _Losses()
        source, target = language_tag(source), language_tag(target)
        prefix = self.translation_prefix(source, target, zero_shot=zero_shot)
        for chunk in numbered_chunks(texts):
            parts = {
                number: split_sentences(text, source) if split else [Sentence(text, "")]
                for number, text in chunk
                if text.strip()
            }
            wanted = {
                (number, place): prefix + sentence.text
                for number, sentences in parts.items()
                for place, sentence in enumerate(sentences)
            }
            found = self._decode(wanted, settings, False, losses)
            for number, _ in chunk:
                sentences = parts.get(number, [])
                ranks = zip(
                    *(found[number, place] for place in range(len(sentences))), strict=False
                )
                yield [
                    Output(
                        join_sentences(sentences, (output.text for output in rank), target),
                        sum(output.score for output in rank),
                    )
                    for rank in ranks
                ] or [Output("", 0.0)]
        losses.report()

    def translation_prefix(self, source: str, target: str, *, zero_shot: bool = False) -> str:
        known = self.info.directions
        if known is not None and f"{source}:{target}" in known:
            return known[f"{source}:{target}"]
        if known is None or zero_shot:
            return translation_prefix(source, target)
        raise UserError(
            f"This model was not trained to translate {source}:{target}. It knows "
            f"{', '.join(known) or 'no direction'}. To try anyway: --zero-shot (zero_shot=True)."
        )

    def _store(self, name: str | None) -> Any:
        if name and (name := storage.absolute(name)) not in self._stores:
            from t2t.methods.knn import open_store  # Only then is FAISS imported.

            self._stores[name] = open_store(Path(name), self.runner)
        return name and self._stores[name]

    def _encode(self, texts: Sequence[str], blanks: bool, losses: _Losses) -> list[list[int]]:
        vocabulary = self.vocabulary
        encoded = (
            list(map(vocabulary.encode_blanks, texts)) if blanks else vocabulary.encode_all(texts)
        )
        unknown = "{} texts hold characters that the vocabulary lacks and the model cannot see."
        losses[unknown] += sum(UNK_ID in tokens for tokens in encoded)
        return [[*tokens, EOS_ID] for tokens in encoded]

    def _search(
        self, inputs: list[list[int]], settings: Decoding, identities: list[tuple[int, int]]
    ) -> list[list[Hypothesis]]:
        drawing = dataclasses.replace(settings, mbr=None, knn=None, sample=settings.is_random)
        drawing = dataclasses.replace(drawing, n_best=settings.mbr or settings.n_best)
        found = self.runner.decode(inputs, drawing, identities, (), self._store(settings.knn))
        if not settings.mbr:
            return found
        from t2t.methods.mbr import by_consensus

        ranks = (by_consensus([self.vocabulary.decode(h.tokens) for h in own]) for own in found)
        return [
            [own[n] for n in at[: settings.n_best]] for own, at in zip(found, ranks, strict=True)
        ]

    def _decode(
        self, texts: dict[tuple[int, int], str], settings: Decoding, blanks: bool, losses: _Losses
    ) -> dict[tuple[int, int], list[Output]]:
        """The keys are a text's number and a sentence's place in it."""
        inputs = self._encode(list(texts.values()), blanks, losses)
        limit = settings.max_input_length
        cut = f"{{}} inputs were cut to {limit:,} tokens. Raise --max-input-length to keep more."
        losses[cut] += sum(len(tokens) > limit for tokens in inputs)
        inputs = [[*tokens[:-1][: limit - 1], EOS_ID] for tokens in inputs]
        found = self._search(inputs, settings, list(texts))
        unfinished = "{} outputs reached the length limit unfinished. --max-length sets it."
        losses[unfinished] += sum(own[0].tokens[-1:] != [EOS_ID] for own in found)
        return {
            key: [Output(self.vocabulary.decode(tokens), score) for tokens, score in own]
            for key, own in zip(texts, found, strict=True)
        }
