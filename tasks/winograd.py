"""WSC273 and WinoGrande by partial scoring (Trinh and Le 2018).

Each candidate takes the pronoun's place, and the one after which the rest of the sentence is
likelier is the answer. That needs no fine-tuning.
"""

from collections.abc import Sequence
from functools import partial

from t2t.data.origins import Row
from t2t.data.tasks import TEST, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks.benchmark import Split, add_benchmark, json_lines

_POSSESSIVES = "my", "his", "her", "our", "their"


def _choice(contexts: Sequence[str], rest: str, right: int) -> Case:
    references = [contexts[right]] if right >= 0 else []
    options = [(context, rest.strip()) for context in contexts]
    return Case(f"{' / '.join(contexts)} {rest.strip()}", references, options=options)


def _schema(row: Row) -> Case:
    """In any of three layouts: already split in two, TFDS's WSC273, and WinoGrande's own."""
    if "context_options" in row:
        return _choice(row["context_options"], row["continuation"], row["gold"])
    if "pronoun_start" in row:
        before, rest = row["text"][: row["pronoun_start"]], row["text"][row["pronoun_end"] :]
        ending = "'s" * (row["pronoun_text"].lower() in _POSSESSIVES)
        options = [row[f"option{n}_normalized"] + ending for n in (1, 2)]
        return _choice([before + option for option in options], rest, row["label"])
    before, rest = row["sentence"].split("_")
    right = row["label"] if "label" in row else int(row.get("answer") or 0) - 1
    return _choice([before + row["option1"], before + row["option2"]], rest, right)


_add = partial(add_benchmark, format=_schema, read=json_lines, metrics=["accuracy"], family=None)
_add(
    "wsc273",
    {TEST: Split("winograd_wsc.jsonl", ("wsc273", TEST))},
    page="https://github.com/mosaicml/llm-foundry",
)
_add(
    "winogrande",
    {VALIDATION: Split("winogrande_1.1/dev.jsonl", ("winogrande", VALIDATION))},
    page="https://winogrande.allenai.org",
)
