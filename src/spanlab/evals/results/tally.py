"""Running totals of one suite's or one variant's scores. Stored items leave only a few bytes each behind."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple

from spanlab.evals.evaluators.evaluator import JUDGE_OFF, NOT_CAPTURED
from spanlab.evals.running.items import Item, Scored, Spend
from spanlab.model import Attempt, Score, as_text
from spanlab.model.report import CaseReport, Failure, MetricReport, SuiteReport
from spanlab.stats import Estimate, RunningMean, estimate_mean, wilson

if TYPE_CHECKING:
    from spanlab.evals.results.analyses import Analyst

MOST_FAILURES = 20
_MOST_LABELS = 50
_EXCERPT = 300

type Outcome = Literal["passed", "failed", "unchecked", "excused"]
"""An item is excused when the user skipped the judges and it has no other check."""


class CaseRule(NamedTuple):
    required: int | None = None
    """How many repeats must pass. By default all."""
    is_test: bool = False
    """Its failure fails the run, whatever the gates."""


@dataclass(slots=True)
class MetricTally:
    evaluator: str | None
    passed: int = 0
    total: int = 0
    errors: int = 0
    skipped: int = 0
    skip_reason: str | None = None
    labels: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    values: Counter[float] = field(default_factory=Counter)
    """How often each value came, to three places."""
    by_case: dict[str, list[Score]] = field(default_factory=dict)
    sum: float = 0.0

    def add(self, score: Score) -> None:
        if (value := score.value) is not None:
            self.total += 1
            self.passed += bool(score.passed)
            self.values[value if value in (0, 1) else round(value, 3)] += 1
            self.sum += value
            if score.case is not None:
                self.by_case.setdefault(score.case, []).append(score)
        elif score.error is not None:
            self.errors += 1
        elif score.label is None:
            self.skipped += 1
            self.skip_reason = self.skip_reason or score.reason
        if score.label is not None:
            self.labels[score.label if score.label in self.labels or len(self.labels) < _MOST_LABELS else "other"] += 1

    def _mean_of_items(self) -> Estimate | None:
        running = RunningMean()
        for value, times in self.values.items():
            running.add([value], times)
        rounded = running.estimate()
        return rounded and Estimate(round(self.sum / self.total, 12), rounded.interval)

    def report(self) -> MetricReport:
        rate = self.passed / self.total if self.total else None
        mean, pass_interval = self._mean_of_items(), None if rate is None else wilson(rate, self.total)
        if cases := self.by_case.values():
            mean = estimate_mean([score.value or 0.0 for score in scores] for scores in cases)
            passes = estimate_mean([float(bool(score.passed)) for score in scores] for scores in cases)
            rate, pass_interval = (passes.mean, passes.interval) if passes else (None, None)
        return MetricReport(
            passed=self.passed,
            total=self.total,
            errors=self.errors,
            skipped=self.skipped,
            score=mean.mean if mean else None,
            interval=mean.interval if mean else None,
            pass_rate=rate,
            pass_interval=pass_interval,
            minimum=min(self.values, default=None),
            maximum=max(self.values, default=None),
            labels=dict(self.labels.most_common()),
            skip_reason=self.skip_reason,
            failures=tuple(self.failures),
        )


class Tally:
    def __init__(self, rules: Mapping[str, CaseRule] | None = None, analyst: Analyst | None = None) -> None:
        """`rules` also gives the order in which cases are reported."""
        self.rules, self.analyst = rules or {}, analyst
        self.items = self.cached = 0
        self.decided = 0
        """Items that got a value or an error."""
        self.passed = 0
        """Items that passed every check that applied."""
        self.judge_cost_usd: float | None = None
        self.durations_ms = array("d")
        self.spent: dict[str, float] = {}
        """Totals of `tokens_in`, `tokens_out` and `cost`. One that no item knows is absent."""
        self.tokens_missing = self.cost_missing = 0
        self._outcomes: Counter[Outcome] = Counter()
        self._metrics: dict[str, MetricTally] = {}
        self._runs: dict[str, list[tuple[Attempt, Sequence[Score]]]] = {}

    def add(self, scored: Scored) -> None:
        if (attempt := scored.item.attempt) is not None:
            self.add_attempt(attempt, scored.scores)
            if self.analyst and not self.rules.get(attempt.case, CaseRule()).is_test:
                self.analyst.add(scored)
        else:
            self._add(scored.scores, scored.spend, lambda score: _stored_failure(score, scored.item))

    def add_attempt(self, attempt: Attempt, scores: Sequence[Score]) -> None:
        self._add(scores, Spend.of_attempt(attempt), lambda s: _failure(s, attempt.case, attempt.input, attempt.output))
        output = as_text(attempt.output)[:_EXCERPT] if any(map(_is_bad, scores)) else None
        brief = Attempt("", "", "", 0, None, output, attempt.error, attempt.trace_id, attempt.duration_ms)
        self._runs.setdefault(attempt.case, []).append((brief, scores))

    def _add(self, scores: Sequence[Score], spend: Spend, failure: Callable[[Score], Failure]) -> None:
        self.items += 1
        for score in scores:
            if (metric := self._metrics.get(score.name)) is None:
                metric = self._metrics[score.name] = MetricTally(score.evaluator)
            metric.add(score)
            self.cached += score.cached
            if score.cost_usd is not None:
                self.judge_cost_usd = (self.judge_cost_usd or 0.0) + score.cost_usd
            # The first error is always kept, since it says why the run failed.
            if (
                not score.passed
                and _is_bad(score)
                and (len(metric.failures) < MOST_FAILURES or (score.error and metric.errors == 1))
            ):
                metric.failures.append(failure(score))
        self._outcomes[outcome_of(scores)] += 1
        if (passed := _verdict(scores)) is not None:
            self.decided += 1
            self.passed += passed
        if spend.duration_ms is not None:
            self.durations_ms.append(spend.duration_ms)
        _add_spent(self.spent, spend.input_tokens, spend.output_tokens, spend.cost_usd)
        self.tokens_missing += spend.tokens_missing
        self.cost_missing += spend.cost_missing

    @property
    def metrics(self) -> dict[str, MetricTally]:
        """An evaluator that returns several named results skips under its own name, which is then no metric."""
        active = {metric.evaluator for metric in self._metrics.values() if metric.total or metric.labels} - {None}
        return {
            name: metric
            for name, metric in self._metrics.items()
            if metric.total or metric.errors or metric.labels or metric.evaluator not in active
        }

    def cases(self) -> list[CaseReport]:
        names = [name for name in dict.fromkeys([*self.rules, *self._runs]) if name in self._runs]
        return [_case(name, self._runs[name], self.rules.get(name, CaseRule())) for name in names]

    def outcomes(self) -> Counter[Outcome]:
        """Of the items or, when a task ran, of the cases."""
        found: Counter[Outcome] = Counter()
        for case in self.cases():
            if case.passed is None:
                found[outcome_of(self._runs[case.name][0][1])] += 1
            else:
                found["passed" if case.passed and not case.error else "failed"] += 1
        return found or self._outcomes

    def broken_cases(self) -> list[CaseReport]:
        """Tests that failed, and other cases that failed with a crash."""
        crashed = {name for name, runs in self._runs.items() if any(run.error is not None for run, _ in runs)}
        tests = {name for name, rule in self.rules.items() if rule.is_test}
        return [case for case in self.cases() if case.passed is False and (case.name in crashed or case.name in tests)]

    def report(self) -> SuiteReport:
        metrics = {name: metric.report() for name, metric in self.metrics.items()}
        crashes = sum(attempt.error is not None for runs in self._runs.values() for attempt, _ in runs)
        score = mean_known(metric.score for metric in metrics.values())
        analyses = self.analyst.analysed.analyses if self.analyst else ()
        return SuiteReport(self.items, score, metrics, crashes, tuple(self.cases()), analyses)


class Ledger:
    """A whole run's tokens and cost. A call counts once, though one suite may score it and another its trace."""

    def __init__(self) -> None:
        self.spent: dict[str, float] = {}
        self._seen: set[int] = set()

    def add(self, scored: Scored) -> None:
        item = scored.item
        spend = Spend.of(scored.trace) if item.attempt else scored.spend
        for span_id, *amounts in spend.shares or [(item.span_id, *spend[1:4])]:
            if (call := hash((item.trace_id, span_id))) not in self._seen:
                self._seen.add(call)
                _add_spent(self.spent, *amounts)


