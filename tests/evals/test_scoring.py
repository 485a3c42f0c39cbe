import asyncio
import sys
from dataclasses import replace

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import (
    ArgumentCorrectness,
    Contains,
    EvaluationReason,
    MaxModelRequests,
    MaxToolCalls,
    ToolCorrectness,
    TrajectoryMatch,
)

import spanlab
from spanlab.evals import Skip, expect_completed, expect_not_visited, expect_ordered, metric, trace_of
from spanlab.model import Batch, UsageError
from spanlab.store import to_spans
from tests.support import corpus
from tests.support.suites import add, agent, reply, tool


def hello():
    return to_spans(Batch([reply("Hello there")]))


def outcomes(run):
    return [(s.name, "error" if s.error else "skip" if s.skipped else s.label or s.value, s.passed) for s in run.scores]


def asserts(ctx):
    assert "Hello" in ctx.output


def forgot_return(ctx):
    "Bye" in ctx.output  # noqa: B015


def one_branch(ctx):  # noqa: RET503
    if "Bye" in ctx.output:
        return True


async def fails_later(ctx):
    await asyncio.sleep(0)
    assert "Bye" in ctx.output


async def exits_later(ctx):
    sys.exit(0)


def skips(ctx):
    raise Skip("not this one")


def delegates(ctx) -> None:
    asserts(ctx)


@pytest.mark.parametrize(
    ("evaluator", "outcome", "passed"),
    [
        (lambda ctx: True, 1, True),
        (lambda ctx: 0.4, 0.4, False),
        (lambda ctx: EvaluationReason(0.5, "half"), 0.5, True),
        (lambda ctx: "polite", "polite", None),
        (lambda ctx: {}, "skip", None),
        (lambda ctx: 7, "error", None),
        (lambda ctx: float("nan"), "error", None),
        (lambda ctx: [False], "error", None),
        (lambda ctx: 1 / 0, "error", None),
        (lambda ctx: sys.exit(0), "error", None),
        (lambda ctx: pytest.fail("no"), 0, False),
        (metric(scale=(1, 5), threshold=4.5)(lambda ctx: 4), 0.75, False),
        (asserts, 1, True),
        (delegates, 1, True),
        (fails_later, 0, False),
        (exits_later, "error", None),
        (forgot_return, "error", None),
        (one_branch, "error", None),
        (skips, "skip", None),
        (Contains("Hello"), 1, True),
    ],
)
def test_what_an_evaluator_gives_becomes_a_value_an_error_or_a_skip(evaluator, outcome, passed):
    run = spanlab.score(hello(), [evaluator])
    assert [result[1:] for result in outcomes(run)] == [(outcome, passed)]
    assert run.passed is bool(passed)


def test_results_are_named_apart_and_keep_their_order():
    async def slow(ctx):
        await asyncio.sleep(0.01)
        return {"long": len(ctx.output) > 5, "tone": "warm"}

    run = spanlab.score(hello(), [slow, Contains("Hello"), Contains("Bye")])
    assert outcomes(run) == [("long", 1, True), ("tone", "warm", None), ("Contains", 1, True), ("Contains_2", 0, False)]


def test_one_failing_item_does_not_stop_the_others():
    spans = to_spans(Batch([reply("1"), reply("0"), reply("2")]))
    run = spanlab.score(spans, lambda ctx: 1 / int(ctx.output))
    assert [score.error or score.value for score in run.scores] == [1, "ZeroDivisionError: division by zero", 0.5]
    assert (run.overall_score, run.passed) == (0.75, False)


def test_a_missing_output_passes_no_check_on_it():
    hidden, failed = to_spans(Batch([reply(None), reply(None, status=2, status_message="Error 429")]))
    run = spanlab.score([hidden, failed], lambda ctx: "secret" not in ctx.output)
    assert [result[1:] for result in outcomes(run)] == [("skip", None), (0, False)]
    assert "Error 429" in run.scores[1].reason


def test_async_evaluators_overlap_up_to_the_limit():
    now = most = 0

    async def counts(ctx):
        nonlocal now, most
        now += 1
        most = max(most, now)
        await asyncio.sleep(0.02)
        now -= 1
        return True

    assert spanlab.score(to_spans(Batch([reply("a") for _ in range(12)])), counts, concurrency=3).passed
    assert most == 3


