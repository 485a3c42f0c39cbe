"""Each of these has a leader that the evidence does not support."""

import json

import pytest
from pydantic_evals import Case

import spanlab

VARIANTS = {"old": str.lower, "new": str.upper}


def shouts(ctx):
    return ctx.output.isupper()


def test_cases_that_ask_the_same_are_repeats():
    cases = [Case(inputs=text, metadata={"span_id": n}) for n, text in enumerate("abc" * 7)]
    result = spanlab.compare(cases, VARIANTS, evaluators=shouts)
    assert (result.winner, result.leader, result.cases, result.runs_made) == (None, "new", 21, 42)
    assert result.notes[0].startswith("The 21 cases ask 3 things.")
    with_history = [Case(inputs="yes", metadata={"history": [n]}) for n in range(21)]
    assert spanlab.compare(with_history, VARIANTS, evaluators=shouts).winner == "new"


def test_unscored_runs_that_could_undo_a_lead_name_no_winner():
    def compared(broken):
        variants = {
            "old": lambda n: json.dumps(n < broken),
            "new": lambda n: "{" if n < broken else "true",
        }
        return spanlab.compare(range(30), variants, evaluators=lambda ctx: json.loads(ctx.output))

    assert compared(1).winner == "new"
    result = compared(22)
    assert (result.winner, result.contrasts[0].outcome, result.passed) == (None, "cannot tell", False)
    assert result.verdict.endswith("but the runs that went unscored could undo that.")


def test_a_variant_that_never_answered_has_not_lost():
    result = spanlab.compare(list("abcdefghijkl"), {"up": str.upper, "down": lambda text: 1 / 0}, evaluators=shouts)
    assert (result.winner, result.verdict, result.passed) == (None, "Cannot tell: every run of down failed.", False)


@pytest.mark.parametrize(
    ("error", "winner"),
    [
        ("Error code: 503 - {'error': 'overloaded'}", None),
        ("gpt-6-luna failed: HTTP 429 Slow down", None),
        ("gpt-6-luna failed: no answer from api.openai.com (ConnectError)", None),
        ("exit code 1: openai.APIConnectionError: Connection error.", None),
        ("Error code: 400 - {'error': 'the prompt is too long'}", "steady"),
    ],
)
def test_an_outage_is_not_a_defeat(error, winner):
    def unlucky(n):
        if n > 4:
            raise RuntimeError(error)
        return "A"

    result = spanlab.compare(range(30), {"steady": lambda n: "A", "unlucky": unlucky}, evaluators=shouts)
    assert (result.winner, result.variants[1].errors) == (winner, 25)
    assert result.notes[0].startswith(f"unlucky {'scored 0 for crashing' if winner else 'met an outage'} in 25 of 30")


def test_a_variants_answers_do_not_become_expected_outputs():
    ask = spanlab.llm(lambda question: question.upper())
    spanlab.compare(["asked in a comparison"], [ask], runs=1, evaluators=shouts)
    with spanlab.open_store() as store, spanlab.capture() as captured:
        ask("asked by a user")
        compared = store.spans(kind="llm")
    assert len(spanlab.to_dataset(compared).cases) == 1
    assert [case.expected_output for case in spanlab.to_dataset([*compared, captured.trace]).cases] == [
        "ASKED BY A USER"
    ]


def test_a_key_in_a_variants_name_is_redacted():
    key = "sk-proj-" + "a1B2" * 12
    result = spanlab.compare("a", {f"agent --key {key}": str.upper}, evaluators=shouts)
    assert key not in json.dumps(result.as_json()) + result.to_html()


def test_resuming_scores_again_where_an_evaluator_failed_and_runs_nothing_twice():
    down, asked = [True], []

    def flaky(ctx):
        return 1 / 0 if down and ctx.inputs < "k" else shouts(ctx)

    def new(text):
        asked.append(text)
        return text.upper()

    def compared(**options):
        return spanlab.compare(list("abcdefghijkl"), VARIANTS | {"new": new}, evaluators=flaky, **options)

    first = compared()
    down.clear()
    results = [first, compared(resume=first.run_id), compared(resume=first.run_id)]
    assert [(one.winner, one.passed) for one in results] == [(None, False), ("new", True), ("new", True)]
    assert len(asked) == 12
