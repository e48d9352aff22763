"""`t2t export`: a model for transformers and CTranslate2, with its card."""

import dataclasses
from pathlib import Path

from t2t import files
from t2t.huggingface.card import model_card
from t2t.huggingface.exporting import export_model
from t2t.loading import read_model, run_of
from t2t.run_folder import RunFolder


@dataclasses.dataclass(frozen=True, kw_only=True)
class Export:
    model: str
    out: str

    def run(self) -> dict[str, str]:
        run = run_of(self.model) or RunFolder(self.model)
        with files.new_folder(Path(self.out)) as folder:
            stored = read_model(self.model)
            export_model(stored, folder)
            # Only what was measured on these very weights.
            checks = [line for line in run.read_log() if line["step"] == stored.step]
            card = model_card(
                stored.info,
                parameters=stored.parameter_count,
                settings=run.read(run.plan)["settings"] if run.plan.exists() else {},
                losses={
                    k: v for line in checks for k, v in line.get("validation_loss", {}).items()
                },
                scores=[entry for entry in run.read_scores() if entry["step"] == stored.step],
            )
            (folder / "README.md").write_text(card, encoding="utf-8")
        return {"folder": self.out}

    @staticmethod
    def show(result: dict[str, str]) -> str:
        return f"Exported to {result['folder']}."
