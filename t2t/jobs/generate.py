"""`t2t generate` and `t2t translate`: a line in, a line out."""

import dataclasses
import io
import json
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from t2t import files
from t2t.decoding.settings import Decoding
from t2t.devices import Devices
from t2t.errors import require
from t2t.inference import Output, Pause
from t2t.languages import language_tag
from t2t.loading import load
from t2t.methods import opening

_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Generate:
    model: str
    json: bool = False
    dtype: str = "float32"
    devices: Devices = dataclasses.field(default_factory=Devices)
    decoding: Decoding = dataclasses.field(default_factory=Decoding)

    def _answerer(self) -> Callable[[Iterable[str]], Iterator[list[Output]]]:
        model = opening.load(self.model, dtype=self.dtype, mesh=self.devices.mesh)
        return lambda lines: model.stream(lines, **vars(self.decoding))

    def run(self) -> None:
        """Reads standard input and writes standard output."""
        require(
            self.json or self.decoding.n_best == 1,
            "Several outputs do not fit one line for each input. Add --json.",
        )
        require(not self.devices.coordinator, "Only training and `evaluate` run on several hosts.")
        answer = self._answerer()
        results = answer(_arriving_lines(sys.stdin.buffer))
        if self.json:
            _print_json(results)
        else:
            for outputs in results:
                print(_LINE_BREAK.sub(" ", outputs[0].text), flush=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Translate(Generate):
    source: str
    target: str
    zero_shot: bool = False
    split: bool = True

    def _answerer(self) -> Callable[[Iterable[str]], Iterator[list[Output]]]:
        languages = {"source": language_tag(self.source), "target": language_tag(self.target)}
        model = load(self.model, dtype=self.dtype, mesh=self.devices.mesh)
        model.translation_prefix(**languages, zero_shot=self.zero_shot)  # Refuse before reading.
        options = {
            **languages,
            "zero_shot": self.zero_shot,
            "split": self.split,
            **vars(self.decoding),
        }
        return lambda lines: model.stream_translations(lines, **options)


def _more_is_coming(stream: Any) -> bool:
    try:
        return bool(select.select([stream], [], [], 0.05)[0])
    except OSError:  # On Windows, only a socket can be asked.
        return not stream.isatty()


def _arriving_lines(stream: Any) -> Iterator[str]:
    """With a pause whenever input stops: a person or a program may be waiting for the answers."""
    number = 1
    while block := stream.read1(2**20):
        if not block.endswith(b"\n"):
            block += stream.readline(files.MAX_LINE_BYTES)
        yield from files.decode_lines(io.BytesIO(block), "standard input", number)
        number += block.count(b"\n")
        if not _more_is_coming(stream):
            yield Pause()


def _print_json(results: Iterator[list[Output]]) -> None:
    """One object, written as it comes: {"outputs": [{"text", "score", "n_best"}, ...]}."""
    print('{"outputs": [', end="")
    for number, outputs in enumerate(results):
        entry = outputs[0]._asdict()
        if len(outputs) > 1:
            entry["n_best"] = [output._asdict() for output in outputs]
        print("," * bool(number) + "\n" + json.dumps(entry, ensure_ascii=False), end="", flush=True)
    print("\n]}")
