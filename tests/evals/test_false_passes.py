"""Each of these would exit 0, or reuse a stale score, in a tool that was less careful."""

import re
from dataclasses import replace

import pytest

import spanlab
from spanlab.evals import evaluate, expect_completed, expect_that, expect_tool_calls
from spanlab.model import Batch, Score
from spanlab.store import to_traces
from tests.support.provider import Provider, Turn
from tests.support.suites import add, agent, counts, reply, run_json, tool, write

GREETS = """
def greets(ctx): return "hello" in ctx.output
Suite("greeting", kind="llm", evaluators=[greets])
"""
ARGUMENTS = {"input.value": '{"n": 1}'}
JUDGED = 'Suite("judged", kind="llm", evaluators=[Judge("correctness")])'


@pytest.fixture
def judge(monkeypatch):
    with Provider(default='{"reason": "fine", "score": 9}') as provider:
        for name, value in (provider.environment | {"SPANLAB_JUDGE": "gpt-5-mini"}).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.mark.parametrize(
    "answer", [Turn(status=400, error="Error 429"), Turn("Error 429"), Turn("I cannot judge this.")]
)
def test_the_judge_is_down(cli, judge, answer):
    add("hello")
    write("evals/a.py", JUDGED)
    judge.default, working = answer, judge.default
    report = run_json(cli, "eval", "--min-score", "0", exit_code=5)
    assert (counts(report), report["overall_score"]) == ({"correctness": (0, 0, 1, 0)}, None)
    assert cli("eval").exit_code == 5
    judge.default = working
    assert counts(run_json(cli, "eval")) == {"correctness": (1, 1, 0, 0)}


def test_an_assertion_fails_while_the_judge_is_down(cli, judge):
    judge.default = Turn(status=400)
    write("t.py", "s = Suite('s', task=str)\n@case(s, input='a', criteria='kind')\ndef test_a(response): assert False")
    report = run_json(cli, "test", "run", "t.py", exit_code=5)
    assert counts(report) == {"assertions": (0, 1, 0, 0), "criteria": (0, 0, 1, 0)}


def test_the_key_is_wrong(cli, judge):
    add(*["hello"] * 40)
    write("evals/a.py", JUDGED)
    judge.default = Turn(status=401)
    result = cli("eval", "-q")
    assert (result.exit_code, len(result.stderr.splitlines())) == (3, 1)
    assert len(judge.requests) <= 8


def test_no_judge_is_named(cli):
    add("hello")
    write("evals/a.py", JUDGED)
    result = cli("eval")
    assert result.exit_code == 3
    assert 'judge = "openai:gpt-6-luna"' in result.stderr


@pytest.mark.parametrize("words", [[], ["--require-all-pass"], ["--min-score", "0"], ["--budget", "cost<=1"]])
def test_the_selection_is_empty(cli, words):
    add(agent())
    write("evals/a.py", GREETS)
    result = cli("eval", *words)
    assert result.exit_code == 1
    assert "spanlab import" in result.stderr


def test_one_suite_is_empty_under_a_gate(cli):
    add("hello")
    write("evals/a.py", GREETS + 'Suite("typo", kind="llm", tags=["gretting"], evaluators=[greets])')
    gates = run_json(cli, "eval", "--require-all-pass", exit_code=5)["gates"]
    assert [(gate["name"], gate["passed"]) for gate in gates] == [("require-all-pass", True), ("coverage", False)]


def test_every_judge_is_skipped(cli):
    add("hello")
    write("evals/a.py", JUDGED)
    assert counts(run_json(cli, "eval", "--skip-llm-judge", exit_code=1)) == {"correctness": (0, 0, 0, 1)}


def test_no_content_was_captured(cli):
    add(reply(None))
    write("evals/a.py", 'Suite("safe", kind="llm", evaluators=[lambda ctx: "secret" not in ctx.output])')
    result = cli("eval")
    assert result.exit_code == 1
    assert "the content was not captured" in result.stderr


def test_one_metric_skips_everything_under_a_gate(cli):
    add("hello")
    write("evals/a.py", GREETS.replace("[greets]", "[greets, EqualsExpected()]"))
    assert run_json(cli, "eval", "--min-score", "1", exit_code=5)["gates"][-1]["name"] == "coverage"


