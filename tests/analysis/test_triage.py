import json

import pytest

import spanlab
from spanlab.analysis.triage import triage
from spanlab.analysis.triage_patterns import cause_of, signs
from spanlab.model import Batch, Score
from spanlab.store import Selection, to_traces
from tests.support import spans
from tests.support.pages import HOSTILE_NAME, add_hostile

UNDER = {"parent": "bot"}


def seen(*made, error=None):
    (trace,) = to_traces(Batch([spans.agent("bot", ms=10**6, error=error), *made]))
    return [(sign.kind, sign.subject, sign.cause or sign.detail) for sign in signs(trace)]


def tools(*calls, error=None):
    """Each call is a tool's name and its argument, as in `look:1`."""
    parts = [call.split(":") for call in calls]
    return [spans.tool(t, {"q": q}, id=f"s{n}", at=200 * n, error=error, **UNDER) for n, (t, q) in enumerate(parts)]


def calls(*tokens, **more):
    return [spans.llm(f"c{n}", f"Ask {n}", tokens=(t, 5), at=200 * n, **UNDER, **more) for n, t in enumerate(tokens)]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("KeyError: 'order_7'", "KeyError: …"),
        ("Flight HAT030 is full on 2024-05-13\nTraceback…", "Flight … is full on …"),
        ("Error code: 429 - {'message': 'Slow down for 1.5s'}", "Error code: 429 - {'message': 'Slow down for …'}"),
        ("Can't reach https://shop.example/a?b=1 after 500 ms", "Can't reach … after … ms"),
        ("", "no message"),
    ],
)
def test_a_cause_is_an_error_without_its_particulars(error, cause):
    assert cause_of(error) == cause


def test_an_error_counts_where_it_began():
    assert seen(*tools("pay:1", error="Declined 4242"), error="The run failed") == [("error", "pay", "Declined …")]
    assert seen(*tools("pay:1"), error="Gave up") == [("error", "bot", "Gave up")]


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (["look:1", "look:2", "look:3", "look:4"], []),
        (["look:1", "pay:1", "look:1"], [("repeated call", "look", "2 times")]),
        (["pay:1", "look:1", "look:1", "look:1", "look:1", "look:1", "look:1"], [("loop", "look", "6 rounds")]),
        (["think:1", "act:1"] * 3 + ["think:1"], [("loop", "act → think", "3 rounds")]),
    ],
)
def test_loops_and_repeats_need_the_same_input(made, expected):
    assert seen(*tools(*made)) == expected


def test_a_retry_is_no_repeat_but_the_same_error_again_and_again_is_a_loop():
    assert [kind for kind, *_ in seen(*tools("pay:1", "pay:1", error="Declined"))] == ["error", "error"]
    assert seen(*tools("pay:1", "pay:2", "pay:3", error="Declined"))[3:] == [("loop", "pay", "3 rounds")]


def test_a_model_call_repeats_only_when_its_whole_prompt_does():
    def ask(number, system):
        attributes = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": system}])}
        return spans.llm(f"c{number}", at=200 * number, attributes=attributes, **UNDER)

    assert seen(ask(0, "Be kind"), ask(1, "Be curt")) == []
    assert seen(ask(0, "Be kind"), ask(1, "Be kind")) == [("repeated call", "gpt-4o-mini", "2 times")]


@pytest.mark.parametrize(("reason", "cut"), [("length", True), ("MAX_TOKENS", True), ("stop", False)])
def test_truncated_replies(reason, cut):
    found = seen(*calls(10, attributes={"gen_ai.response.finish_reasons": [reason]}))
    assert found == [("truncated reply", "gpt-4o-mini", "the token limit")] * cut


@pytest.mark.parametrize(
    ("tokens", "runaway"),
    [((1000, 5000, 9000), True), ((10, 500, 4000), False), ((9000, 9500, 12000), False), ((100, 9000), False)],
)
def test_runaway_context_is_large_and_has_grown(tokens, runaway):
    assert seen(*calls(*tokens)) == [("runaway context", "gpt-4o-mini", "1,000 → 9,000 tokens")] * runaway


