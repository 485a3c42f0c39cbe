"""Intervals, comparisons, early stopping, judge correction and triage, in plain Python."""

from spanlab.stats.agreement import Confusion, carried_over_rate, corrected_rate
from spanlab.stats.association import Association, associations
from spanlab.stats.corrections import benjamini_hochberg, holm
from spanlab.stats.differences import (
    Difference,
    Outcome,
    adjusted,
    case_differences,
    paired_test,
    regression_test,
    unpaired_test,
)
from spanlab.stats.rates import Estimate, Interval, RunningMean, estimate_mean, pass_hat_k, wilson
from spanlab.stats.sequential import Look, StoppingRule

__all__ = [
    "Association",
    "Confusion",
    "Difference",
    "Estimate",
    "Interval",
    "Look",
    "Outcome",
    "RunningMean",
    "StoppingRule",
    "adjusted",
    "associations",
    "benjamini_hochberg",
    "carried_over_rate",
    "case_differences",
    "corrected_rate",
    "estimate_mean",
    "holm",
    "paired_test",
    "pass_hat_k",
    "regression_test",
    "unpaired_test",
    "wilson",
]