async def test_scoring_works_inside_a_loop_and_inside_an_evaluator():
    async def outer(ctx):
        return not spanlab.score(ctx.span, fails_later).passed

    assert spanlab.score(hello(), outer).passed


def test_a_stored_span_is_scored_with_its_children_and_saved():
    top = agent()
    add(top, tool("search", top), tool("book", top))
    with spanlab.open_store() as store:
        checks = [MaxToolCalls(0), ToolCorrectness(["search", "book"]), TrajectoryMatch(["search", "book", "pay"])]
        run = spanlab.score(store.spans(kind="agent"), checks)
        assert [result[1:] for result in outcomes(run)] == [(0, False), (1, True), (pytest.approx(0.8), False)]
        assert sorted(store.scores(run_id=run.run_id), key=repr) == sorted(run.scores, key=repr)
        assert spanlab.score(store.spans(kind="agent"), checks).cached == 3


def test_an_agent_without_its_children_is_an_error():
    run = spanlab.score(to_spans(Batch([agent()])), MaxToolCalls(0))
    assert "The steps under shop are unknown" in run.scores[0].error


def test_a_span_that_differs_under_the_same_id_is_scored_again():
    with spanlab.open_store() as store:
        (span,) = hello()
        runs = [spanlab.score(one, asserts, store=store) for one in (span, span, replace(span, output="Bye"))]
    assert [(run.cached, run.passed) for run in runs] == [(0, True), (1, True), (0, False)]


def test_a_key_in_a_reason_is_redacted():
    key = "sk-proj-" + "a1B2" * 12
    (score,) = spanlab.score(hello(), lambda ctx: EvaluationReason(False, f"used {key}")).scores
    assert score.reason.startswith("used ")
    assert key not in score.reason


@pytest.mark.parametrize(
    ("items", "evaluators"), [(["text"], [asserts]), (None, []), (None, [Contains]), (None, ["x"])]
)
def test_wrong_arguments_are_refused(items, evaluators):
    with pytest.raises(UsageError):
        spanlab.score(items or hello(), evaluators)


def test_upstream_counts_a_call_that_two_instrumentors_recorded_once():
    trace = corpus.trace("openinference-agents-plus-openai", "agent")
    calls = len(trace.model_calls)
    assert sum(span.kind == "llm" for span in trace.spans) == 2 * calls
    run = spanlab.score(trace, [MaxModelRequests(calls), MaxModelRequests(calls - 1)])
    assert [score.passed for score in run.scores] == [True, False]


@pytest.mark.parametrize(
    "framework", ["pydantic-ai-v2", "pydantic-ai-v5", "openinference-langchain", "vercel-ai-5", "vercel-ai-7"]
)
def test_one_suite_gives_the_same_verdicts_on_every_framework(framework):
    passing = [
        expect_completed(),
        expect_ordered("get_weather", "book_hotel"),
        ToolCorrectness(["get_weather"]),
        TrajectoryMatch(["get_weather", "book_hotel"], order="exact", include_failed=True),
        ArgumentCorrectness("get_weather", {"days": 6}),
        MaxToolCalls(2),
        MaxModelRequests(3),
        Contains("Kyoto"),
    ]
    failing = [
        expect_not_visited("book_hotel"),
        expect_ordered("book_hotel", "get_weather"),
        ToolCorrectness(["get_weather", "book_hotel"]),
        ArgumentCorrectness("get_weather", {"days": 7}),
        MaxToolCalls(1),
        MaxModelRequests(2),
    ]
    run = spanlab.score(corpus.trace(framework, "agent"), passing + failing)
    assert [score.passed for score in run.scores] == [True] * len(passing) + [False] * len(failing)


def test_our_evaluators_run_under_upstream():
    @spanlab.tool
    def search(text):
        return text

    def steps(ctx):
        return ",".join(step.step for step in trace_of(ctx).steps)

    checks = [expect_completed(), expect_ordered("search"), expect_not_visited("search"), metric(name="path")(steps)]
    with spanlab.capture():
        report = Dataset(name="d", cases=[Case(inputs="a")], evaluators=checks).evaluate_sync(search, progress=False)
    (case,) = report.cases
    assert [result.value for result in case.assertions.values()] == [True, True, False]
    assert case.labels["path"].value == "search"
