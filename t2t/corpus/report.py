"""What a finished corpus says about itself."""

import collections
import json
from typing import Any

from t2t.console import printable, table

_UNITS = {
    "pages_dropped": "pages dropped",
    "lines_dropped": "lines dropped",
    "lines_changed": "lines changed",
}


def dataset_card(report: dict[str, Any]) -> str:
    """Its header tells Hugging Face `datasets` which files are which language."""
    kept = [name for name, counts in report["languages"].items() if counts["pages_kept"]]
    configs = [{"config_name": "all", "data_files": "*/*.jsonl.gz", "default": True}]
    configs += [{"config_name": name, "data_files": f"{name}/*.jsonl.gz"} for name in kept]
    entries = "".join(f"- {json.dumps(config)}\n" for config in configs)
    return f"---\nconfigs:\n{entries}---\n\nText cleaned by t2t. `report.json` has the counts.\n"


def _language_row(name: str, counts: dict[str, Any]) -> list[str]:
    reasons = collections.Counter(counts["pages_dropped"]).most_common(3)
    return [
        name,
        *(f"{counts[key]:,}" for key in ("pages_read", "pages_kept", "bytes_read", "bytes_kept")),
        ", ".join(f"{reason} {count:,}" for reason, count in reasons),
    ]


def show(report: dict[str, Any]) -> str:
    languages = report["languages"]
    header = "language", "pages read", "kept", "bytes read", "kept", "mostly dropped as"
    parts = [table(header, [_language_row(*item) for item in languages.items()], text=[5])]
    samples = {
        reason: printable(own[0]["text"])[:60]
        for counts in reversed(languages.values())
        for reason, own in counts["samples"].items()
    }
    for key, title in _UNITS.items():
        total = sum(
            (collections.Counter(own[key]) for own in languages.values()), collections.Counter()
        )
        rows = [(reason, f"{n:,}", samples.get(reason, "")) for reason, n in total.most_common()]
        parts += [table(("rule", title, "for example"), rows, text=[2])] if rows else []
    return "\n\n".join(parts)
