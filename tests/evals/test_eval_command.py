import json
import os
import signal
import subprocess
import sys

import pytest

from spanlab.store import open_store
from tests.support import corpus
from tests.support.provider import Provider
from tests.support.suites import add, agent, counts, reply, run_json, write

GREETS = """
def greets(ctx): return "hello" in ctx.output
Suite("greeting", kind="llm", evaluators=[greets])
"""


@pytest.fixture
def judge(monkeypatch):
    def verdict(request):
        return json.dumps(
            {"reason": "As seen.", "score": 9 if "hello" in request.json["messages"][-1]["content"] else 2}
        )

    with Provider(default=verdict) as provider:
        for name, value in (provider.environment | {"SPANLAB_JUDGE": "gpt-5-mini"}).items():
            monkeypatch.setenv(name, value)
        yield provider


def test_init_gives_a_suite_that_runs(cli, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "set")
    assert cli("eval").exit_code == 4
    assert cli("init").exit_code == 0
    assert 'judge = "anthropic:claude-haiku-4-5"' in (project / "spanlab.toml").read_text()
    assert cli("eval").exit_code == 1
    add("hello")
    assert counts(run_json(cli, "eval")) == {"answers": (1, 1, 0, 0), "expect_completed": (1, 1, 0, 0)}


@pytest.mark.parametrize(("folder", "store"), [("elsewhere", "~/.spanlab"), ("project/part", "../.spanlab")])
def test_init_keeps_the_spans_so_far(cli, tmp_path, monkeypatch, folder, store):
    (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / folder)
    add("hello")
    cli("init")
    assert f'store = "{store}/spans.db"' in (tmp_path / folder / "spanlab.toml").read_text()
    assert run_json(cli, "eval")["items"] == 2


def test_init_keeps_what_exists(cli, project):
    write("pyproject.toml", '[tool.spanlab]\nsuites_path = "checks"\n', imports="")
    write("checks/starter.py", "mine", imports="")
    assert cli("init").stderr.splitlines()[:2] == ["Kept pyproject.toml", f"Kept checks{os.sep}starter.py"]
    assert (project / "checks/starter.py").read_text() == "mine"
    assert not (project / "spanlab.toml").exists()


def test_only_what_is_new_is_scored(cli):
    add("hello", "hello", "bye")
    write("evals/a.py", GREETS)
    first = run_json(cli, "eval")
    metric = first["suites"]["greeting"]["metrics"]["greets"]
    assert (first["items"], first["cached"], first["trend"], first["gates"]) == (3, 0, None, [])
    assert [metric["score"], *metric["interval"]] == pytest.approx([2 / 3, 0.2077, 0.9385], abs=1e-4)
    add("hello")
    second = run_json(cli, "eval", "--batch-size", 2)
    assert (second["items"], second["cached"], second["overall_score"]) == (4, 3, 0.75)
    assert second["suites"]["greeting"]["metrics"]["greets"]["failures"] == metric["failures"]
    assert run_json(cli, "eval", "--force")["cached"] == 0
    assert "Cache: 4 items" in cli("eval", "--cache-stats").stderr


def test_a_reused_score_belongs_to_its_run_but_counts_once_in_the_history(cli):
    add("hello", "hello")
    runs = []
    for word in "hello", "hello", "howdy", "hello":
        write("evals/a.py", GREETS.replace("hello", word))
        runs.append(run_json(cli, "eval")["run_id"])
    with open_store() as store:
        found = [[(score.value, score.cached) for score in store.scores(run_id=run)] for run in runs]
        assert found == [[(1, False)] * 2, [(1, True)] * 2, [(0, False)] * 2, [(1, True)] * 2]
        assert [score.value for score in store.scores()] == [1, 1, 0, 0, 1, 1]
        assert [len(store.scores(run_id=runs[1], **more)) for more in ({"limit": 1}, {"name": "other"})] == [1, 0]


def test_each_run_leaves_its_results_and_the_trend(cli, project):
    add(*["hello"] * 10)
    write("evals/a.py", GREETS)
    first = run_json(cli, "eval")
    write("evals/a.py", GREETS.replace("hello", "howdy"))
    second = run_json(cli, "eval")
    summary = json.loads((project / ".spanlab/results/summary.json").read_text())
    assert (summary["trend"]["outcome"], summary["trend"]["previous_run_id"]) == ("worse", first["run_id"])
    assert json.loads((project / ".spanlab/results" / summary["results"]).read_text()) == second
    assert len(list(project.glob(".spanlab/results/eval-*.json"))) == 2
    assert run_json(cli, "eval")["trend"]["outcome"] == "cannot tell"


