"""`t2t demo`: the whole pipeline in minutes, on text from installed packages."""

import collections
import dataclasses
import importlib.util
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson
from babel.messages import mofile

from t2t import files, metrics, storage
from t2t.console import log, table
from t2t.data.tasks import TextTask
from t2t.data.vocabulary_training import VocabularySettings
from t2t.errors import UserError, require
from t2t.evaluation import evaluate_task
from t2t.inference import Model
from t2t.jobs.clean import Clean
from t2t.jobs.selection import Data
from t2t.jobs.train import Finetune, Pretrain
from t2t.jobs.vocab import TrainVocabulary
from t2t.loading import load
from t2t.training.settings import Training

_PLACEHOLDER = re.compile(r"%\(\w+\)\w|%[sdr]|\{\w*\}|<[^>]*>")
_MESSAGES_ON_A_PAGE = 24
_TASKS = Data(tasks=["cldr"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Demo:
    out: str = "t2t-demo"
    minutes: float = 3.0  # Of training: a quarter to pre-train, the rest to fine-tune.

    def run(self) -> dict[str, Any]:
        """Run again on the same folder, it goes on from where it stopped."""
        folder = Path(self.out)
        crawl, corpus = folder / "crawl.jsonl", folder / "corpus"
        vocabulary, pretrained, model = (
            folder / n for n in ("vocabulary.model", "pretrained", "model")
        )
        require(
            crawl.exists() or not any(folder.glob("[!.]*")),
            f"{folder} holds other files than the demo's. Choose another --out.",
        )
        catalogs = _django_folder()
        tasks = [task for task in _TASKS.all_tasks() if isinstance(task, TextTask)]
        languages = ["en", *(task.direction[1] for task in tasks if task.direction)]

        log.info("1/5 Cleaning the messages that Django's translators wrote")
        if not corpus.exists():
            storage.write_whole(crawl, b"".join(_pages(catalogs, languages)))
            log.info(
                Clean.show(Clean(inputs=[str(crawl)], out=str(corpus), languages=languages).run())
            )

        log.info("\n2/5 Training a vocabulary")
        if not vocabulary.exists():
            both = dataclasses.replace(_TASKS, corpus=str(corpus))
            TrainVocabulary(out=str(vocabulary), data=both).run()

        log.info("\n3/5 Pre-training with span corruption")
        Pretrain(
            out=str(pretrained),
            data=Data(corpus=str(corpus)),
            vocabulary=VocabularySettings(file=str(vocabulary)),
            training=Training(minutes=self.minutes / 4),
        ).run()

        log.info("\n4/5 Fine-tuning on dates, quantities and times, and on naming their language")
        training = Training(minutes=self.minutes * 3 / 4)
        Finetune(out=str(model), init=str(pretrained), data=_TASKS, training=training).run()

        log.info("\n5/5 Evaluating on held-out phrases\n")
        loaded = load(model)
        return {
            "model": str(model),
            "tasks": {task.name: _against_baseline(loaded, task) for task in tasks},
            "samples": _samples(loaded, tasks),
        }

    @staticmethod
    def show(result: dict[str, Any]) -> str:
        rows = [
            (name, t["metric"], f"{t['model']:.1f}", f"{t['baseline']:.1f}", t["examples"])
            for name, t in result["tasks"].items()
        ]
        samples = (f"{s['language']}  {s['source']}  ->  {s['output']}" for s in result["samples"])
        return "\n".join(
            [
                table(("task", "metric", "model", "baseline", "examples"), rows),
                "The baseline copies the source; for language id it gives the commonest answer.\n",
                *samples,
                f'\nTry it: echo "in 12 days" | t2t translate {result["model"]} --from en --to ja',
            ]
        )


def _django_folder() -> Path:
    spec = importlib.util.find_spec("django")
    if spec is None or spec.origin is None:
        raise UserError('The demo reads Django\'s translations: install t2t with "[demo]".')
    return Path(spec.origin).parent


def _messages(django: Path, language: str) -> Iterator[str]:
    # Django's English is the source text of every other catalog.
    locale = {"en": "de", "zh": "zh_Hans"}.get(language, language)
    for path in sorted(django.glob(f"**/locale/{locale}/LC_MESSAGES/*.mo")):
        with path.open("rb") as stream:
            for message in mofile.read_mo(stream):
                text = message.id if language == "en" else message.string
                if message.id and text:
                    first = text if isinstance(text, str) else text[0]
                    yield " ".join(_PLACEHOLDER.sub("", first).split())


def _pages(django: Path, languages: Sequence[str]) -> Iterator[bytes]:
    """Labels, buttons and sentences all together and unlabelled, as a crawl would have them."""
    for language in languages:
        for lines in files.in_chunks(_messages(django, language), _MESSAGES_ON_A_PAGE):
            yield orjson.dumps({"text": "\n".join(lines)}) + b"\n"


def _against_baseline(model: Model, task: TextTask) -> dict[str, Any]:
    sources, references = zip(*task.records("test"), strict=True)
    if task.direction:
        metric, guesses = "chrf", list(sources)
    else:
        commonest, _ = collections.Counter(references).most_common(1)[0]
        metric, guesses = "exact_match", [commonest] * len(references)
    return {
        "metric": metric,
        "model": evaluate_task(model, task, "test").values()[metric],
        "baseline": metrics.compute([metric], guesses, references, task.language)[metric],
        "examples": len(references),
    }


def _samples(model: Model, tasks: Sequence[TextTask]) -> list[dict[str, str]]:
    samples = []
    for number, task in enumerate(tasks):
        if task.direction:
            (source, target), (text, _) = task.direction, list(task.records("test"))[number]
            [output] = model.translate([text], source=source, target=target)
            samples.append({"language": target, "source": text, "output": output})
    return samples
