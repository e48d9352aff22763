import json

from support import run_cli
from t2t.jobs.demo import Demo


def test_every_stage_of_the_demo_runs(tmp_path):
    result = json.loads(run_cli("demo", "--out", tmp_path, "--set", "Demo.minutes=0.6", "--json"))
    assert len(list((tmp_path / "corpus").glob("*/*.jsonl.gz"))) == 8
    assert len(result["tasks"]) == 8 and len(result["samples"]) == 7
    assert all(task["examples"] > 100 and task["baseline"] > 0 for task in result["tasks"].values())
    assert result["samples"][0]["source"] in Demo.show(result)