@pytest.fixture
def store():
    with spanlab.open_store() as opened:
        yield opened


def add_runs(store, count=40, ask=lambda number: f"Question {number}", error=None):
    """Even runs call refund, and fail the score `solved`. The first run is far the costliest."""
    for n in range(count):
        at, bad = {"trace": n, "at": 2000 * n}, n % 2 == 0
        made = [
            spans.agent("bot", error=error if bad else None, **at),
            spans.llm("call", ask(n), tokens=(100 + n if n else 5000, 5), **at, **UNDER),
            spans.tool("refund" if bad else "look", **at, **UNDER),
        ]
        store.add(Batch(made))
        store.save_scores([Score("solved", float(not bad), not bad, trace_id=spans.trace_id(n))])


def test_failing_runs_are_ranked_by_a_score_or_by_their_status(store):
    add_runs(store, error="No refund")
    for score in (None, "solved"):
        found = triage(store, Selection(), score=score)
        assert (found.traces, found.judged, found.failed, found.cases, found.capped) == (40, 40, 20, 40, False)
        assert [(a.feature, a.failures_with, a.failures_without, a.z > 0) for a in found.associations] == [
            ("calls refund", 20, 0, True),
            ("calls look", 0, 20, False),
        ]
        assert [e.trace_id for e in found.associations[0].examples] == [spans.trace_id(n) for n in (38, 36, 34)]
        assert [(f.subject, f.cause, f.traces, f.failed) for f in found.errors] == [("bot", "No refund", 20, 20)]
        assert [(f.kind, f.examples[0].trace_id) for f in found.patterns] == [("cost outlier", spans.trace_id(0))]


def test_repeats_of_two_cases_are_no_evidence_but_tries_at_one_case_are(store):
    add_runs(store, ask=lambda number: f"Question {number % 2}")
    assert triage(store, Selection(), score="solved").associations == ()
    store.clear(everything=True)
    add_runs(store, ask=lambda _: "The question")
    assert len(triage(store, Selection(), score="solved").associations) == 2


def test_the_latest_verdict_counts_and_an_error_is_none(store):
    add_runs(store, 4)
    store.add(Batch([spans.agent("bot", trace="unscored")]))
    later = [Score("solved", 1.0, True, trace_id=spans.trace_id(0))]
    store.save_scores([*later, *(Score("solved", error="down", trace_id=spans.trace_id(t)) for t in (2, "unscored"))])
    found = triage(store, Selection(), score="solved")
    assert (found.traces, found.judged, found.failed) == (5, 4, 1)


def test_the_command(cli, store, project):
    assert cli("triage").exit_code == 1
    add_runs(store)
    assert "No run failed, so there is nothing to compare. Try going by a score." in cli("triage").stdout
    lines = cli("triage", "--score", "solved", "-l", 30).stdout.splitlines()
    assert lines[0] == "The newest 30 traces; 15 failed solved."
    assert lines[3] == "  A run that calls refund is associated with more failures"
    assert lines[4].startswith("      15 of 15 (100%) failed, against 0% of the rest; q = ")
    assert json.loads(cli("triage", "--score", "solved", "--name", "look", "--format", "json").stdout)["failed"] == 0
    wrong = cli("triage", "--score", "solvd")
    assert (wrong.exit_code, wrong.stderr) == (1, "Error: No score is named 'solvd'. The store has solved.\n")
    cli("triage", "--score", "solved", "-o", "triage.html")
    assert f'<template id="t{spans.trace_id(38)}">' in (project / "triage.html").read_text(encoding="utf-8")


def test_hostile_text_cannot_steer_the_terminal(cli, store):
    add_hostile(store)
    printed = cli("triage", "--score", HOSTILE_NAME).stdout
    assert "</script>" in printed
    assert not set(printed) & {"\x00", "\x1b", "\u202e"}
