"""When a run ends early: by a signal, or because validation no longer improves."""

import contextlib
import dataclasses
import signal
import statistics
import threading
from collections.abc import Iterator, Mapping

from t2t.errors import require_one_of

LOSS, SCORE = "loss", "score"


@contextlib.contextmanager
def noting_signals() -> Iterator[list[int]]:
    """SIGTERM and Ctrl-C are listed, to be acted on between steps. A second Ctrl-C stops."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def chosen_value(by: str, scores: Mapping[str, Mapping[str, float]]) -> float:
    """`by` is a metric, for its mean over the tasks that have it, or `TASK/METRIC`."""
    values: dict[str, list[float]] = {}
    for task, own in scores.items():
        for metric, value in own.items():
            values.setdefault(metric, []).append(value)
            values[f"{task}/{metric}"] = [value]
    require_one_of("validation metric", by, values)
    return statistics.mean(values[by])


@dataclasses.dataclass
class Best:
    step: int | None = None
    value: float | None = None
    since: int = 0  # Validations that brought no gain.

    def update(self, step: int, value: float, *, lower_is_better: bool) -> None:
        if self.value is None or (value < self.value if lower_is_better else value > self.value):
            self.step, self.value, self.since = step, value, 0
        else:
            self.since += 1