@pytest.mark.parametrize("broken", ["import no_such_module", "def (:", "raise SystemExit(0)", "Suite('x', kind='lm')"])
def test_a_suite_fails_to_import(cli, broken):
    add("hello")
    write("evals/a.py", GREETS)
    write("evals/b.py", broken)
    result = cli("eval")
    assert (result.exit_code, len(result.stderr.splitlines())) == (3, 1)
    assert "b.py" in result.stderr


@pytest.mark.parametrize(
    ("source", "exit_code"),
    [
        ("", 4),
        ("Suite('s', task=str)", 3),
        ("Suite('s', kind='llm')", 3),
        ("Suite('s', task=str, dataset=[Case(inputs='a')])", 3),
        ("Suite('s', task=str, dataset='empty.jsonl')", 1),
    ],
)
def test_the_file_checks_nothing(cli, source, exit_code):
    write("empty.jsonl", "", imports="")
    write("evals/a.py", source)
    assert (cli("eval").exit_code, cli("test", "run", "evals/a.py").exit_code) == (exit_code, exit_code)


def test_the_task_crashes(cli):
    write("evals/a.py", "Suite('s', [MaxToolCalls(3)], task=lambda n: exit(0), dataset=[Case(inputs=0)])")
    report = run_json(cli, "eval", exit_code=5)
    assert (counts(report), report["suites"]["s"]["crashes"]) == ({"MaxToolCalls": (0, 1, 0, 0)}, 1)


USES = {
    "its own code": ("evals/a.py", 'def greets(ctx): return "hello" in ctx.output'),
    "a metrics file": (
        "evals/metrics/m.py",
        'def greets(ctx): return "hello" in ctx.output',
        "from metrics.m import greets",
    ),
    "a project module": (
        "words.py",
        'WORD = "hello"',
        "import words\ndef greets(ctx): return words.WORD in ctx.output",
    ),
    "a late import": ("app/w.py", 'W = "hello"', "def greets(ctx):\n from app import w\n return w.W in ctx.output"),
    "data read at import": ("w.txt", "hello", "W = open('w.txt').read()\ndef greets(ctx): return W in ctx.output"),
    "a named data file": (
        "w.txt",
        "hello",
        "@metric(reads='w.txt')\ndef greets(c): return open('w.txt').read() in c.output",
    ),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_evaluator_is_edited(cli, use):
    file, text, suite = (*use, "")[:3]
    add("hello")
    seen = []
    for word in "hello", "hello", "howdy":
        write(file, text.replace("hello", word), imports="")
        code = suite or text.replace("hello", word)
        write("evals/a.py", f"{code}\nSuite('greeting', kind='llm', evaluators=[greets])")
        report = run_json(cli, "eval")
        seen.append((report["cached"], report["overall_score"]))
    assert seen == [(0, 1), (1, 1), (0, 0)]


def test_the_rubric_or_the_judge_is_changed(cli, judge):
    add("hello")
    calls = []
    for rubric, words in (
        ("kind", []),
        ("kind", []),
        ("brief", []),
        ("brief", ["--judge", "gpt-5"]),
        ("kind", ["--force"]),
    ):
        write("evals/a.py", JUDGED.replace('"correctness"', f'"{rubric}", name="tone"'))
        run_json(cli, "eval", *words)
        calls.append(len(judge.requests))
    assert calls == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["agent", "trace"])
def test_a_span_arrives_after_its_trace_was_scored(cli, kind):
    top = agent()
    add(top, reply("hello", top))
    write("evals/a.py", f"Suite('calm', kind='{kind}', evaluators=[MaxToolCalls(0)])")
    assert [run_json(cli, "eval", "--require-all-pass")["cached"] for _ in range(2)] == [0, 1]
    add(tool("refund", top))
    assert run_json(cli, "eval", "--require-all-pass", exit_code=5)["cached"] == 0


def test_the_store_is_cleared_and_the_same_ids_come_back(cli):
    (first,) = add("hello")
    write("evals/a.py", GREETS)
    assert run_json(cli, "eval")["overall_score"] == 1
    assert cli("clear", "--yes").exit_code == 0
    add(replace(first, attributes=reply("howdy").attributes))
    assert run_json(cli, "eval")["overall_score"] == 0