@pytest.mark.parametrize(
    ("words", "items"),
    [
        ([], {"all": 3, "tagged": 2, "task": 1}),
        (["--suite", "tagged"], {"tagged": 2}),
        (["--tags", "live"], {"all": 2, "tagged": 1}),
        (["--exclude-tags", "live,slow"], {"all": 1, "tagged": 1}),
        (["--since", "1s", "--suite", "all,task"], {"all": 0, "task": 1}),
    ],
)
def test_options_narrow_the_suites(cli, words, items):
    add(reply("a", tags=["greeting"]), reply("b", tags=["greeting", "live"]), reply("c", tags=["live"]))
    write(
        "evals/a.py",
        """
        Suite("all", [Contains("a")], kind="llm")
        Suite("tagged", [Contains("a")], kind="LLM", tags=["greeting"])
        Suite("task", [Equals(None)], task=print, dataset=[Case(inputs="noise")], tags="slow")
        """,
    )
    assert {name: suite["items"] for name, suite in run_json(cli, "eval", *words)["suites"].items()} == items


def test_a_wrong_suite_name_suggests_the_right_one(cli):
    write("evals/a.py", GREETS)
    result = cli("eval", "--suite", "greting")
    assert (result.exit_code, result.stderr) == (4, "Error: No suite is named 'greting'. Did you mean 'greeting'?\n")


def test_suites_metrics_and_datasets_are_found_where_they_are_said_to_be(cli, project, monkeypatch):
    write("spanlab.toml", 'suites_path = "qa"\nmetrics_path = "measures"\nmin_score = 1', imports="")
    write("app.py", "def shout(text): return text.upper()")
    write(
        "measures/loud.py",
        """
        from dataclasses import dataclass
        def is_loud(ctx): return ctx.output.isupper()
        @dataclass
        class Longer(Evaluator):
            than: int
            def evaluate(self, ctx): return len(ctx.output) > self.than
        """,
    )
    write("qa/deep/cases.yaml", "cases:\n- inputs: ab\n  evaluators:\n  - Longer: 2\n", imports="")
    write("qa/deep/b.py", "from app import shout\nSuite('loud', ['is_loud'], task=shout, dataset='cases.yaml')")
    monkeypatch.chdir(project / "qa")
    assert counts(run_json(cli, "eval", exit_code=5)) == {"is_loud": (1, 1, 0, 0), "Longer": (0, 1, 0, 0)}
    listed = cli("eval", "-v").stderr
    assert all(text in listed for text in ("b.py", "loud: 1 run loaded", "metric is_loud", "metric Longer"))


@pytest.mark.parametrize(
    "line", ["from base import shared", "from .base import shared", "from evals.base import shared"]
)
def test_files_may_share_a_suite(cli, line):
    test = "\n@case(shared, input='a')\ndef test_{}(response): assert response"
    write("evals/base.py", "shared = Suite('shared', task=str)" + test.format("base"))
    for name in "a", "z":
        write(f"evals/{name}.py", line + test.format(name))
    cases = run_json(cli, "eval")["suites"]["shared"]["cases"]
    assert sorted(case["name"] for case in cases) == ["test_a", "test_base", "test_z"]


def test_a_folder_of_trace_files_is_scored_and_cached(cli, tmp_path):
    folder = corpus.files("vercel-ai-7", tmp_path)[0].parent
    add("hello")
    write("evals/a.py", "Suite('tools', [lambda ctx: ctx.span.error is None], kind='tool')")
    first, second = (run_json(cli, "eval", "--data-folder", folder) for _ in range(2))
    tools = [span for trace in corpus.traces("vercel-ai-7") for span in trace.tool_calls]
    assert counts(first) == counts(second) == {"lambda": (sum(not t.error for t in tools), len(tools), 0, 0)}
    assert (first["cached"], second["cached"], cli("count").stdout) == (0, len(tools), "1\n")


