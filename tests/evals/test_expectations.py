import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EvaluationReason

import spanlab
from spanlab.evals import (
    Judge,
    evaluate,
    expect_completed,
    expect_failed,
    expect_interrupt,
    expect_judged,
    expect_max_cost,
    expect_max_duration,
    expect_max_steps,
    expect_max_tokens,
    expect_not_visited,
    expect_ordered,
    expect_output,
    expect_status,
    expect_that,
    expect_tool_calls,
    expect_visited,
)
from spanlab.evals.evaluators.checks import Check
from spanlab.model import UsageError
from tests.support.provider import Provider, Turn
from tests.support.shop import SCRIPT, Shop, shop_trace, steps_trace, with_last_span


def outcome(trace, expectation):
    (score,) = evaluate(trace, expectation).scores
    return "pass" if score.passed else score.error or score.reason


def only_asserts(trace):
    assert trace.output == "done"


def wrong_assert(trace):
    assert trace.output == "other", "not it"


async def later(trace):
    return len(trace.steps) == 4


PATH = ". Path: agent → fetch → parse → fetch"


@pytest.mark.parametrize(
    ("expectation", "expected"),
    [
        (expect_completed(), "pass"),
        (expect_status("Completed"), "pass"),
        (expect_status("error"), "Expected the status error, but it completed" + PATH),
        (expect_failed(), "Expected a failure, but it completed" + PATH),
        (expect_interrupt(), "Expected an interrupt, but it completed" + PATH),
        (expect_visited("fetch", at_least=2), "pass"),
        (expect_visited("fetch", at_least=3), "Expected 3 or more visits to fetch, but there were 2" + PATH),
        (expect_visited("fetsh"), "fetsh was never visited (did you mean fetch?)" + PATH),
        (expect_not_visited("store"), "pass"),
        (expect_not_visited("fetch"), "fetch was visited 2 times" + PATH),
        (expect_ordered("fetch", "fetch"), "pass"),
        (expect_ordered(["parse", "fetch"]), "pass"),
        (expect_ordered("parse", "parse"), "Expected parse → parse, but there is no parse after parse" + PATH),
        (expect_max_steps(4), "pass"),
        (expect_max_steps(3), "The run took 4 steps, over the limit of 3" + PATH),
        (expect_max_duration(600), "pass"),
        (expect_max_cost(1), "Cannot tell, because no model call was traced" + PATH),
        (expect_output("done", contains="on", pattern="^d"), "pass"),
        (expect_output(contains="x"), "Expected the output to contain 'x', but it is 'done'" + PATH),
        (expect_that(only_asserts), "pass"),
        (expect_that(later), "pass"),
        (expect_that(lambda trace: re.search("x", trace.output)), "The check returned None" + PATH),
        (expect_that(lambda trace: [], message="Nothing came"), "Nothing came" + PATH),
        (expect_that(lambda trace: 1 / 0), "ZeroDivisionError: division by zero"),
    ],
)
def test_verdicts_and_reasons(expectation, expected):
    assert outcome(steps_trace("fetch", "parse", "fetch"), expectation) == expected


def test_checks_that_would_always_look_true_do_not_pass():
    trace = steps_trace("fetch")
    assert outcome(trace, expect_that(wrong_assert)).startswith("not it")
    assert "iterator" in outcome(trace, expect_that(lambda t: (step.error for step in t.steps)))


def test_a_failed_run():
    trace = steps_trace("fetch", error=TimeoutError("no reply in 30 s"))
    assert evaluate(trace, expect_failed(contains="no reply", pattern=r"\d+ s"), expect_status("failed")).passed
    assert "to match 'quota'" in outcome(trace, expect_failed(pattern="quota"))
    assert "it failed: TimeoutError: no reply" in outcome(trace, expect_completed())
    assert "has no output, because it failed" in outcome(trace, expect_output(contains="x"))


