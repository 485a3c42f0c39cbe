"""What a run must achieve. A gate over nothing, or over a figure that is unknown, fails."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spanlab.evals.evaluators.evaluator import JUDGE_OFF
from spanlab.evals.results.baseline import Snapshot
from spanlab.evals.results.budget import NO_CALLS, TOTALS, Budget, figures_of, show_figure
from spanlab.evals.results.tally import Ledger, Outcome, Tally
from spanlab.model import UsageError
from spanlab.model.report import Change, GateResult

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Gates:
    budgets: tuple[Budget, ...] = ()
    baseline: Snapshot | None = None
    min_score: float | None = None
    require_all_pass: bool = False
    save_baseline: Path | None = None
    unrun: tuple[str, ...] = ()
    """Test functions that have no `@case`. They need no gate to fail the run."""

    def __bool__(self) -> bool:
        return bool(self.budgets or self.baseline or self.min_score is not None or self.require_all_pass)

    @property
    def limits_totals(self) -> bool:
        return any(budget.figure in TOTALS and not budget.relative for budget in self.budgets)

    def require_baseline(self) -> None:
        """Call before any work, unless the command has a recording to measure against."""
        if self.baseline is None and (relative := [budget for budget in self.budgets if budget.relative]):
            raise UsageError(f"The budget {relative[0].text!r} is relative to a baseline. Give --baseline RUN|FILE.")

    def check(
        self, tallies: Mapping[str, Tally], recorded: Mapping[str, Tally] | None = None, ledger: Ledger | None = None
    ) -> tuple[GateResult, ...]:
        """Absolute limits hold over all the tallies together, and the baseline is matched to each by its name.

        `recorded` stands in for the baseline in relative budgets when none was given.
        `ledger` has the totals of tallies whose items may overlap.
        """
        advice = "Give each an @case, or move it to a file for pytest"
        unrun = [GateResult("not run", False, f"no @case on {_some(self.unrun)}. {advice}")] if self.unrun else []
        errors = (error for tally in tallies.values() if tally.analyst for error in tally.analyst.analysed.errors)
        unrun += [GateResult("report evaluator", False, error) for error in errors]
        if not self:
            return tuple(unrun)
        figures = figures_of(list(tallies.values()), ledger)
        against = self.baseline or (Snapshot.of(recorded) if recorded else None)
        results = []
        for budget in self.budgets:
            results += _relative(budget, tallies, against) if budget.relative else [_absolute(budget, figures)]
        if self.min_score is not None:
            results.append(_absolute(Budget(f"min-score {self.min_score:g}", "score", ">=", self.min_score), figures))
        if self.require_all_pass:
            results.append(_all_pass(tallies))
        if self.baseline:
            results.append(_against_baseline(Snapshot.of(tallies), self.baseline))
        return (*results, *_coverage(tallies), *unrun)

    def save(self, snapshot: Snapshot, tallies: Mapping[str, Tally], results: Sequence[GateResult]) -> str | None:
        """Write the baseline file, if one was asked for and this run is fit to be one. Returns what to tell."""
        if self.save_baseline is None:
            return None
        metrics = [metric for tally in tallies.values() for metric in tally.metrics.values()]
        if any(metric.errors for metric in metrics) or not any(metric.total for metric in metrics):
            return f"{self.save_baseline} was not written, because the run has errors or no scores."
        if any(result.name == "baseline" and not result.passed for result in results):
            return f"{self.save_baseline} was not written, because the baseline gate failed. Drop --baseline to accept."
        snapshot.save(self.save_baseline)
        return f"Wrote {self.save_baseline}"


def failed_tests(tallies: Mapping[str, Tally]) -> tuple[GateResult, ...]:
    """A failed `@case` or a crashed task needs no gate to fail the run."""
    broken = [case for tally in tallies.values() for case in tally.broken_cases()]
    return (
        (GateResult("tests", False, f"{len(broken):,} failed: {_some([case.name for case in broken])}"),)
        if broken
        else ()
    )


def _absolute(budget: Budget, figures: Mapping[str, float | str]) -> GateResult:
    value, limit = figures[budget.figure], budget.limit()
    if isinstance(value, str):
        return GateResult(budget.text, False, f"cannot be computed: {value}", None, limit)
    detail = f"{budget.figure} is {show_figure(budget.figure, value)}"
    return GateResult(budget.text, budget.holds(value, limit), detail, value, limit)


def _relative(budget: Budget, tallies: Mapping[str, Tally], baseline: Snapshot | None) -> list[GateResult]:
    """Totals are compared for one item, so that more cases do not read as a rise."""
    figure, results = budget.figure, []
    for name, tally in tallies.items():
        if baseline is None or (earlier := baseline.suites.get(name)) is None:
            continue
        value, before = figures_of([tally])[figure], earlier.figures.get(figure)
        if value == NO_CALLS and before is None:
            continue
        if isinstance(value, str) or before is None or not earlier.items:
            cause = value if isinstance(value, str) else f"the baseline has no {figure}"
            results.append(GateResult(budget.text, False, f"cannot be computed for {name}: {cause}"))
            continue
        each = " an item" if figure in TOTALS else ""
        if each:
            value, before = value / tally.items, before / earlier.items
        limit = budget.limit(before)
        shown = [show_figure(figure, number) for number in (value, before, limit)]
        detail = f"{name}: {shown[0]}{each} against {shown[1]}; the limit is {shown[2]}"
        results.append(GateResult(budget.text, budget.holds(value, limit), detail, value, limit))
    return results or [
        GateResult(budget.text, False, f"cannot be computed: no {figure} to compare with the baseline's")
    ]


def _all_pass(tallies: Mapping[str, Tally]) -> GateResult:
    counts = sum((tally.outcomes() for tally in tallies.values()), Counter[Outcome]())
    passed, total = counts["passed"], counts.total() - counts["excused"]
    detail = f"{passed:,} of {total:,} passed"
    detail += f"; {counts['unchecked']:,} went unchecked, and a skip is no pass" if counts["unchecked"] else ""
    detail += f"; {counts['excused']:,} more had only judges, which were skipped" if counts["excused"] else ""
    return GateResult("require-all-pass", 0 < total == passed, detail, passed, total)


def _against_baseline(now: Snapshot, baseline: Snapshot) -> GateResult:
    changes = now.changes_since(baseline)
    result = _no_regression(changes)
    tested = {(change.suite, change.metric) for change in changes}
    new = [f"{name}/{m}" for name, suite in now.suites.items() for m in suite.metrics if (name, m) not in tested]
    known = [(name, m) for name, suite in baseline.suites.items() if name in now.suites for m in suite.metrics]
    gone = [f"{name}/{metric}" for name, metric in known if (name, metric) not in tested]
    gone += [name for name in baseline.suites if name not in now.suites]
    untested = {"not in the baseline": new, "not scored now": gone} if changes else {}
    notes = [f"{why}: {_some(names)}" for why, names in untested.items() if names]
    return replace(result, detail="; ".join([result.detail, *notes]))


def _no_regression(changes: Sequence[Change]) -> GateResult:
    if not changes:
        return GateResult("baseline", False, "cannot be computed: the baseline has none of this run's metrics")
    if worse := [change for change in changes if change.outcome == "worse"]:
        drops = [f"{c.suite}/{c.metric} fell from {c.before:.3f} to {c.after:.3f}" for c in worse]
        return GateResult("baseline", False, "; ".join(drops))
    if not (visible := [change.detectable for change in changes if change.detectable is not None]):
        return GateResult("baseline", True, "cannot tell: there are too few cases to show a drop of any size")
    points = sorted({round(100 * drop) or 1 for drop in (min(visible), max(visible))})
    detail = f"no drop that the evidence supports; one of about {' to '.join(map(str, points))} points would have shown"
    blind = len(changes) - len(visible)
    return GateResult("baseline", True, detail + (f", but none on {blind} of the metrics" if blind else ""))


def _coverage(tallies: Mapping[str, Tally]) -> Iterator[GateResult]:
    """Other suites' scores must not carry one that checked nothing. Skipping judges is the user's own choice."""
    for name, tally in tallies.items():
        if not tally.metrics:
            yield GateResult("coverage", False, f"{name} scored nothing")
        for metric, found in tally.metrics.items():
            if not (found.total or found.errors or found.labels or found.skip_reason == JUDGE_OFF):
                yield GateResult("coverage", False, f"{name}/{metric} skipped every item: {found.skip_reason}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", …" if len(names) > _MOST_NAMED else "")
