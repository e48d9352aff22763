"""Trains the five two-pass models and their two baselines, and compares their perplexities."""

import collections
import dataclasses
import functools
import itertools
import math
import statistics
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from t2t import files, storage
from t2t.batch import EOS_ID
from t2t.console import log
from t2t.data.holdout import split_by_hash
from t2t.data.taggers import Tagger
from t2t.data.tasks import TEST, TRAIN, VALIDATION, TaskGroup, TextTask, TokenTask
from t2t.errors import require, require_one_of
from t2t.jobs.experiment import Experiment, kept, steps_within
from t2t.jobs.selection import Data
from t2t.jobs.train import Pretrain
from t2t.methods import opening
from t2t.methods.two_pass.passes import RARE, Passes, word_vocabulary
from t2t.methods.two_pass.splits import (
    ENGLISH_FUNCTION_WORDS,
    SPLITS,
    first_sets,
    tagged_function_words,
    words_of,
)
from t2t.models.config import ModelConfig
from t2t.models.weights import parameter_count
from t2t.report import comparison
from t2t.sentences import split_sentences

VARIANTS = *SPLITS, "baseline", "enhanced_baseline"
_HELD_OUT = 2000  # Sentences, for validation and for the test.
_TOKENS_PER_STEP = 768

Sentences = Mapping[str, Sequence[Sequence[str]]]  # By split, each as its words.


