import json
from pathlib import Path

import pytest

from tests.support.suites import add, agent, reply, run_json, write

GREETS = 'Suite("greeting", [Contains("hello")], kind="llm")'
FORMAT_1 = Path(__file__).parent.parent / "data" / "baseline-1.json"


def sums(wrong, cases=30):
    """A task that is right on all but its first `wrong` cases."""
    dataset = f"[Case(name=f'n{{n}}', inputs=n, expected_output=True) for n in range({cases})]"
    write("evals/a.py", f"Suite('sums', task=lambda n: n >= {wrong}, dataset={dataset})")


def verdicts(report):
    return [(gate["name"], gate["passed"]) for gate in report["gates"]]


def test_budgets_are_measured_the_same_from_the_cache(cli):
    add(reply("hello", ms=100), reply("hello", ms=200), reply("hello", ms=300), reply("bye", ms=1000))
    write("evals/a.py", GREETS)
    figures = {"pass_rate": 0.75, "score": 0.75, "latency_p50": 200, "latency_p95": 1000, "latency_mean": 400}
    figures |= {"tokens_in": 40, "tokens_out": 20, "tokens_total": 60, "cost": 0.000018}
    budget = ",".join(f"{name}=={value:f}" for name, value in figures.items())
    for _ in range(2):
        assert [gate["value"] for gate in run_json(cli, "eval", "--budget", budget)["gates"]] == pytest.approx(
            list(figures.values())
        )
    report = run_json(
        cli, "eval", "--budget", "pass_rate=>=0.95,cost<=1", "--min-score", 0.75, "--require-all-pass", exit_code=5
    )
    assert verdicts(report) == [
        ("pass_rate=>=0.95", False),
        ("cost<=1", True),
        ("min-score 0.75", True),
        ("require-all-pass", False),
    ]


@pytest.mark.parametrize(
    "words",
    [
        ["--budget", "speed<=1"],
        ["--budget", "cost=+5%"],
        ["--min-score", "80"],
        ["--min-score", "nan"],
        ["--baseline", "nope"],
        ["--baseline", ""],
        ["--report", "pdf=a"],
    ],
)
def test_a_bad_gate_is_refused_before_any_work(cli, project, words):
    write("evals/a.py", "open('ran', 'w').close()")
    assert cli("eval", *words).exit_code == 2
    assert not (project / "ran").exists()


def test_a_call_that_several_suites_score_counts_once(cli):
    top = agent()
    add(top, reply("hello", top), reply("hello", top), "hello")
    write("evals/a.py", "for kind in 'llm', 'agent', 'trace': Suite(kind, [Contains('hello')], kind=kind)")
    for _ in range(2):
        assert run_json(cli, "eval", "--budget", "tokens_total<=45")["gates"][0]["value"] == 45


def test_a_relative_budget_compares_one_item_with_one_item(cli):
    add("hello")
    write("evals/a.py", GREETS)
    against = "--baseline", run_json(cli, "eval")["run_id"][:8], "--budget", "tokens_in=+10%"
    add("hello", reply("hello", tokens=(13, 5)))
    assert run_json(cli, "eval", *against)["gates"][0]["value"] == 11
    add(reply("hello", tokens=(12, 5)))
    assert verdicts(run_json(cli, "eval", *against, exit_code=5)) == [("tokens_in=+10%", False), ("baseline", True)]


def test_a_baseline_fails_only_on_a_drop_that_the_evidence_supports(cli, project):
    sums(wrong=0)
    run_json(cli, "eval", "--save-baseline", "base.json")
    saved = (project / "base.json").read_text()
    assert (
        json.loads(saved)["suites"]["sums"]["metrics"] == json.loads(FORMAT_1.read_text())["suites"]["sums"]["metrics"]
    )
    sums(wrong=3)
    (gate,) = run_json(cli, "eval", "--baseline", FORMAT_1)["gates"]
    assert gate["detail"] == "no drop that the evidence supports; one of about 19 points would have shown"
    sums(wrong=9)
    (gate,) = run_json(cli, "eval", "--baseline", "base.json", "--save-baseline", "base.json", exit_code=5)["gates"]
    assert gate["detail"] == "sums/EqualsExpected fell from 1.000 to 0.700"
    assert (project / "base.json").read_text() == saved


def test_a_small_suite_says_that_it_cannot_tell(cli):
    sums(wrong=3, cases=3)
    assert run_json(cli, "eval", "--baseline", FORMAT_1)["gates"][0]["detail"].startswith("cannot tell")


def test_stored_spans_are_compared_with_other_spans(cli):
    write("evals/a.py", GREETS)
    add(*["hello"] * 20)
    assert cli("evals", run_json(cli, "eval")["run_id"], "--save-baseline", "base.json").exit_code == 0
    add(*["bye"] * 2)
    run_json(cli, "eval", "--baseline", "base.json")
    add(*["bye"] * 18)
    run_json(cli, "eval", "--baseline", "base.json", exit_code=5)


def test_a_baseline_of_other_metrics_fails(cli):
    add("hello")
    write("evals/a.py", GREETS)
    assert verdicts(run_json(cli, "eval", "--baseline", FORMAT_1, exit_code=5)) == [("baseline", False)]
    sums(wrong=0)
    write("evals/b.py", GREETS)
    (gate,) = run_json(cli, "eval", "--baseline", FORMAT_1)["gates"]
    assert gate["detail"].endswith("; not in the baseline: greeting/Contains")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[1]", "not a baseline file"),
        ('{"format": 2}', "from a newer spanlab"),
        (
            '{"format": 1, "suites": {"s": {"items": 1, "figures": {}, "metrics": {"m": {"cases": {"a": [7]}}}}}}',
            "damaged",
        ),
    ],
)
def test_a_bad_baseline_file_is_named(cli, text, message):
    write("base.json", text, imports="")
    result = cli("eval", "--baseline", "base.json")
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
