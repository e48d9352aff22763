"""What was read, kept and dropped, by language and reason."""

import collections
import dataclasses
from typing import Any

from t2t.corpus.language_id import UNKNOWN
from t2t.corpus.pages import Unread

SAMPLES, SAMPLE_CHARACTERS, NAMED_RECORDS = 3, 200, 1000


@dataclasses.dataclass
class Counts:
    """For one language. Lines are counted on every page, whether it was kept or not."""

    pages_read: int = 0
    pages_kept: int = 0
    bytes_read: int = 0
    bytes_kept: int = 0
    pages_dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    lines_dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    lines_changed: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    samples: dict[str, list[dict[str, str]]] = dataclasses.field(default_factory=dict)

    def add_sample(self, reason: str, text: str, url: str) -> None:
        own = self.samples.setdefault(reason, [])
        if len(own) < SAMPLES:
            own.append({"text": text[:SAMPLE_CHARACTERS], "url": url[:SAMPLE_CHARACTERS]})


class Tally:
    def __init__(self) -> None:
        self.languages: dict[str, Counts] = collections.defaultdict(Counts)
        self.unread: list[str] = []

    def add_unread(self, record: Unread) -> None:
        self.languages[UNKNOWN].pages_read += 1
        self.languages[UNKNOWN].pages_dropped[record.reason] += 1
        if record.where and len(self.unread) < NAMED_RECORDS:
            self.unread.append(record.where[:500])

    def as_json(self) -> dict[str, Any]:
        by_size = sorted(self.languages.items(), key=lambda item: (-item[1].bytes_kept, item[0]))
        return {"languages": {name: vars(own) for name, own in by_size}, "unread": self.unread}

    def add_json(self, other: dict[str, Any]) -> None:
        self.unread = (self.unread + other["unread"])[:NAMED_RECORDS]
        for language, fields in other["languages"].items():
            counts = self.languages[language]
            for name, value in fields.items():
                if name == "samples":
                    for reason, sample in ((r, s) for r, own in value.items() for s in own):
                        counts.add_sample(reason, **sample)
                elif isinstance(value, dict):
                    getattr(counts, name).update(value)
                else:
                    setattr(counts, name, getattr(counts, name) + value)
