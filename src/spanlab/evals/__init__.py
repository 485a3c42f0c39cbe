"""Evaluators, suites, and the two operations that every evaluating command is made of: run and score."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.evals.datasets import EXPECTATIONS, load_dataset
    from spanlab.evals.evaluation import Evaluation, evaluate
    from spanlab.evals.evaluators.bridge import trace_of
    from spanlab.evals.evaluators.evaluator import Skip, metric
    from spanlab.evals.expectations.answers import expect_judged, expect_output, expect_that
    from spanlab.evals.expectations.steps import (
        expect_completed,
        expect_failed,
        expect_interrupt,
        expect_max_cost,
        expect_max_duration,
        expect_max_steps,
        expect_max_tokens,
        expect_not_visited,
        expect_ordered,
        expect_status,
        expect_visited,
    )
    from spanlab.evals.expectations.tool_calls import expect_tool_calls
    from spanlab.evals.judging.judge import Judge
    from spanlab.evals.scoring import score
    from spanlab.evals.suites.suite import Suite, case
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.evals.evaluators.bridge": "trace_of",
            "spanlab.evals.datasets": "EXPECTATIONS load_dataset",
            "spanlab.evals.evaluation": "Evaluation evaluate",
            "spanlab.evals.expectations.steps": "expect_completed expect_failed expect_interrupt expect_max_cost "
            "expect_max_duration expect_max_steps expect_max_tokens expect_not_visited expect_ordered "
            "expect_status expect_visited",
            "spanlab.evals.expectations.answers": "expect_judged expect_output expect_that",
            "spanlab.evals.expectations.tool_calls": "expect_tool_calls",
            "spanlab.evals.evaluators.evaluator": "Skip metric",
            "spanlab.evals.judging.judge": "Judge",
            "spanlab.evals.scoring": "score",
            "spanlab.evals.suites.suite": "Suite case",
        },
    )

__all__ = [
    "EXPECTATIONS",
    "Evaluation",
    "Judge",
    "Skip",
    "Suite",
    "case",
    "evaluate",
    "expect_completed",
    "expect_failed",
    "expect_interrupt",
    "expect_judged",
    "expect_max_cost",
    "expect_max_duration",
    "expect_max_steps",
    "expect_max_tokens",
    "expect_not_visited",
    "expect_ordered",
    "expect_output",
    "expect_status",
    "expect_that",
    "expect_tool_calls",
    "expect_visited",
    "load_dataset",
    "metric",
    "score",
    "trace_of",
]
