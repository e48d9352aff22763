"""The model card. It names settings and scores, but no path of the machine that trained it."""

import html
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from t2t.stored_model import ModelInfo

_SHOWN = ("ModelConfig.", "Training.", "Optimizer.", "Schedule.", "Mixing.")


def _text(value: object) -> str:
    """Task names come from users, and must not become markup."""
    return re.sub(r"([\\`*\[\]|])", r"\\\1", html.escape(" ".join(str(value).split())))


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    head = [f"## {title}", "", f"| {' | '.join(header)} |", "|" + "---|" * len(header)]
    return "\n".join(head + lines) if lines else ""


def model_card(
    info: ModelInfo,
    parameters: int,
    settings: Mapping[str, Any],
    losses: Mapping[str, float],
    scores: Sequence[Mapping[str, Any]],
) -> str:
    directions = info.directions or {}
    languages = sorted({tag.partition("-")[0] for pair in directions for tag in pair.split(":")})
    tags = ["t2t", "translation" if directions else "text2text-generation"]
    metadata = ["library_name: transformers", f"tags: {json.dumps(tags)}"]
    metadata += [f"language: {json.dumps(languages)}"] * bool(languages)
    origin = " It began as a published checkpoint, whose licence applies to it." * info.published
    example = json.dumps(next(iter(directions.values()), "") + "Your text.", ensure_ascii=False)
    sections = [
        "\n".join(["---", *metadata, "---"]),
        "# A text-to-text model",
        f"A T5 encoder-decoder of {parameters / 1e6:,.1f} M parameters, made with t2t.{origin}",
        f"""```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(FOLDER)
model = AutoModelForSeq2SeqLM.from_pretrained(FOLDER)
output = model.generate(**tokenizer({example}, return_tensors="pt"))
print(tokenizer.decode(output[0], skip_special_tokens=True))
```""",
        _section("Translation", ("direction", "start the input with"), directions.items()),
        _section(
            "Scores",
            ("task", "data", "examples", "decoding", "metric", "score"),
            (
                (s["task"], s["data"], s["examples"], s["decoding"], metric, f"{value:.2f}")
                for s in scores
                for metric, value in s["metrics"].items()
            ),
        ),
        _section(
            "Validation loss at the end of training",
            ("task", "nats for each token"),
            ((task, f"{loss:.3f}") for task, loss in losses.items()),
        ),
        _section(
            "Settings",
            ("setting", "value"),
            ((k, v) for k, v in settings.items() if k.startswith(_SHOWN) and v is not None),
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
