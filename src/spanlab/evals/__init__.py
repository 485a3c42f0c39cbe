"""Evaluators, suites, and the two operations that every evaluating command is made of: run and score."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.evals.bridge import trace_of
    from spanlab.evals.datasets import load_dataset
    from spanlab.evals.evaluator import Skip, metric
    from spanlab.evals.judge import Judge
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.evals.bridge": "trace_of",
            "spanlab.evals.datasets": "load_dataset",
            "spanlab.evals.evaluator": "Skip metric",
            "spanlab.evals.judge": "Judge",
        },
    )

__all__ = [
    "Judge",
    "Skip",
    "load_dataset",
    "metric",
    "trace_of",
]
