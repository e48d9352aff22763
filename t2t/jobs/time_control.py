"""Trains Time Control and its baselines on a corpus of documents, and scores them."""

import dataclasses
import functools
import itertools
import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from t2t import storage
from t2t.console import log, quiet, table
from t2t.corpus.language_id import main_language
from t2t.data.sources import Generated, stamp
from t2t.data.tasks import TEST, TRAIN, VALIDATION, TaskGroup, TextTask, TokenTask
from t2t.errors import require, require_one_of
from t2t.inference import Model
from t2t.jobs import starting
from t2t.jobs.experiment import Experiment, kept, steps_within
from t2t.jobs.selection import Data
from t2t.jobs.train import Pretrain
from t2t.languages import find_language, language_tag
from t2t.loading import absolute_name, load
from t2t.methods import opening
from t2t.methods.time_control import scores
from t2t.methods.time_control.corpus import Corpus, choose_documents
from t2t.methods.time_control.documents import Part, read_parts, structured_files
from t2t.methods.time_control.latents import LOSSES, train_network
from t2t.methods.time_control.planner import NO_LATENT, Planner
from t2t.methods.time_control.script import MOST_TOKENS, Script
from t2t.report import comparison, paths
from t2t.run_folder import RunFolder
from t2t.training.settings import Training

MAIN = "time_control"
_SHARE_TO_ENCODE, _SHARE_TO_SCORE = 0.3, 0.25  # Of --minutes.


@dataclasses.dataclass(frozen=True, kw_only=True)
class TimeControl(Experiment):
    """Model and training settings are the decoders'. `Training.minutes` is the whole job's."""

    encoder: str = "google-t5/t5-small"  # Any MODEL that has an encoder. It stays frozen.
    baselines: Sequence[str] = (NO_LATENT, "infonce", "brownian_motion", "vae")
    seeds: Sequence[int] = ()  # Empty is `Training.seed` alone.
    latent_size: int = 16
    latent_steps: int = 1000
    context: int = 30  # The decoder sees so many tokens before a sentence.
    language: str | None = None  # Of a corpus in several. None is English, or the only one.
    sections: Sequence[str] = ()  # Keep only those with these names.
    max_sentences: int = 64  # Of a document. The rest are cut.
    max_documents: int = 10_000
    samples: int = 16  # Documents to write, freely and at a forced length.

    def absolute(self) -> Any:
        return super().absolute().changed(encoder=absolute_name(self.encoder))

    def run(self) -> dict[str, Any]:
        started, seconds = time.monotonic(), 60 * (self.training.minutes or math.inf)
        for name in self.baselines:
            require_one_of("baseline", name, [NO_LATENT, *(own for own in LOSSES if own != MAIN)])
        for name, value in vars(self).items():
            require(type(value) is not int or value > 0, f"TimeControl.{name} must be above 0.")
        require(self.max_sentences >= 3, "TimeControl.max_sentences must be at least 3.")
        seeds, (parts, language, data) = self.distinct_seeds(self.seeds), self._read()
        limits = self.sections, self.max_sentences, self.max_documents
        documents = choose_documents(parts, language, *limits)
        encoder = load(self.encoder, mesh=self.devices.mesh)
        with self.opened((data, encoder.runner.digest), [".seeds", ".baselines"]):
            path, deadline = self.folder / "features.npy", started + _SHARE_TO_ENCODE * seconds
            corpus = Corpus.of(documents, language, encoder, deadline, path)
            runs = list(itertools.product(seeds, dict.fromkeys([MAIN, *self.baselines])))
            work = _Work(self.absolute(), corpus, encoder)
            planners = {run: work.planner(*run) for run in runs}
            deadline = started + (1 - _SHARE_TO_SCORE) * seconds
            steps = kept(self.folder / "steps.json", None, lambda: work.steps(deadline, len(runs)))
            found: dict[str, list[dict[str, float]]] = {name: [] for _, name in runs}
            for seed, name in runs:
                log.info(f"Variant {name}, seed {seed}")
                one = functools.partial(work.one, planners[seed, name], seed, steps)
                found[name].append(kept(work.place(seed, name) / "scores.json", steps, one))
            for name in found:
                work.describe(self.folder / name, name, f"seed-{seeds[0]}")
            work.describe(self.folder, MAIN, f"{MAIN}/seed-{seeds[0]}")
            results = _results(comparison.summary(found), corpus) | {"steps": steps, "seeds": seeds}
            return self.publish(results, _plot(planners[seeds[0], MAIN], corpus))

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        variants, real = result["variants"], result["real_documents"]
        rows = (
            [
                name,
                *(comparison.cell(own.get(name)) for own in variants.values()),
                f"{real[name]:.2f}" if name in real else "",
            ]
            for name in variants[MAIN]
        )
        return table(["", *variants, "real documents"], rows)

    def _read(self) -> tuple[Iterable[Sequence[Part]], str, list[str]]:
        """Each document's parts, their language, and what changes if they do."""
        require(self.data.corpus, "TimeControl needs a --corpus.")
        corpus, encoding = storage.as_path(self.data.corpus or ""), self.data.reading.encoding
        if not (found := structured_files(corpus, encoding)):
            task = self.corpus_task(self.language)
            stamps = [own.fingerprint() for own in task.splits[TRAIN]]
            return ([("", text)] for text, *_ in task.records(TRAIN)), task.language or "", stamps
        opening = " ".join(text for _, text in next(read_parts(found[0], encoding)))
        guess = find_language(main_language(opening)) or "en"
        parts = (own for path in found for own in read_parts(path, encoding))
        return parts, language_tag(self.language or guess), [stamp(None, *found)]


