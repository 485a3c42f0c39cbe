"""Checks that were written and not made, or made and not looked at."""

import pytest

from spanlab.evals import load_dataset
from tests.support.suites import add, counts, run_json, write

SUITE = """
s = Suite("s", task=str.upper)

@case(s, input="a")
def test_real(response): assert response == "A"
"""


@pytest.mark.parametrize("command", [("test", "run", "evals/t.py"), ("eval",)])
def test_a_test_with_no_case_is_named_and_fails_the_run(cli, command):
    more = "def test_lost(): assert False\nclass TestOld:\n    async def test_too(self): assert False\n"
    write("evals/t.py", SUITE + more)
    report = run_json(cli, *command, exit_code=5)
    assert (report["passed"], counts(report)) == (False, {"assertions": (1, 1, 0, 0)})
    assert "no @case on test_lost, TestOld.test_too." in cli(*command).stderr


def test_evaluators_data_and_pytests_own_files_are_not_lost_tests(cli):
    more = """
test_inputs = ["a"]
def test_upper(ctx): return ctx.output.isupper()
def test_helper(): ...
test_helper.__test__ = False
Suite("t", [metric(name="upper")(test_upper)], task=str.upper, dataset=[Case(inputs="b")])
"""
    write("evals/t.py", SUITE + more)
    write("evals/test_plain.py", "def test_plain(): assert False")
    assert run_json(cli, "eval")["passed"]
    alone = cli("test", "run", "evals/test_plain.py")
    assert (alone.exit_code, "test functions were not run" in alone.stderr) == (4, True)


PASS, FAIL, ERROR, SKIP = (1, 1, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)
INNER = """
def yes(ctx): return True
def no(ctx): return EvaluationReason(False, "too rude")
def down(ctx): raise OSError("no judge")
def skip(ctx): raise Skip
"""
BODIES = {
    "MAKE(no)": FAIL,
    "report = MAKE(no); print(report)": FAIL,
    "MAKE(no); return True": FAIL,
    "MAKE(skip); MAKE(no); MAKE(yes)": FAIL,
    "MAKE(down)": ERROR,
    "MAKE(yes)": PASS,
    "assert not MAKE(no)": PASS,
    "assert MAKE(no).scores[0].reason == 'too rude'": PASS,
    "return bool(MAKE(no) or MAKE(yes))": PASS,
    "return MAKE(yes)": PASS,
    "return MAKE(no)": FAIL,
    "return MAKE(down)": ERROR,
    "return MAKE(skip)": SKIP,
}


@pytest.mark.parametrize("make", ["evaluate", "spanlab.score"])
@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_report_made_in_an_evaluator_is_its_verdict_unless_it_was_read(cli, make, define):
    add("Hi")
    bodies = [body.replace("MAKE(", f"{make}(ctx.trace, ") for body in BODIES]
    functions = "".join(f"{define} f{n}(ctx) -> None: {body}\n" for n, body in enumerate(bodies))
    names = [f"f{n}" for n in range(len(bodies))]
    write("evals/t.py", f"{INNER}{functions}Suite('s', [{', '.join(names)}], kind='llm')")
    report = run_json(cli, "eval", exit_code=5)
    assert {body: counts(report)[name] for body, name in zip(BODIES, names, strict=True)} == BODIES
    reasons = {one["reason"] for m in report["suites"]["s"]["metrics"].values() for one in m["failures"]}
    assert reasons == {"no: too rude", "down: OSError: no judge"}


@pytest.mark.parametrize(("tail", "exit_code", "said"), [("", 5, "no: too rude"), (".passed", 3, "Put `assert`")])
def test_a_case_that_drops_a_failing_report_does_not_pass(cli, tail, exit_code, said):
    write("t.py", f"{INNER}{SUITE}@case(s, input='b')\ndef test_drops(trace): evaluate(trace, no){tail}")
    done = cli("test", "run", "t.py")
    assert (done.exit_code, said in done.output) == (exit_code, True)


@pytest.mark.parametrize(
    ("body", "exit_code"),
    [("expect_visited('none')", 3), ("assert expect_visited('none')", 5), ("evaluate(trace, expect_completed())", 0)],
)
def test_an_expectation_that_is_never_run_is_no_pass(cli, body, exit_code):
    write("t.py", f"@case(Suite('s', task=str), input='b')\ndef test_it(trace):\n    {body}")
    assert cli("test", "run", "t.py").exit_code == exit_code
    add("Hi")
    write("u.py", f"def it(ctx):\n    trace = ctx.trace\n    {body}\nSuite('s', [it], kind='llm')")
    assert cli("test", "run", "u.py").exit_code == (exit_code and 5)


ANALYSED = """
cases: [{inputs: a, expected_output: A}, {inputs: b, expected_output: A}, {inputs: crash, expected_output: A}]
evaluators: [EqualsExpected]
report_evaluators: [ConfusionMatrixEvaluator, Share]
"""
SHARE = """
from dataclasses import dataclass
from pydantic_evals.reporting.analyses import ScalarResult

@dataclass
class Share(ReportEvaluator):
    async def evaluate(self, ctx):
        passes = sum(case.assertions["EqualsExpected"].value for case in ctx.report.cases)
        return ScalarResult(title="Share", value=passes / (len(ctx.report.cases) + len(ctx.report.failures)))
"""
UP = "def up(text): return {'a': 'A', 'b': 'B'}[text]\nSuite('s', task=up, dataset='d.yaml')"


def test_report_evaluators_find_what_they_do_under_pydantic_evals(cli, project):
    write("d.yaml", ANALYSED, imports="")
    write("metrics/share.py", SHARE)
    write("t.py", UP)
    report = run_json(cli, "test", "run", "t.py", "--report", "markdown=r.md", exit_code=5)
    names = {}
    exec((project / "metrics/share.py").read_text() + UP, names)
    theirs = load_dataset("d.yaml", custom_evaluator_types=[names["Share"]]).evaluate_sync(names["up"], progress=False)
    assert report["suites"]["s"]["analyses"] == [one.model_dump() for one in theirs.analyses]
    assert len(theirs.analyses) == 2
    assert "| A | 1 | 1 |" in (project / "r.md").read_text("utf-8")
    assert "s: Share 0.3333" in cli("evals", report["run_id"]).stdout


def test_a_comparison_has_each_variants_analyses_and_fails_with_a_report_evaluator(cli):
    write("t.py", UP)
    words = "compare", "--dataset", "d.yaml", "--candidate", "t.py:up"
    write("d.yaml", ANALYSED.replace(", Share", ""), imports="")
    assert [one["matrix"] for one in run_json(cli, *words)["analyses"]["t.py:up"]] == [[[1, 1], [0, 0]]]
    assert "t.py:up: Confusion Matrix" in cli(*words).stdout
    write("d.yaml", ANALYSED.replace("Share", "{ROCAUCEvaluator: {score_key: x, positive_from: labels}}"), imports="")
    (gate,) = run_json(cli, *words, exit_code=5)["gates"]
    assert (gate["name"], "ROCAUCEvaluator: ValueError" in gate["detail"]) == ("report evaluator", True)
