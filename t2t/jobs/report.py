"""`t2t report`: an HTML page about runs, finished or not."""

import dataclasses
from collections.abc import Sequence

from t2t import storage
from t2t.console import log
from t2t.errors import UserError, require
from t2t.report.page import Run, render
from t2t.run_folder import RunFolder

_MOST_PARAMETERS = 10**9  # A larger model is not loaded beside a run that may be using the memory.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    runs: Sequence[str]
    out: str
    outputs: bool = True  # Load each model, and try it on a few validation examples.

    def run(self) -> dict[str, str]:
        out = storage.as_path(self.out)
        require(
            out.suffix.lower() in (".html", ".htm"), f"{out}: the page's name must end in .html."
        )
        runs = list(map(Run.read, self.runs))
        for run in runs if self.outputs else ():
            try:
                _add_outputs(run)
            except UserError as error:
                log.warning(f"No sample outputs for {run.name}: {error}")
        storage.write_whole(out, render(runs).encode())
        return {"file": self.out}

    @staticmethod
    def show(result: dict[str, str]) -> str:
        return f"Wrote {result['file']}."


def _add_outputs(run: Run) -> None:
    from t2t.loading import load  # JAX is of no use otherwise.
    from t2t.models.weights import parameter_count

    size = parameter_count(RunFolder(run.name).read_info().config)
    require(size <= _MOST_PARAMETERS, "the model is too large to load for a report.")
    model = load(run.name)
    samples = [sample for own in run.samples.values() for sample in own]
    for sample, output in zip(samples, model.generate(s["input"] for s in samples), strict=True):
        sample["output"] = output
    run.sampled_step = model.step
