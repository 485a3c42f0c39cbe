import csv
import json
from xml.etree import ElementTree

from spanlab.model.report import RunReport
from tests.support.suites import add, write

KEY = "sk-proj-" + "a1B2" * 12
HOSTILE = "=cmd|x \x1b[2J\x00 [bold]<script>alert(1)</script>]]> ![i](http://a.example) @team \ud800"


def run(cli, project, *words):
    kinds = {"json": "json", "csv": "csv", "junit": "xml", "markdown": "md", "html": "html"}
    result = cli("eval", *words, *(f"--report={kind}=out/report.{suffix}" for kind, suffix in kinds.items()))
    return result, {kind: (project / f"out/report.{suffix}").read_text("utf-8") for kind, suffix in kinds.items()}


def test_every_format_tells_the_same_story(cli, project):
    add("hello", "bye")
    write(
        "evals/a.py",
        """
        Suite("stored", [Contains("hello"), lambda ctx: 1 / 0, EqualsExpected()], kind="llm")
        Suite("task", task=str, dataset=[Case(inputs="a", expected_output="a"), Case(inputs="b", expected_output="c")])
        """,
    )
    result, files = run(cli, project, "--min-score", "0.4")
    assert result.exit_code == 5
    assert ["stored", "Contains", "1/2", "50%", "(9%–91%)", "0.50"] in [
        line.split()[:6] for line in result.stdout.splitlines()
    ]
    report = RunReport.from_json(json.loads(files["json"]))
    assert json.loads(json.dumps(report.as_json())) == json.loads(files["json"])
    assert (report.errors, report.overall_score, report.passed) == (2, 0.5, False)
    rows = [
        [row[name] for name in ("suite", "metric", "passed", "total", "errors")]
        for row in csv.DictReader(files["csv"].splitlines())
    ]
    assert [",".join(row) for row in rows] == [
        "stored,Contains,1,2,0",
        "stored,lambda,0,0,2",
        "stored,EqualsExpected,0,0,0",
        "task,EqualsExpected,1,2,0",
    ]
    root = ElementTree.fromstring(files["junit"])
    assert [(case.get("name"), *(child.tag for child in case)) for case in root.iter("testcase")] == [
        ("Contains", "failure"),
        ("lambda", "error"),
        ("EqualsExpected", "skipped"),
        ("a",),
        ("b", "failure"),
        ("min-score 0.4",),
        ("coverage", "failure"),
    ]
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["7", "3", "1", "1"]
    assert "| stored | Contains | 1/2 | 50% (9%–91%) | 0.50 | 0 | 0 |" in files["markdown"]
    assert "ZeroDivisionError" in files["html"]


def test_hostile_text_stays_text_and_a_key_reaches_no_file(cli, project):
    write(
        "evals/a.py",
        f"""
        TEXT = {HOSTILE + KEY!a}
        def crash(text): raise ValueError(text)
        def check(ctx): return {{TEXT: EvaluationReason(False, ctx.output), "label": TEXT}}
        Suite({HOSTILE[:-1]!a}, [check], task=str, dataset=[Case(inputs=TEXT), Case(name=TEXT, inputs=TEXT)])
        Suite("crashes", [check], task=crash, dataset=[Case(inputs=TEXT)])
        """,
    )
    result, files = run(cli, project, "--save-baseline", "out/base.json")
    shown = (
        result.stdout + result.stderr + cli("evals").stdout + cli("evals", json.loads(files["json"])["run_id"]).stdout
    )
    assert "\x1b" not in shown
    assert "[bold]" in shown
    assert KEY not in shown
    assert ElementTree.fromstring(files["junit"]).get("failures") == "4"
    assert not any(cell.startswith("=") for row in csv.reader(files["csv"].splitlines()) for cell in row)
    assert not any(text in files["markdown"] for text in ("<script>", "![i]", "@team", "http://", "cmd|x"))
    assert "<script>alert" not in files["html"]
    written = [path for folder in ("out", ".spanlab") for path in (project / folder).rglob("*") if path.is_file()]
    assert [path.name for path in written if KEY.encode() in path.read_bytes()] == []
