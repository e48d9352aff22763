import re
import shutil

import orjson
from lxml import html

from support import MANY_SCRIPTS, cli_error, run_cli
from t2t.report import charts
from t2t.run_folder import RunFolder

ATTACK = '"><script>alert(1)</script>'
ARABIC = f"BBC {MANY_SCRIPTS[6]}"


def test_the_page_overlays_runs_stands_alone_and_keeps_text_as_text(tmp_path, trained_run):
    other = RunFolder(shutil.copytree(trained_run, tmp_path / "<b>other"))
    other.write(other.samples, {"tasks": {ATTACK: [{"input": ATTACK, "reference": ARABIC}]}})
    other.config.write_text(f"</pre>{ATTACK}")
    # As a run in progress is: no checkpoint yet, and a line half written.
    shutil.rmtree(other.checkpoints)
    lines = [*other.read_log()[:5], {"step": 90, "validation_loss": {ATTACK: 1.0}}]
    other.metrics.write_bytes(b"\n".join(map(orjson.dumps, lines)) + b'\n{"step": 1')

    run_cli("report", trained_run, other.path, "--out", tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    page = html.fromstring(text)
    assert not page.xpath("//script|//link|//img|//*[@src]|//*[@href]") and "url(" not in text
    assert ATTACK in page.text_content() and "<b>other" in page.text_content()
    assert page.xpath("//div[@dir='rtl']/text()") == [ARABIC]
    figures = {
        own.xpath("string(.//bdi)"): len(own.xpath(".//polyline")) for own in page.xpath("//figure")
    }
    assert figures["Loss"] == figures["translate_en_ru"] == 2 and figures[ATTACK] == 1
    outputs = [
        row.xpath("string(td[4])") for row in page.xpath("(//table[@class='samples'])[1]//tr[td]")
    ]
    assert len(outputs) == 6 and re.search("[а-я]", outputs[-1])


def test_a_long_run_is_thinned_and_a_flat_line_has_an_axis():
    [line] = charts.chart("", {0: [(step, 3.0) for step in range(100_000)]}).lines
    assert len(line.points) == 300 and {y for _, y in line.points} == {charts.BOTTOM}


def test_only_runs_are_read_and_only_a_page_is_written(tmp_path, trained_run):
    assert "no training run" in cli_error("report", tmp_path, "--out", tmp_path / "a.html")
    assert "must end in .html" in cli_error(
        "report", trained_run, "--out", trained_run / "plan.json"
    )
