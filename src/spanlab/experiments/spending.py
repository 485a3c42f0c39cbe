"""Keeping a run of many calls under a cost cap."""

import itertools
import math
from collections.abc import Iterable, Iterator

from spanlab.evals.running.runner import Job
from spanlab.model import ConfigError, UsageError
from spanlab.model.comparison import ScoredRun
from spanlab.model.trace import sum_known


class Spending:
    def __init__(self, cap: float | None, variants: Iterable[str]) -> None:
        if cap is not None and not 0 < cap < math.inf:
            raise UsageError(f"The most to spend must be a number of dollars above zero, not {cap}.")
        self.cap = cap
        self.total: float | None = None
        self.capped = False
        self._dearest: dict[str, float | None] = dict.fromkeys(variants)

    def add(self, run: ScoredRun) -> None:
        attempt = run.attempt
        cost = sum_known([attempt.cost_usd, *(score.cost_usd for score in run.scores)])
        self.total = sum_known([self.total, cost])
        self._dearest[attempt.variant] = max(self._dearest[attempt.variant] or 0, cost or 0)
        unpriced = [attempt.variant] if attempt.cost_missing and attempt.error is None else []
        unpriced += [
            s.name
            for s in run.scores
            if s.judge_trace_id and s.value is not None and not s.cached and s.cost_usd is None
        ]
        if unpriced and self.cap is not None:
            raise ConfigError(
                f"Spending cannot be capped, because the cost of {unpriced[0]} is unknown. "
                "Give its model a price under [prices] in the configuration, or leave out --max-cost."
            )

    def waves(self, jobs: Iterator[Job]) -> Iterator[Iterable[Job]]:
        """Groups of jobs to run at once. Each must be finished and added before the next is asked for.

        A cost is known only afterwards, so a wave is as many jobs as half the money left would pay for at the highest
        cost seen, and a single job until every variant has run.
        """
        if self.cap is None:
            yield jobs
            return
        for first in jobs:
            left = self.cap - (self.total or 0)
            dearest = max(cost or 0 for cost in self._dearest.values())
            if left < dearest or left <= 0:
                self.capped = True
                return
            seen_all = None not in self._dearest.values()
            size = min(int(left / dearest / 2) if dearest else 8, 64) if seen_all else 1
            yield [first, *itertools.islice(jobs, max(size - 1, 0))]