def test_an_interrupted_run():
    with spanlab.capture() as captured, spanlab.trace("agent", "agent"), spanlab.trace("approve"):
        spanlab.interrupt("needs approval")
    assert evaluate(captured.trace, expect_interrupt("approval", at="approve"), expect_status("interrupted"))
    for wrong in (expect_completed(), expect_interrupt("budget"), expect_interrupt(at="pay")):
        assert evaluate(captured.trace, wrong).scores[0].passed is False


def test_the_report_prints_the_path_and_is_false():
    report = evaluate(trace := steps_trace("a", "a", "b\x1b[2J"), expect_completed(), expect_not_visited("a"))
    assert (bool(report), report.path) == (False, ["agent", "a", "a", "b\x1b[2J"])
    assert str(report) == (
        f"1 of 2 expectations passed on trace {trace.trace_id[:8]}\n"
        "  FAIL expect_not_visited(a): a was visited 2 times. Path: agent → a ×2 → b\\x1b[2J"
    )


def test_limits():
    trace = shop_trace()
    assert evaluate(trace, expect_max_tokens(51), expect_max_cost(trace.cost_usd))
    for limit in (expect_max_tokens(50), expect_max_cost(trace.cost_usd / 2), expect_max_duration(0)):
        assert "over the limit" in outcome(trace, limit)
    assert "home-made has no known price" in outcome(shop_trace(model="home-made"), expect_max_cost(100))


@pytest.mark.parametrize("damage", [{"parent_id": "ab" * 8}, {"dropped_attributes": 3}], ids=str)
def test_absence_does_not_pass_on_a_trace_with_gaps(damage):
    trace = with_last_span(shop_trace(), **damage)
    on_absence = [expect_not_visited("delete"), expect_max_steps(9), expect_max_cost(9), expect_max_tokens(999)]
    on_absence += [expect_tool_calls(["look_up", "refund"], match) for match in ("exact", "any_order", "subset")]
    for score in evaluate(trace, on_absence).scores:
        assert (score.passed, score.value) == (None, None)
        assert "the trace has gaps" in score.error
    assert evaluate(trace, expect_visited("refund"), expect_tool_calls(["refund"], "superset"))
    assert evaluate(trace, expect_not_visited("refund")).scores[0].passed is False


def test_untraced_tools_are_seen_in_the_messages():
    trace = shop_trace(marked=False)
    assert evaluate(trace, expect_tool_calls(["look_up", ("refund", {"order": 7, "amount": 40})]))
    assert outcome(trace, expect_not_visited("refund")).startswith("refund was visited once")
    with Provider(SCRIPT[1]) as provider, spanlab.capture() as captured:
        provider.openai().chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    assert "may have run" in outcome(captured.trace, expect_not_visited("refund"))


CALLS = [("search", {"q": "a", "page": {"n": 1, "size": 5}}), ("read", {"all": True}), ("search", {"q": "b"})]


@pytest.mark.parametrize(
    ("calls", "options", "passes"),
    [
        (["search", "read", "search"], {}, True),
        (CALLS, {}, True),
        (["search", "search", "read"], {}, False),
        (["search", "read"], {}, False),
        (["read", "search"], {"match": "in-order"}, True),
        (["read", CALLS[0]], {"match": "in_order"}, False),
        (["search", "read", CALLS[0]], {"match": "any_order"}, True),
        (["search", "read"], {"match": "any_order"}, False),
        (["search", "search"], {"match": "superset"}, True),
        (["read", "read"], {"match": "superset"}, False),
        (["read", "search", "search", "write"], {"match": "subset"}, True),
        (["read", "search"], {"match": "subset"}, False),
        ([("search", {"page": {"n": 1}})], {"match": "superset", "arguments": "subset"}, True),
        ([("search", {"q": "a"})], {"match": "superset"}, False),
        ([("search", {"q": "z"})], {"match": "superset", "arguments": "ignore"}, True),
        ([("search", {"q": re.compile("b")})], {"match": "superset"}, True),
        ([("read", {"all": 1})], {"only": "read"}, False),
        ([{"name": "read", "arguments": {"all": bool}}], {"exclude": ["search"]}, True),
        ([], {"only": ["write"]}, True),
        ([], {}, False),
    ],
)
def test_tool_calls(calls, options, passes):
    assert evaluate(steps_trace(*CALLS), expect_tool_calls(calls, **options)).scores[0].passed is passes


