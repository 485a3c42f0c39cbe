import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

import spanlab
from spanlab.model import ConfigError, UsageError
from tests.support.judging import PRICES, provider_fixture, sections  # noqa: F401
from tests.support.provider import Turn

pytestmark = pytest.mark.usefixtures("provider")


def doubling(count):
    cases = [Case(name=f"n{n}", inputs=n, expected_output=2 * n) for n in range(1, count + 1)]
    return Dataset(name="doubling", cases=cases, evaluators=[EqualsExpected()])


def right(n):
    return 2 * n


def odd_only(n):
    return 2 * n if n % 2 else 0


def models_and_judge(request):
    """`good` answers well, any other model badly, and the judge can tell."""
    if (model := request.json["model"]) == "referee":
        return f"Score: {10 if sections(request)['output'].startswith('good') else 0}"
    return f"{model} answer"


def test_a_real_gap_names_a_winner_and_lists_the_cases():
    result = spanlab.compare(doubling(20), {"old": odd_only, "new": right}, runs=2)
    assert (result.winner, result.leader, result.runs_planned, result.runs_made) == ("new", "new", 80, 80)
    assert result.verdict == "new is better than old, by 50 points (95% interval 21.1 to 69.8)."
    rows = [(v.rank, v.name, v.mean, v.pass_hat_k, v.runs, v.errors, v.cost_usd) for v in result.variants]
    assert rows == [(1, "new", 1, {"1": 1, "2": 1}, 40, 0, None), (2, "old", 0.5, {"1": 0.5, "2": 0.5}, 40, 0, None)]
    (contrast,) = result.contrasts
    assert (set(contrast.better_cases), contrast.worse_cases) == ({f"n{n}" for n in range(2, 21, 2)}, ())
    assert len({run.attempt.trace_id for run in result.runs}) == 80


def test_a_leader_without_evidence_is_no_winner():
    result = spanlab.compare(doubling(6), {"old": odd_only, "new": right})
    assert (result.winner, result.leader, result.passed) == (None, "new", True)
    assert result.verdict.startswith("Cannot tell: new leads old by 50 points")
    assert "more cases would settle it" in result.verdict


def test_a_winner_must_beat_every_other_variant():
    result = spanlab.compare(doubling(30), [odd_only, right, right])
    assert result.winner is None
    assert [variant.rank for variant in result.variants] == [1, 1, 3]
    assert [contrast.outcome for contrast in result.contrasts] == ["better", "better", "cannot tell"]


def test_the_seed_decides_the_order_and_variants_take_turns():
    def order(seed):
        calls = []
        variants = {name: lambda n, name=name: calls.append((n, name)) for name in "ab"}
        spanlab.compare(doubling(8), variants, seed=seed, concurrency=1)
        return calls

    first = order(1)
    assert first == order(1) != order(2)
    assert "".join(name for _, name in first) == "abba" * 4
    assert [n for n, _ in first[::2]] == [n for n, _ in first[1::2]] != list(range(1, 9))


@pytest.mark.parametrize(
    ("rival", "early_stop", "winner", "stopped", "made"),
    [(odd_only, True, "new", "settled", 100), (right, True, None, "futile", 200), (odd_only, False, "new", None, 500)],
)
def test_early_stopping(rival, early_stop, winner, stopped, made):
    result = spanlab.compare(doubling(250), {"old": rival, "new": right}, early_stop=early_stop, seed=3)
    assert (result.winner, result.stopped, result.runs_planned, result.runs_made) == (winner, stopped, 500, made)
    assert any("Stopped early" in note for note in result.notes) == early_stop