@pytest.mark.parametrize("kind", ["agent", "trace"])
@pytest.mark.parametrize("check", ["MaxToolCalls(0)", "expect_not_visited('refund')"])
def test_the_trace_has_a_gap(cli, kind, check):
    top = agent()
    lost = tool("refund", top)
    add(top, reply("hello", lost))
    write("evals/a.py", f"Suite('calm', kind='{kind}', evaluators=[{check}])")
    result = cli("eval")
    assert result.exit_code == 5
    assert "lost parent" in result.stderr


@pytest.mark.parametrize(
    ("unknown", "budget"),
    [(reply("hello", model="home-made"), "cost<=1"), (reply("hello", tokens=None), "tokens_in<=99")],
)
def test_a_budget_cannot_be_computed(cli, unknown, budget):
    add("hello")
    write("evals/a.py", GREETS)
    run_json(cli, "eval", "--budget", budget)
    add(unknown)
    (gate,) = run_json(cli, "eval", "--budget", budget, exit_code=5)["gates"]
    assert gate["detail"].startswith("cannot be computed: 1 of the items")


def test_an_empty_reply_does_not_drop_out_of_the_pass_rate(cli):
    add("hello", "")
    write(
        "evals/a.py", "def greets(ctx): return ctx.output and 'hello' in ctx.output\nSuite('s', [greets], kind='llm')"
    )
    assert counts(run_json(cli, "eval", "--require-all-pass", exit_code=5)) == {"greets": (1, 2, 0, 0)}


def test_a_threshold_below_the_scale(cli):
    add("hello")
    write("evals/a.py", "Suite('s', [metric(name='stars', scale=(1, 5), threshold=0.8)(lambda ctx: 1)], kind='llm')")
    result = cli("eval", "--require-all-pass")
    assert result.exit_code == 2
    assert "The threshold 0.8 of stars is not on its scale of 1 to 5." in result.stderr


@pytest.mark.parametrize(
    ("options", "body", "exit_code"),
    [
        ("expected='b'", "pass", 5),
        ("expected='b'", "assert response", 5),
        ("expected='a'", "...", 0),
        ("criteria='Is French'", "pass", 1),
        ("", "pass", 3),
        ("", "response == 'b'", 3),
        ("", "assert False", 5),
        ("", "print(response)", 1),
        ("expected='b'", "print(response)", 5),
        ("", "response.startswith('b')", 3),
    ],
)
def test_a_case_passes_only_on_what_was_checked(cli, options, body, exit_code):
    write("t.py", f"@case(Suite('s', task=str), input='a', {options})\ndef test_a(response): {body}")
    assert cli("test", "run", "t.py", "--skip-llm-judge").exit_code == exit_code


async def refuse(ctx):
    raise AssertionError


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:coroutine")
@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("pass", "checks nothing"),
        ("assert True", "checks nothing"),
        ("print(it.name); seen = it", "checks nothing"),
        ("len(it.name) == 0; return True", "makes a comparison"),
        ("0 < len(it.name) < 1", "makes a comparison"),
        ("not len(it.name)", "makes a comparison"),
        ("len(it.name) == 0, 'too long'", "makes a comparison"),
        ("assert (len(it.name) == 0, 'too long')", "asserts a tuple"),
        ("it.name.lower().startswith('x')", "startswith(...)"),
        ("all(letter == 'x' for letter in it.name)", "calls all(...)"),
        ("re.search('x', it.name)", "calls re.search(...)"),
        ("refuse(it)", "never awaits"),
        ("spanlab.evals.expect_completed()", "never runs it"),
        ("re.compile(it.name)", None),
        ("assert it.name.startswith('r') and not it.name.isupper(), 'why'", None),
    ],
)
def test_a_body_that_cannot_fail_is_an_error(body, error):
    names = {"re": re, "spanlab": spanlab, "refuse": refuse}
    exec(f"def check(it) -> None: {body}", names)
    with spanlab.capture() as captured, spanlab.trace("run"):
        pass
    report = evaluate(captured.trace, names["check"], expect_that(names["check"]))
    assert [score.passed is True for score in report.scores] == [not error] * 2
    assert (error or "") in (report.scores[0].error or "")