@given(
    st.lists(st.integers(0, 3), max_size=4),
    st.lists(st.frozensets(st.integers(0, 3), min_size=1), min_size=1, max_size=4),
)
def test_order_free_verdicts_equal_those_of_trying_every_order(actual, allowed):
    trace = steps_trace(*[("t", {"n": n}) for n in actual])
    wanted = [("t", {"n": choices.__contains__}) for choices in allowed]
    covers = any(
        all(map(frozenset.__contains__, allowed, p, strict=False)) for p in itertools.permutations(actual, len(allowed))
    )
    within = any(
        all(map(frozenset.__contains__, p, actual, strict=False)) for p in itertools.permutations(allowed, len(actual))
    )
    report = evaluate(trace, [expect_tool_calls(wanted, match) for match in ("superset", "subset", "any_order")])
    assert [score.passed for score in report.scores] == [covers, within, covers and within]


@pytest.mark.parametrize(
    "make",
    [
        expect_ordered,
        expect_output,
        lambda: expect_status("fine"),
        lambda: expect_visited("a", at_least=0),
        lambda: expect_not_visited(print),
        lambda: expect_max_cost(float("nan")),
        lambda: expect_failed(pattern="("),
        lambda: expect_tool_calls([], "superset"),
        lambda: expect_tool_calls(["a"], only=["b"]),
        lambda: expect_tool_calls([{"name": "a", "args": {}}]),
        lambda: expect_that(True),
        lambda: evaluate(steps_trace()),
    ],
)
def test_a_check_that_means_nothing_is_refused(make):
    with pytest.raises(UsageError):
        make()


def test_judged(monkeypatch):
    trace = shop_trace()
    with Provider("Score: 8", "Score: 8", default=Turn(status=400)) as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        judge = Judge("Says what was done", model="gpt-5-mini")
        assert evaluate(trace, expect_judged(judge)).passed
        strict = expect_judged(judge, threshold=0.9, extract=lambda t: t.tool_calls[0].step.upper())
        assert [(score.value, score.passed) for score in evaluate(trace, strict).scores] == [(0.8, False)]
        down = evaluate(trace, expect_judged(judge))
        assert (down.passed, down.scores[0].value) == (False, None)
        assert [b"LOOK_UP" in request.body for request in provider.requests[:2]] == [False, True]
        keys = set()
        for model in ("gpt-5-mini", "gpt-5-nano"):
            monkeypatch.setenv("SPANLAB_JUDGE", model)
            keys.add(Check(expect_judged("Is polite")).cache_key)
        assert len(keys - {None}) == 2


def test_under_plain_dataset_evaluate():
    checks = [expect_completed(), expect_ordered("look_up", "refund"), expect_not_visited("refund")]
    checks += [expect_tool_calls([("look_up", {"order": 7}), "refund"]), expect_max_tokens(51)]
    with Provider(*SCRIPT) as provider, spanlab.capture():
        dataset = Dataset(name="d", cases=[Case(inputs="Refund order 7")], evaluators=checks)
        (case,) = dataset.evaluate_sync(Shop(provider.openai()).answer, progress=False).cases
    assert ({name: result.value for name, result in case.assertions.items()}, case.evaluator_failures) == (
        {
            "expect_completed": True,
            "expect_ordered(look_up, refund)": True,
            "expect_not_visited(refund)": False,
            "expect_tool_calls(look_up, refund)": True,
            "expect_max_tokens(51)": True,
        },
        [],
    )


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        (lambda trace: expect_visited("nowhere"), None),
        (lambda trace: "text".isupper, None),
        (lambda trace: EvaluationReason(False, "too long"), False),
        (lambda trace: EvaluationReason(True, "fine"), True),
    ],
)
def test_expect_that_does_not_pass_an_object_for_being_true(check, passed):
    with spanlab.capture() as captured, spanlab.trace("run"):
        pass
    (score,) = evaluate(captured.trace, expect_that(check)).scores
    assert (score.passed, score.error is not None) == (passed, passed is None)
