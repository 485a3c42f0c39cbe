"""The phrases that every report of a run shares."""

from spanlab.model.calibration import CorrectedRate, Uncorrected
from spanlab.model.report import CaseReport, Change, Failure, MetricReport, RunReport
from spanlab.reports.text import UNKNOWN, counted, one_line


def score_text(score: float | None) -> str:
    return UNKNOWN if score is None else f"{score:.2f}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    rounded = round(100 * share)
    return f"{min(max(100 * share, 0.1), 99.9):.1f}%" if rounded in (0, 100) and 0 < share < 1 else f"{rounded}%"


def pass_rate_text(metric: MetricReport) -> str:
    if metric.pass_rate is None or metric.pass_interval is None:
        return ", ".join(f"{label} {count:,}" for label, count in list(metric.labels.items())[:4]) or UNKNOWN
    low, high = metric.pass_interval
    return f"{percent(metric.pass_rate)} ({percent(low)}–{percent(high)})"


def case_status(case: CaseReport) -> str:
    return "ERROR" if case.error else "SKIP" if case.passed is None else "PASS" if case.passed else "FAIL"


def repeats_text(case: CaseReport) -> str:
    return f"{case.passes}/{case.repeats}" + (f", needs {case.required}" if case.required < case.repeats else "")


def failure_text(failure: Failure) -> str:
    if failure.reason:
        return one_line(failure.reason, 300)
    return f"output {one_line(failure.output, 120)!r}" + (
        f" for {one_line(failure.input, 80)!r}" if failure.input else ""
    )


def change_text(change: Change) -> str:
    return f"{change.suite}/{change.metric} {change.before:.2f} → {change.after:.2f} ({change.outcome})"


def corrected_text(rate: CorrectedRate) -> str:
    low, high = map(percent, rate.interval)
    labels = counted(rate.labels, "label") + (" of other items" if rate.carried_over else "")
    name = "/".join(dict.fromkeys(filter(None, [rate.suite, rate.variant, rate.metric])))
    corrected = f"corrected by {labels}, {percent(rate.rate)} ({low}–{high})"
    return f"{name}: the judge passes {percent(rate.judge_rate)}; {corrected}"


def uncorrected_text(one: Uncorrected) -> str:
    name = "/".join(dict.fromkeys(filter(None, [one.suite, one.metric])))
    why = {
        "rubric": "its calibration is stale, because the judge's rubric changed",
        "model": "its calibration is stale, because the judge's model or settings changed",
        "chance": "its labels are of other items, and do not show the judge to be better than chance",
    }
    return f"{name} has no corrected pass rate: {why[one.cause]}. Run `spanlab label` again"


def remarks(report: RunReport) -> list[str]:
    """The lines under a run's table, without their full stops."""
    return [*map(corrected_text, report.corrected), *map(uncorrected_text, report.uncorrected)]


def trend_text(report: RunReport) -> str | None:
    if (trend := report.trend) is None:
        return None
    against = f"Against run {trend.previous_run_id[:8]}"
    if settled := [change for change in trend.changes if change.outcome != "cannot tell"]:
        return f"{against}: {'; '.join(map(change_text, settled))}"
    largest = max(trend.changes, key=lambda change: abs(change.after - change.before))
    if abs(largest.after - largest.before) < 1e-9:
        return f"{against}: the same scores"
    return f"{against}: the largest change is {change_text(largest)}"


def verdict_text(report: RunReport) -> str:
    """A run with no gate has not been asked to pass, so it is only called done."""
    if report.errors:
        return f"Failed: {counted(report.errors, 'score')} could not be made"
    if not report.scored:
        return "Failed: nothing was scored"
    if failed := sum(not gate.passed for gate in report.gates):
        return f"Failed: {failed} of {counted(len(report.gates), 'gate')} did not hold"
    return "Passed" if report.gates else "Done"