class _Variant(NamedTuple):
    passes: Passes
    configs: dict[str, ModelConfig]  # Of its template's model, and of its filler.

    @property
    def parameters(self) -> int:
        return sum(map(parameter_count, self.configs.values()))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TwoPass(Experiment):
    """Every model takes as many steps over as many words. `minutes` is for the whole job."""

    variants: Sequence[str] = VARIANTS
    seeds: Sequence[int] = ()  # Empty is `Training.seed` alone.
    language: str | None = None  # Of a corpus in several. None is English, or the only one.
    words: int = 4000  # The commonest. All others are one word, <rare>.
    max_words: int = 63  # Longer sentences are left out.
    max_sentences: int = 1_000_000
    function_words: str | None = None  # A file that lists them.
    tagger: Tagger | None = None  # Or what finds Universal POS tags. English needs neither.

    def run(self) -> dict[str, Any]:
        deadline = time.monotonic() + 60 * (self.training.minutes or 0)
        require(not self.init, "Two-pass models have vocabularies of their own. Leave out --init.")
        require(min(self.words, self.max_words) > 1, "words and max_words must be above 1.")
        for name in self.variants or [""]:
            require_one_of("variant", name, VARIANTS)
        task, seeds = self.corpus_task(self.language), self.distinct_seeds(self.seeds)
        texts = self._read(task)
        sentences = {split: list(map(words_of, own)) for split, own in texts.items()}
        function_words = self._function_words(texts[TRAIN], task.language or "")
        variants = self._variants(sentences[TRAIN], function_words)
        data = [own.fingerprint() for own in task.splits[TRAIN]], sorted(function_words or ())
        with self.opened(data, [".seeds", ".variants"]):
            count = functools.partial(self._count_steps, variants, sentences, deadline, len(seeds))
            steps = kept(self.folder / "steps.json", None, count)
            found: dict[str, list[dict[str, float]]] = {name: [] for name in variants}
            for seed, name in itertools.product(seeds, variants):
                log.info(f"Variant {name}, seed {seed}")
                folder = self.folder / name / f"seed-{seed}"
                work = functools.partial(self._one, variants[name], sentences, steps, seed, folder)
                found[name].append(kept(folder / "scores.json", steps, work))
            summary = comparison.summary(found)
            best = self._leave_models(summary, variants, seeds[0])
            tested = {name: own[f"{TEST} perplexity"] for name, own in summary.items()}
            results = {
                "perplexity": {name: own["mean"] for name, own in tested.items()},
                "perplexity_spread": {name: own["spread"] for name, own in tested.items()},
                "parameters": {name: own.parameters for name, own in variants.items()},
                "variants": summary,
                "steps": steps,
                "seeds": seeds,
                "sentences": {split: len(own) for split, own in sentences.items()},
                "generates_with": best,
            }
            return self.publish(results, comparison.plot(summary))

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        about = "Each model took {steps:,} steps. `t2t generate` uses {generates_with}."
        return f"{comparison.as_table(result['variants'])}\n\n{about.format(**result)}"

    def _read(self, task: TextTask) -> dict[str, list[str]]:
        every = (
            own.text
            for text, *_ in task.records(TRAIN)
            for own in split_sentences(text, task.language or "")
        )
        taken = list(itertools.islice(every, self.max_sentences))
        if next(every, None):
            log.warning(f"Only the first {len(taken):,} sentences are used: TwoPass.max_sentences.")
        short = [text for text in taken if len(words_of(text)) <= self.max_words]
        if cut := len(taken) - len(short):
            log.warning(f"Left out {cut:,} sentences of over {self.max_words} words and marks.")
        found = split_by_hash(short, str.lower, {VALIDATION: 0.05, TEST: 0.05}, _HELD_OUT, TRAIN)
        require(all(found.values()), f"{len(short):,} sentences are too few to hold some out.")
        return found

    def _function_words(self, texts: Sequence[str], language: str) -> Collection[str] | None:
        if self.function_words:
            lines = files.read_lines(storage.as_path(self.function_words))
            return {word for line in lines for word in words_of(line)}
        if self.tagger:
            return tagged_function_words(self.tagger, texts[:50_000], language)
        return ENGLISH_FUNCTION_WORDS if language.partition("-")[0] == "en" else None

    def _variant(self, words: Sequence[str], first: Collection[str]) -> _Variant:
        passes = Passes([w for w in words if w in first], [w for w in words if w not in first])
        second = passes.second_ids

        def config(architecture: str, outputs: range) -> ModelConfig:
            ids = outputs.start, outputs.stop
            shape = {"architecture": architecture, "vocab_size": outputs.stop, "output_range": ids}
            return dataclasses.replace(self.model, **shape)  # type: ignore[arg-type]

        configs = {"template": config("decoder_only", range(EOS_ID, second.start))}
        if list(passes.second) != [RARE]:
            configs["filler"] = config("encoder_decoder", second)
        return _Variant(passes, configs)

    def _variants(
        self, sentences: Sequence[Sequence[str]], function_words: Collection[str] | None
    ) -> dict[str, _Variant]:
        every = collections.Counter(itertools.chain.from_iterable(sentences))
        counts = collections.Counter(dict(every.most_common(self.words - 1)))
        counts[RARE] = every.total() - counts.total()
        words = [word for word, _ in counts.most_common()]
        sets = first_sets(dict(counts.most_common()), function_words)
        found = {
            name: self._variant(words, first)
            for name, first in sets.items()
            if 0 < len(first) < len(words)
        }
        wanted = statistics.mean(own.parameters for own in found.values())
        found["baseline"] = baseline = self._variant(words, set(words) - {RARE})
        grown = _grown(baseline.configs["template"], wanted)
        found["enhanced_baseline"] = baseline._replace(configs={"template": grown})
        if missing := [name for name in self.variants if name not in found]:
            log.warning(f"Left out {', '.join(missing)}. Set TwoPass.function_words or tagger.")
        require(len(missing) < len(self.variants), "No variant is left to run.")
        return {name: found[name] for name in self.variants if name in found}

    def _runs(
        self, variant: _Variant, sentences: Sentences, steps: int, seed: int, folder: Path
    ) -> Iterator[tuple[Pretrain, list[TaskGroup]]]:
        passes, length = variant.passes, self.max_words + 1
        rows = max(round((self.training.batch_tokens or _TOKENS_PER_STEP) / length), 1)
        most = {TRAIN: max(steps * rows * length // 8, 1000), VALIDATION: 300}
        encoded = {split: passes.encode(sentences[split][:count]) for split, count in most.items()}
        for name, config in variant.configs.items():
            fills = name == "filler"
            make = passes.filling_example if fills else passes.template_example
            inputs = length if fills else max(length // 8, 1)
            training = dataclasses.replace(
                self.training,
                steps=steps,
                seed=seed,
                input_length=inputs,
                target_length=length,
                batch_tokens=rows * (inputs + length),
            )
            words = passes.words if fills else passes.first
            examples = {split: list(map(make, own)) for split, own in encoded.items()}
            job = self.as_job(
                Pretrain,
                out=str(folder / name),
                data=Data(),
                model=config,
                training=training,
                vocabulary=dataclasses.replace(self.vocabulary, allow_unknown=True),
            )
            yield job, [TaskGroup([TokenTask(name, examples, word_vocabulary(words))])]

    def _count_steps(
        self, variants: Mapping[str, _Variant], sentences: Sentences, deadline: float, seeds: int
    ) -> int:
        if self.training.steps or not self.training.minutes:
            tokens = sum(len(own) + 1 for own in sentences[TRAIN])
            per_step = self.training.batch_tokens or _TOKENS_PER_STEP
            return self.training.steps or max(math.ceil(tokens / per_step), 100)
        runs = (self._runs(own, sentences, 1, 0, self.folder) for own in variants.values())
        return steps_within(deadline, list(itertools.chain(*runs)), seeds)

    def _one(
        self, variant: _Variant, sentences: Sentences, steps: int, seed: int, folder: Path
    ) -> dict[str, float]:
        for job, groups in self._runs(variant, sentences, steps, seed, folder):
            job.train(groups)
        self._describe(folder, variant, ".")
        model, found = opening.load(folder, mesh=self.devices.mesh), {}
        for split in (TEST, VALIDATION):
            tokens = sum(len(own) + 1 for own in sentences[split])
            nats = -model.score_words(sentences[split]).sum()
            found[f"{split} perplexity"] = math.exp(nats / tokens)
        jax.clear_caches()
        return found

    def _describe(self, folder: Path, variant: _Variant, parts: str) -> None:
        settings = {"passes": len(variant.configs), "max_words": self.max_words}
        opening.describe(folder, "two_pass", parts, **settings)

    def _leave_models(
        self, summary: comparison.Summary, variants: Mapping[str, _Variant], seed: int
    ) -> str:
        """Each variant's folder stands for its first seed, and the job's for the best split."""
        for name, variant in variants.items():
            self._describe(self.folder / name, variant, f"seed-{seed}")
        best = min(
            variants,
            key=lambda n: (n not in SPLITS, summary[n][f"{VALIDATION} perplexity"]["mean"]),
        )
        self._describe(self.folder, variants[best], f"{best}/seed-{seed}")
        return best


def _grown(config: ModelConfig, parameters: float) -> ModelConfig:
    """Twice as deep, and with feed-forward layers as wide as makes up the rest."""
    deep = dataclasses.replace(config, decoder_layers=2 * config.decoder_layers)
    per_unit = deep.decoder_layers * deep.d_model * (2 + deep.gated) * (deep.experts or 1)
    more = round((parameters - parameter_count(deep)) / per_unit / 8) * 8
    return dataclasses.replace(deep, d_ff=max(deep.d_ff + more, 8))