def test_a_crash_counts_against_the_variant():
    result = spanlab.compare(doubling(10), {"fragile": lambda n: 2 * n // (n % 2), "sound": right})
    fragile = result.variants[1]
    assert (fragile.name, fragile.mean, fragile.errors, fragile.judge_errors) == ("fragile", 0.5, 5, 0)
    assert "fragile scored 0 for crashing in 5 of 10 runs (ZeroDivisionError" in result.notes[0]


def test_a_judges_error_is_never_a_score(provider):
    provider.default = lambda request: "Score: 9" if sections(request)["output"] == "a" else Turn(status=400)
    result = spanlab.compare([f"question {n}" for n in range(10)], {"a": lambda _: "a", "b": lambda _: "b"})
    assert [(v.name, v.mean, v.errors, v.judge_errors) for v in result.variants] == [
        ("a", 0.9, 0, 0),
        ("b", None, 0, 10),
    ]
    assert (result.winner, result.passed) == (None, False)


def test_the_cost_cap_holds_and_the_run_can_be_resumed(provider, project):
    (project / "spanlab.toml").write_text(PRICES)
    provider.default = models_and_judge
    questions = [f"question {n}" for n in range(10)]
    first = spanlab.compare(questions, ["good", "bad"], max_cost=0.0003)
    assert (first.stopped, first.runs_made, first.cost_usd) == ("cost", 6, pytest.approx(12 * 22e-6))
    rest = spanlab.compare(questions, ["good", "bad"], resume=first.run_id)
    assert (rest.run_id, rest.runs_made, rest.winner, len(provider.requests)) == (first.run_id, 20, "good", 40)
    with pytest.raises(UsageError, match="other cases"):
        spanlab.compare(questions[1:], ["good", "bad"], resume=first.run_id)


def test_a_cap_is_refused_for_a_model_with_no_price(provider):
    with pytest.raises(ConfigError, match="the cost of homemade is unknown"):
        spanlab.compare(doubling(10), ["homemade"], max_cost=1)
    assert len(provider.requests) == 1


def test_outputs_are_not_reused_between_comparisons():
    calls = []
    for _ in range(2):
        spanlab.compare(doubling(3), {"only": calls.append})
    assert len(calls) == 6


def test_the_cheapest_variant_that_is_as_good(provider, project):
    (project / "spanlab.toml").write_text(PRICES + "[prices.good-dear]\ninput = 50\n[prices.bad]\ninput = 0.01\n")
    provider.default = models_and_judge
    result = spanlab.compare("Hello", ["good-dear", "good-cheap", "bad"], runs=6)
    assert (result.leader, result.winner, result.cheapest) == ("good-dear", None, "good-cheap")
    assert (result.variants[1].cost_usd, result.variants[1].tokens) == (pytest.approx(22e-6), 17)


def test_a_model_gets_the_conversation_that_a_dataset_recorded(provider):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    case = Case(inputs="And now?", metadata={"system": "Be brief.", "history": history, "parameters": {"seed": 4}})
    spanlab.compare([case], ["good"], runs=1, evaluators=lambda ctx: True)
    messages = [{"role": "system", "content": "Be brief."}, *history, {"role": "user", "content": "And now?"}]
    assert provider.requests[0].json == {"model": "good", "messages": messages, "seed": 4}


def test_ab_from_the_command_line_with_every_report(cli, provider, project):
    provider.default = models_and_judge
    reports = [word for kind in ("html", "junit", "markdown", "csv") for word in ("--report", f"{kind}=out.{kind}")]
    done = cli("ab", "<b>Hi</b>", "--model-a", "bad", "--model-b", "good", "--format", "json", *reports)
    report = json.loads(done.stdout)
    assert (done.exit_code, report["winner"], report["runs_made"]) == (0, "good", 10)
    assert [(row["name"], row["mean"], row["pass_hat_k"]["5"]) for row in report["variants"]] == [
        ("good", 1, 1),
        ("bad", 0, 0),
    ]
    assert "<b>Hi" not in (page := (project / "out.html").read_text(encoding="utf-8"))
    assert report["verdict"] in page
    assert ElementTree.parse(project / "out.junit").getroot().get("failures") == "0"
    assert "| 🏆 good |" in (project / "out.markdown").read_text(encoding="utf-8")
    assert (project / "out.csv").read_text().splitlines()[1].startswith("1,good,1.0,")


def test_the_trophy_needs_evidence(cli, provider):
    provider.default = models_and_judge
    assert "🏆" in cli("compare", "-p", "Hi", "-m", "good,bad", "-r", "5").stdout
    unsure = cli("compare", "-p", "Hi", "-m", "good,bad", "-r", "3").stdout
    assert "🏆" not in unsure
    assert "Cannot tell: good leads bad" in unsure


def test_resume_needs_only_the_runs_id(cli, provider, project):
    (project / "spanlab.toml").write_text(PRICES)
    provider.default = models_and_judge
    first = json.loads(cli("compare", "-p", "Hi", "-m", "good,bad", "--max-cost", "0.0002", "--format", "json").stdout)
    rest = json.loads(cli("compare", "--resume", first["run_id"][:8], "--format", "json").stdout)
    assert (first["runs_made"] < 10, rest["runs_made"], rest["winner"]) == (True, 10, "good")
    assert sum(request.json["model"] != "referee" for request in provider.requests) == 10


def test_every_variant_must_meet_the_gates(cli, provider, project):
    provider.default = models_and_judge
    (project / "cases.csv").write_text("input\n" + "".join(f"question {n}\n" for n in range(10)))
    run = lambda *words: cli("compare", "--dataset", "cases.csv", *words).exit_code  # noqa: E731
    assert run("-m", "good", "--budget", "pass_rate>=95%", "--save-baseline", "base.json") == 0
    assert run("-m", "good,bad", "--budget", "pass_rate>=95%") == 5
    assert (run("-m", "good-too", "--baseline", "base.json"), run("-m", "bad", "--baseline", "base.json")) == (0, 5)


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["-p", "Hi"], 2, "Say what to compare"),
        (["-m", "a,b"], 2, "-p PROMPT or --dataset FILE"),
        (["-p", "Hi", "-m", "a", "--budget", "speed>=3"], 2, "no known figure"),
        (["-p", "Hi", "-m", "a", "--budget", "cost=+10%"], 2, "--baseline"),
        (["-p", "Hi", "-m", "a,openrouter:x/y"], 3, "OPENROUTER_API_KEY"),
        (["-p", "Hi", "--candidate", "missing:answer"], 3, "Cannot import missing"),
        (["--agent", "no-such-program-here"], 2, "no program"),
        (["--agent", f"{shlex.quote(sys.executable)} a.py | tail"], 2, "No shell"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_sent(cli, provider, words, code, cause):
    done = cli("compare", *words)
    assert (done.exit_code, cause in done.stderr, provider.requests) == (code, True, [])


@pytest.mark.parametrize(("status", "code"), [(500, 5), (401, 3)])
def test_a_provider_that_fails_everything_is_no_pass(cli, provider, status, code):
    provider.default = Turn(status=status)
    assert cli("compare", "-p", "Hi", "-m", "a,b").exit_code == code


def test_escaping_a_hard_evaluator_does_not_win():
    def polite(ctx):
        if not ctx.output:
            raise spanlab.evals.Skip
        return False

    variants = {"answers": lambda question: "No.", "silent": lambda question: ""}
    result = spanlab.compare(list(range(20)), variants, evaluators=[polite, lambda ctx: True])
    assert (result.winner, [row.mean for row in result.variants]) == (None, [1.0, 1.0])
    assert result.notes == (
        "polite skipped 0 runs of answers, 20 runs of silent. "
        "It counts only on the cases where it scored every variant.",
    )


def test_a_comparison_that_failed_is_false():
    assert not spanlab.compare(["a"], {"one": str.upper}, evaluators=[lambda ctx: 1 / 0])
    assert spanlab.compare(["a"], {"one": str.upper}, evaluators=[lambda ctx: True])


def test_one_candidate_option_takes_several_functions(cli, project):
    (project / "d.yaml").write_text("cases: [{inputs: a b, expected_output: A B}]\nevaluators: [EqualsExpected]")
    words = "compare", "--dataset", "d.yaml", "--format", "json", "--candidate", "string:capwords"
    rows = json.loads(cli(*words, "textwrap:dedent").stdout)["variants"]
    assert [(row["name"], row["mean"]) for row in rows] == [("string:capwords", 1.0), ("textwrap:dedent", 0.0)]
    stray = cli(*words, "--agent", "python", "agent.py")
    assert stray.exit_code == 2
    assert "'agent.py' belongs to no option" in stray.stderr


def test_nothing_to_score_exits_as_it_does_in_eval(cli, project):
    (project / "d.yaml").write_text("cases: [{inputs: a}]\nevaluators: [EqualsExpected]")
    result = cli("compare", "--dataset", "d.yaml", "--candidate", "string:capwords", "-q")
    assert (result.exit_code, result.stderr) == (1, "Error: Nothing was scored: no evaluator applied.\n")