def test_a_folder_of_trace_files_names_the_suites_that_it_leaves_out(cli, tmp_path):
    folder = corpus.files("vercel-ai-7", tmp_path)[0].parent
    cli("import", folder)
    write("evals/a.py", "Suite('tools', [lambda ctx: True], kind='tool')")
    shouts = "Suite('shouts', task=lambda text: text.upper(), dataset=[Case(inputs='a', expected_output='A')])"
    write("evals/b.py", f"from pydantic_evals import Case\n{shouts}")
    assert cli("eval", "--save-baseline", "b.json").exit_code == 0
    result = cli("eval", "--data-folder", folder, "--baseline", "b.json")
    assert "leaves out the suites with a task: shouts" in result.stderr
    assert "not scored now: shouts" in " ".join(result.stdout.split())


def test_a_dry_run_counts_the_judge_calls_and_makes_none(cli, judge):
    add("hello", "bye")
    write("evals/a.py", GREETS.replace("[greets]", "[greets, Judge('kind', votes=3)]"))
    (suite,) = run_json(cli, "eval", "--dry-run")["suites"]
    assert (suite["items"], suite["to_score"], suite["judge_calls"], judge.requests) == (2, 4, 6, [])
    assert 0 < suite["judge_cost_usd"] < 0.01
    run_json(cli, "eval")
    add("more")
    (suite,) = run_json(cli, "eval", "--dry-run")["suites"]
    assert (suite["cached"], suite["judge_calls"], len(judge.requests)) == (4, 3, 6)


def test_a_dry_run_needs_no_judge_and_runs_no_task(cli):
    write("evals/a.py", "Suite('s', [Judge()], task=exit, dataset=[Case(inputs=1)], repeat=4)")
    assert run_json(cli, "eval", "--dry-run")["judge_calls"] == 4


def test_the_same_answer_is_judged_once(cli, judge):
    for answer, calls in ("hello", 1), ("hello", 1), ("bye", 2):
        write("evals/a.py", f"Suite('s', [Judge()], task=lambda _: '{answer}', dataset=[Case(inputs='Hi')])")
        assert run_json(cli, "eval")["overall_score"] == (0.9 if answer == "hello" else 0.2)
        assert len(judge.requests) == calls


def test_parallel_runs_closures_in_other_processes(cli):
    add(*["hello"] * 3, "bye")
    write(
        "evals/a.py",
        """
        import os
        def has(word): return lambda ctx: EvaluationReason(word in ctx.output, str(os.getpid()))
        Suite("s", [has("hello")], kind="llm")
        """,
    )
    assert counts(run_json(cli, "eval", "--parallel", 2)) == {"lambda": (3, 4, 0, 0)}
    with open_store() as store:
        assert str(os.getpid()) not in {score.reason for score in store.scores()}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_and_a_rerun_pay_for_nothing_twice(cli, judge):
    add(*(f"hello {n}" for n in range(6)))
    write("evals/a.py", "Suite('s', [Judge()], kind='llm', concurrency=1)")
    answer = judge.default

    def interrupt(request):
        process.send_signal(signal.SIGINT)
        process.wait(20)
        return answer(request)

    judge.add(answer, answer, answer, interrupt)
    process = subprocess.Popen([sys.executable, "-m", "spanlab", "eval"], stderr=subprocess.PIPE, text=True)
    assert "Interrupted" in process.communicate()[1]
    assert process.returncode == 130
    report = run_json(cli, "eval")
    assert (report["items"], report["cached"], len(judge.requests)) == (6, 3, 4 + 3)
    assert [run["result"] for run in run_json(cli, "evals")["runs"]] == ["done", "unfinished"]


def test_judge_scores_recent_calls_and_evals_shows_them(cli, judge):
    add("too old", "bye", "hello", agent())
    report = run_json(cli, "judge", "-l", 2, "-c", "conciseness", "-c", "Is kind")
    assert counts(report) == {"conciseness": (1, 2, 0, 0), "Is kind": (1, 2, 0, 0)}
    assert report["judge_cost_usd"] > 0
    history = run_json(cli, "evals")
    assert [(run["run_id"], run["kind"], run["items"]) for run in history["runs"]] == [(report["run_id"], "judge", 2)]
    assert [(m["mean"], m["minimum"], m["maximum"]) for m in history["metrics"]] == [
        (pytest.approx(0.55), 0.2, 0.9)
    ] * 2
    shown = run_json(cli, "evals", report["run_id"][:6], "--failed", "--name", "Is kind")
    assert [(score["value"], score["reason"]) for score in shown.pop("scores")] == [(0.2, "As seen.")]
    assert {name: shown[name] for name in report} == report
    assert run_json(cli, "judge", "-l", 0)["items"] == 3
    with open_store() as store:
        assert all(store.trace(score.judge_trace_id).root.from_judge for score in store.scores())
