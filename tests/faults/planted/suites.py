"""Suites whose names, cases, labels, reasons and errors all hold a planted key and hostile text."""

from pydantic_evals.evaluators import EvaluationReason

from spanlab.evals import Judge, Suite, case, metric
from tests.faults.planted.shop import crash, echo
from tests.faults.texts import HOSTILE, planted


def explains(ctx):
    return EvaluationReason(False, planted("reason"))


def sorts(ctx):
    return planted("label")


def splits(ctx):
    return {planted("metric"): True}


def raises(ctx):
    raise ValueError(planted("evaluator"))


checks = [explains, sorts, splits, raises, metric(name=HOSTILE)(lambda ctx: False)]
stored = Suite(HOSTILE, kind="llm", evaluators=[*checks, Judge(planted("criterion"), name="tone")])
tasks = Suite("tasks", task=echo, dataset="../given/cases.json", evaluators=checks)
crashes = Suite("crashes", task=crash, dataset="../given/cases.json")
tests = Suite("tests", task=echo)


@case(tests, input=planted("input"), expected=planted("expected"))
def test_it(response, expected):
    assert response == expected, planted("assertion")