class _Work:
    def __init__(self, job: TimeControl, corpus: Corpus, encoder: Model) -> None:
        self._corpus, self._encoder = corpus, encoder
        texts = [(own.text, "") for document in corpus.documents[TRAIN] for own in document]
        task = TextTask(name="sentences", splits={TRAIN: [Generated(lambda: texts, "sentences")]})
        self._job = job = job.with_one_vocabulary([task])
        vocabulary = starting.known_vocabulary(job.init, job.vocabulary)
        self._script = Script(vocabulary, corpus.names, job.context)
        encoded = vocabulary.encode_all([text for text, _ in texts])
        if cut := sum(len(own) + 3 > MOST_TOKENS for own in encoded):
            log.warning(
                f"The decoder learns only the first {MOST_TOKENS} tokens of {cut:,} sentences."
            )

    def place(self, seed: int, variant: str) -> Path:
        return self._job.folder / variant / f"seed-{seed}"

    def describe(self, folder: Path, variant: str, parts: str = ".") -> None:
        job, corpus = self._job, self._corpus
        settings = {"variant": variant, "names": corpus.names, "context": job.context}
        settings |= {"encoder": job.encoder, "digest": self._encoder.runner.digest}
        opening.describe(folder, MAIN, parts, sentences=corpus.usual_length, **settings)

    def planner(self, seed: int, variant: str) -> Planner:
        job, features = self._job, self._corpus.features
        if variant == NO_LATENT:
            return Planner.blank(job.latent_size)
        log.info(f"Training the latents of {variant}, seed {seed}")
        every = -(-job.latent_steps // 10)
        training = Training(steps=job.latent_steps, seed=seed, validate_every=every)
        splits, folder = (features[TRAIN], features[VALIDATION]), self.place(seed, variant)
        with quiet(logging.WARNING):
            network = train_network(variant, *splits, job.latent_size, training, folder / "latents")
        return Planner.fitted(variant, network, features[TRAIN])

    def _run(self, planner: Planner, seed: int, steps: int) -> tuple[Pretrain, list[TaskGroup]]:
        job, corpus = self._job, self._corpus
        examples = {
            split: [
                example
                for document, own in zip(
                    corpus.documents[split], corpus.features[split], strict=True
                )
                for example in self._script.examples(document, planner.tokens(planner.latents(own)))
            ]
            for split in (TRAIN, VALIDATION)
        }
        decoder = job.as_job(
            Pretrain,
            out=str(self.place(seed, planner.variant) / "decoder"),
            data=Data(),
            model=dataclasses.replace(job.model, condition_size=job.latent_size),
            training=dataclasses.replace(job.training, steps=steps, seed=seed),
        )
        return decoder, [TaskGroup([TokenTask("sentences", examples, self._script.vocabulary)])]

    def steps(self, deadline: float, runs: int) -> int:
        training = self._job.training
        if training.steps or not training.minutes:
            return training.steps or max(sum(map(len, self._corpus.documents[TRAIN])) // 8, 200)
        return steps_within(deadline, [self._run(Planner.blank(self._job.latent_size), 0, 1)], runs)

    def one(self, planner: Planner, seed: int, steps: int) -> dict[str, float]:
        corpus, folder = self._corpus, self.place(seed, planner.variant)
        decoder, groups = self._run(planner, seed, steps)
        decoder.train(groups)
        checks = (line.get("validation_loss", {}) for line in RunFolder(decoder.out).read_log())
        loss = min(value for own in checks for value in own.values())
        planner.save(folder)
        self.describe(folder, planner.variant)
        model = opening.load(folder, mesh=self._job.devices.mesh)
        latents = {
            split: list(map(planner.latents, corpus.features[split])) for split in (TRAIN, TEST)
        }
        # With no latent, order is told from the frozen features.
        told_from = latents if planner.network else corpus.features
        order = {
            k: scores.order_accuracy(told_from[TRAIN], told_from[TEST], k) for k in scores.DISTANCES
        }
        with quiet():
            return {
                **{f"order_{k}": own for k, own in order.items() if own is not None},
                "decoder_loss": loss,
                **scores.generation(model, corpus.documents[TRAIN], self._job.samples, seed),
                **scores.infilling(
                    model, corpus.documents[TEST], latents[TEST], corpus.language, seed
                ),
            }


def _results(summary: comparison.Summary, corpus: Corpus) -> dict[str, Any]:
    def order(variant: str, key: str) -> Mapping[str, float]:
        found = {str(k): summary[variant].get(f"order_{k}") for k in scores.DISTANCES}
        return {distance: own[key] for distance, own in found.items() if own}

    if missing := [str(k) for k in scores.DISTANCES if str(k) not in order(MAIN, "mean")]:
        log.warning(f"No document is long enough to test order at {' and '.join(missing)}.")
    train, test = corpus.documents[TRAIN], corpus.documents[TEST]
    return {
        "order_accuracy": order(MAIN, "mean"),
        "order_accuracy_spread": order(MAIN, "spread"),
        "baseline_order_accuracy": {name: order(name, "mean") for name in summary if name != MAIN},
        "variants": summary,
        "real_documents": scores.structure(test, test, train),
        "documents": {split: len(own) for split, own in corpus.documents.items()},
    }


def _plot(planner: Planner, corpus: Corpus) -> str:
    way, rng = planner.last[0] - planner.first[0], np.random.default_rng(0)
    latents = map(planner.latents, corpus.features[TEST])
    real = [(own - planner.first[0]) @ way / max(way @ way, 1e-12) for own in latents]
    return paths.plot(
        {"Test documents": real, "Their sentences shuffled": list(map(rng.permutation, real))},
        "Latents, from the mean first sentence (0) towards the mean last (1). Black is the mean.",
        "% of the document",
    )
