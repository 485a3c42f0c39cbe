"""Evaluators, suites, and the two operations that every evaluating command is made of: run and score."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.evals.bridge import trace_of
    from spanlab.evals.datasets import EXPECTATIONS, load_dataset
    from spanlab.evals.evaluation import Evaluation, evaluate
    from spanlab.evals.evaluator import Skip, metric
    from spanlab.evals.expectations import (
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
    from spanlab.evals.expectations_custom import expect_judged, expect_output, expect_that
    from spanlab.evals.judge import Judge
    from spanlab.evals.scoring import score
    from spanlab.evals.suite import Suite, case
    from spanlab.evals.tool_calls import expect_tool_calls
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.evals.bridge": "trace_of",
            "spanlab.evals.datasets": "EXPECTATIONS load_dataset",
            "spanlab.evals.evaluation": "Evaluation evaluate",
            "spanlab.evals.expectations": "expect_completed expect_failed expect_interrupt expect_max_cost "
            "expect_max_duration expect_max_steps expect_max_tokens expect_not_visited expect_ordered "
            "expect_status expect_visited",
            "spanlab.evals.expectations_custom": "expect_judged expect_output expect_that",
            "spanlab.evals.tool_calls": "expect_tool_calls",
            "spanlab.evals.evaluator": "Skip metric",
            "spanlab.evals.judge": "Judge",
            "spanlab.evals.scoring": "score",
            "spanlab.evals.suite": "Suite case",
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
