"""CNN/DailyMail (Hermann et al. 2015)."""

from t2t.data.origins import Row
from t2t.data.tasks import TEST, TRAIN, VALIDATION
from t2t.metrics.answers import Case
from t2t.tasks.benchmark import add_benchmark, json_lines, usual_splits


def _summary(row: Row) -> Case:
    # SummEval's copy calls the highlights a reference.
    return Case("summarize: " + row["article"], [row.get("reference") or row["highlights"]])


add_benchmark(
    "cnn_dailymail",
    usual_splits(
        "cnn_dailymail/{}.jsonl",
        {name: name for name in (TRAIN, VALIDATION, TEST)},
        "cnn_dailymail",
    ),
    format=_summary,
    read=json_lines,
    page="https://huggingface.co/datasets/abisee/cnn_dailymail",
    metrics={kind: f"ascii_{kind}" for kind in ("rouge1", "rouge2", "rougeLsum")},
    family=None,
)