def _add_spent(spent: dict[str, float], sent: int | None, received: int | None, cost: float | None) -> None:
    for name, amount in ("tokens_in", sent), ("tokens_out", received), ("cost", cost):
        if amount is not None:
            spent[name] = spent.get(name, 0) + amount


def overall_score(tallies: Iterable[Tally]) -> float | None:
    """The mean of the metrics' scores."""
    return mean_known(metric.report().score for tally in tallies for metric in tally.metrics.values())


def mean_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 12) if known else None


def _is_bad(score: Score) -> bool:
    return score.passed is False or score.error is not None


def _verdict(scores: Sequence[Score]) -> bool | None:
    verdict = None
    for score in scores:
        if score.passed is False or score.error is not None:
            return False
        verdict = verdict or score.passed
    return verdict


def outcome_of(scores: Sequence[Score]) -> Outcome:
    """A check may skip an item that it does not apply to, if another passes it. One that could not see it may not."""
    if (verdict := _verdict(scores)) is False:
        return "failed"
    skips = [score.reason for score in scores if score.skipped]
    if NOT_CAPTURED in skips:
        return "unchecked"
    return "passed" if verdict else "excused" if JUDGE_OFF in skips else "unchecked"


def _case(name: str, runs: Sequence[tuple[Attempt, Sequence[Score]]], rule: CaseRule) -> CaseReport:
    verdicts = [False if run.error is not None and not _verdict(scores) else _verdict(scores) for run, scores in runs]
    required, passes = rule.required or len(runs), verdicts.count(True)
    shown, scores = runs[verdicts.index(False) if False in verdicts else 0]
    if shown.error is not None and False in verdicts:
        reasons = [shown.error]
    else:
        telling = [s for s in scores if _is_bad(s)] or [s for s in scores if s.source == "judge" or s.skipped]
        failed = f"failed on {shown.output!r}" if shown.output else "failed"
        reasons = [f"{s.name}: {s.error or s.reason or failed}" for s in telling if _is_bad(s) or s.reason]
    return CaseReport(
        name=name,
        passed=None if set(verdicts) == {None} else passes >= required,
        passes=passes,
        repeats=len(runs),
        required=required,
        score=mean_known(score.value for _, scores in runs for score in scores),
        reason="; ".join(reasons)[: _EXCERPT * 4] or None,
        error=any(score.error is not None for _, scores in runs for score in scores),
        duration_ms=math.fsum(run.duration_ms or 0.0 for run, _ in runs),
        trace_id=shown.trace_id,
    )


def _stored_failure(score: Score, item: Item) -> Failure:
    try:
        return _failure(score, item.span_id or item.trace_id, item.subject.input, item.subject.output)
    except LookupError:
        return _failure(score, item.span_id or item.trace_id, None, None)


def _failure(score: Score, item: str, given: object, output: object) -> Failure:
    reason = (score.error or score.reason or "")[: _EXCERPT * 4] or None
    start, end = as_text(given)[:_EXCERPT] or None, as_text(output)[:_EXCERPT] or None
    return Failure(item, reason, score.error is not None, score.value, start, end, score.trace_id, score.span_id)