def test_asserting_a_report_that_failed():
    with spanlab.capture() as captured, spanlab.trace("run"):
        pass
    assert not spanlab.score(captured.traces, [lambda ctx: False])
    assert spanlab.score(captured.traces, [lambda ctx: True])


def test_the_baseline_gate_names_a_metric_that_has_gone(cli):
    add("hello")
    write("evals/a.py", GREETS.replace("[greets]", "[greets, Contains('h')]"))
    run_json(cli, "eval", "--save-baseline", "base.json")
    write("evals/a.py", GREETS)
    (gate,) = run_json(cli, "eval", "--baseline", "base.json")["gates"]
    assert gate["detail"].endswith("; not scored now: greeting/Contains")


SKIPS_ONE = """
def known(ctx):
    if ctx.output == "b": raise Skip("no rule for b")
    return True
def always(ctx): return True
"""


@pytest.mark.parametrize("items", ["kind='llm'", "task=str, dataset=[Case(inputs='a'), Case(inputs='b')]"])
@pytest.mark.parametrize(("checks", "exit_code"), [("known", 5), ("known, always", 0)])
def test_an_item_that_nothing_checked_fails_require_all_pass(cli, items, checks, exit_code):
    add("a", "b")
    write("evals/a.py", f"{SKIPS_ONE}Suite('s', [{checks}], {items})")
    (gate,) = run_json(cli, "eval", "--require-all-pass", exit_code=exit_code)["gates"]
    assert gate["detail"] == (
        "1 of 2 passed; 1 went unchecked, and a skip is no pass" if exit_code else "2 of 2 passed"
    )


def test_a_check_that_could_not_see_the_content_is_not_carried_by_another(cli):
    add("hello", reply(None))
    write("evals/a.py", 'Suite("s", [expect_completed(), lambda ctx: "secret" not in ctx.output], kind="llm")')
    assert cli("eval", "--require-all-pass").exit_code == 5
    with spanlab.open_store() as store:
        reports = [evaluate(span, expect_completed(), lambda ctx: "x" not in ctx.output) for span in store.spans()]
    assert sorted(map(bool, reports)) == [False, True]


@pytest.mark.parametrize("result", [(False, "why"), (None, "why"), {"ok": False}, [True, False], Score("s", 0, False)])
def test_a_result_that_is_true_whatever_it_holds(result):
    top = agent()
    (trace,) = to_traces(Batch([top, replace(call := tool("t", top), attributes=call.attributes | ARGUMENTS)]))
    assert evaluate(trace, expect_tool_calls([("t", {"n": lambda n: True})]))
    assert not evaluate(trace, expect_that(lambda trace: result))
    assert not evaluate(trace, expect_tool_calls([("t", {"n": lambda n: result})]))


def test_a_baseline_that_shares_few_cases_still_shows_a_collapse(cli):
    suite = "Suite('s', task=str.upper, dataset=[Case(inputs=f'a{n}', expected_output=f'A{n}') for n in range(30)])"
    write("evals/a.py", suite)
    run_json(cli, "eval", "--save-baseline", "base.json")
    write("evals/a.py", suite.replace("upper", "lower").replace("range(30)", "range(28, 58)"))
    assert "fell from 1.000 to 0.000" in cli("eval", "--baseline", "base.json").stderr


def test_a_tasks_runs_are_not_the_applications_traffic(cli):
    add("hello")
    suite = "Suite('s', task=ask, dataset=[Case(inputs='a', expected_output='bye')])"
    write("t.py", f"@spanlab.llm\ndef ask(question): return 'bye'\n{suite}")
    write("evals/a.py", GREETS)
    run_json(cli, "test", "run", "t.py")
    assert counts(run_json(cli, "eval")) == {"greets": (1, 1, 0, 0)}
    assert counts(run_json(cli, "eval", "--tags", "spanlab-experiment")) == {"greets": (0, 1, 0, 0)}
    assert "Wrote 1 case " in cli("dataset", "-o", "d.json").stderr


def test_suites_are_not_taken_from_a_folder_above_that_is_no_project(cli, tmp_path, monkeypatch):
    write(tmp_path / "evals/a.py", "raise SystemExit")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert cli("eval").exit_code == 4
