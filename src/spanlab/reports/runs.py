"""A run, a dry run and the history of runs, for the terminal and as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import TextIO

import click

from spanlab.model import Json, Run, Score, iso_time, short_id
from spanlab.model.report import CaseReport, Forecast, GateResult, RunReport, SuiteReport
from spanlab.reports import run_words as words
from spanlab.reports.analyses import write_analyses
from spanlab.reports.tables import write_csv, write_json, write_table
from spanlab.reports.text import UNKNOWN, counted, dollars, duration, number, one_line
from spanlab.store.totals import ScoreStats

_MOST_CASES = 50
_FAILURES_A_METRIC = 3
_COLOURS = {"PASS": "green", "FAIL": "red", "ERROR": "red", "SKIP": "yellow"}
_CSV_FIELDS = ("passed", "total", "errors", "skipped", "score", "pass_rate", "minimum", "maximum")
SCORE_FIELDS = tuple(field.name for field in fields(Score))


def write_run(file: TextIO, report: RunReport, *, verbose: bool = False) -> None:
    for name, suite in report.suites.items():
        _write_block(
            file,
            _case_lines(
                name, suite.cases, every=verbose or report.kind == "test", most=None if verbose else _MOST_CASES
            ),
        )
    headings = ["Suite", "Metric", "Passed", "Pass rate (95% interval)", "Score", "Errors", "Skipped"]
    rows = [
        [
            suite,
            name,
            f"{m.passed:,}/{m.total:,}",
            words.pass_rate_text(m),
            words.score_text(m.score),
            number(m.errors),
            number(m.skipped),
        ]
        for suite, found in report.suites.items()
        for name, m in found.metrics.items()
    ]
    write_table(file, headings, rows, whole=[3])
    click.echo(file=file)
    _write_block(file, (line for suite in report.suites.items() for line in _notes(*suite, verbose=verbose)))
    write_analyses(file, report.suites)
    _write_block(file, gate_lines(report.gates))
    for line in (*words.remarks(report), words.trend_text(report)):
        if line:
            click.echo(one_line(line, 1000) + ".", file)
    facts = [counted(report.items, "item"), f"overall score {words.score_text(report.overall_score)}"]
    facts += [f"{counted(report.cached, 'score')} reused"] if report.cached else []
    facts += [f"judging cost {dollars(report.judge_cost_usd)}"] if report.judge_cost_usd else []
    facts += [duration(report.duration_s * 1000), f"run {report.run_id[:8]}"]
    click.echo(f"{click.style(words.verdict_text(report), bold=True)}. {', '.join(facts)}.", file)


def gate_lines(gates: Iterable[GateResult]) -> Iterator[str]:
    return (
        f"{_status('PASS' if gate.passed else 'FAIL')} {one_line(f'{gate.name}: {gate.detail}', 1000)}"
        for gate in gates
    )


def _status(word: str) -> str:
    return click.style(word.ljust(5), fg=_COLOURS[word])


def _write_block(file: TextIO, lines: Iterable[str]) -> None:
    if block := "\n".join(lines):
        click.echo(block + "\n", file)


def _case_lines(suite: str, cases: Sequence[CaseReport], *, every: bool, most: int | None) -> Iterator[str]:
    """A long list is cut down to the cases that need attention."""
    wanted = [case for case in cases if case.error or not case.passed]
    shown = cases if every and (most is None or len(cases) <= most) else wanted[:most]
    if shown:
        yield click.style(one_line(suite), bold=True)
    width = max((len(one_line(case.name, 60)) for case in shown), default=0)
    for case in shown:
        figures = f"{words.repeats_text(case)}  {words.score_text(case.score)}"
        yield f"  {_status(words.case_status(case))} {one_line(case.name, 60).ljust(width)}  {figures}"
        if case.reason:
            yield f"        {one_line(case.reason, 400)}"
    if len(wanted) > len(shown):
        yield f"  … and {len(wanted) - len(shown):,} more that did not pass; --verbose lists them."


def _notes(name: str, suite: SuiteReport, *, verbose: bool) -> Iterator[str]:
    if not suite.items:
        yield f"{one_line(name)} selected nothing. Check its kind and tags against `spanlab spans`."
    for title, metric in suite.metrics.items():
        heading = one_line(f"{name}/{title}")
        if metric.skipped and metric.skip_reason:
            yield f"{heading} skipped {counted(metric.skipped, 'item')}: {one_line(metric.skip_reason)}"
        if metric.failures and not suite.cases:
            shown = sorted(metric.failures, key=lambda one: not one.error)[: None if verbose else _FAILURES_A_METRIC]
            bad = metric.total - metric.passed + metric.errors
            yield heading + (f", {len(shown)} of {bad:,}:" if bad > len(shown) else ":")
            yield from (
                f"  {_status('ERROR' if f.error else 'FAIL')} {short_id(f.item)}  {words.failure_text(f)}"
                for f in shown
            )


def write_metrics_csv(file: TextIO, report: RunReport) -> None:
    rows = (
        [suite, name, *(getattr(m, field) for field in _CSV_FIELDS), *(m.interval or (None, None)), report.run_id]
        for suite, found in report.suites.items()
        for name, m in found.metrics.items()
    )
    write_csv(file, ["suite", "metric", *_CSV_FIELDS, "score_low", "score_high", "run_id"], rows)


def write_forecasts(file: TextIO, forecasts: Sequence[Forecast], form: str) -> None:
    calls, costs = sum(one.judge_calls for one in forecasts), [one.judge_cost_usd for one in forecasts]
    cost = None if None in costs else sum(one or 0.0 for one in costs)
    if form == "json":
        totals = {"items": sum(one.items for one in forecasts), "judge_calls": calls, "judge_cost_usd": cost}
        write_json(file, {"dry_run": True, **totals, "suites": [asdict(one) for one in forecasts]})
    elif form == "csv":
        write_csv(file, [field.name for field in fields(Forecast)], (list(asdict(one).values()) for one in forecasts))
    else:
        rows = [
            [f.suite, *map(number, (f.items, f.to_score, f.cached, f.judge_calls)), dollars(f.judge_cost_usd)]
            for f in forecasts
        ]
        write_table(file, ["Suite", "Items", "To score", "Cached", "Judge calls", "Estimated cost"], rows)
        price = (
            "of unknown cost, since a judge has no model, key or price" if cost is None else f"about {dollars(cost)}"
        )
        click.echo(
            f"\nNothing was run. It would take {counted(calls, 'judge call')}" + (f", {price}." if calls else "."), file
        )


def run_row(run: Run) -> Json:
    """A line of the history."""
    summary = run.summary or {}
    metrics = [metric for suite in summary.get("suites", {}).values() for metric in suite["metrics"].values()]
    ends = [metric[end] for metric in metrics for end in ("minimum", "maximum") if metric.get(end) is not None]
    result = "failed" if not summary.get("passed", True) else "passed" if summary.get("gates") else "done"
    return {
        "run_id": run.run_id,
        "kind": run.kind,
        "started": iso_time(run.started_ns),
        "duration_s": run.duration_s,
        "items": summary.get("items"),
        "overall_score": summary.get("overall_score"),
        "minimum": min(ends, default=None),
        "maximum": max(ends, default=None),
        "result": result if summary else "unfinished",
    }


def write_history(file: TextIO, rows: Sequence[Json], metrics: Sequence[ScoreStats], form: str) -> None:
    """`rows` are from `run_row`, since a large run is too big to hold twenty of."""
    if form == "json":
        write_json(file, {"runs": rows, "metrics": [asdict(metric) for metric in metrics]})
    elif form == "csv":
        write_csv(file, list(run_row(Run("", "", 0))), (list(row.values()) for row in rows))
    elif rows or metrics:
        shown = [
            [
                r["run_id"][:8],
                r["kind"],
                r["started"][:19].replace("T", " "),
                number(r["items"]),
                *_scores(r["overall_score"], r["minimum"], r["maximum"]),
                r["result"],
            ]
            for r in rows
        ]
        write_table(file, ["Run", "Kind", "Started (UTC)", "Items", "Mean", "Min", "Max", "Result"], shown)
        click.echo(file=file)
        shown = [
            [m.name, *map(number, (m.count, m.passed, m.errors)), *_scores(m.mean, m.minimum, m.maximum)]
            for m in metrics
        ]
        write_table(file, ["Metric", "Scores", "Passed", "Errors", "Mean", "Min", "Max"], shown)


def write_scores(file: TextIO, scores: Iterable[Score]) -> None:
    rows = [
        [
            " ".join(filter(None, [s.variant if s.variant != s.suite else None, s.case]))
            or short_id(s.span_id or s.trace_id or UNKNOWN),
            s.name,
            "ERROR"
            if s.error
            else "SKIP"
            if s.skipped
            else s.label or UNKNOWN
            if s.passed is None
            else "PASS"
            if s.passed
            else "FAIL",
            words.score_text(s.value),
            one_line(s.error or s.reason, 300),
        ]
        for s in scores
    ]
    write_table(file, ["Item", "Metric", "Result", "Score", "Reason"], rows)


def _scores(*values: float | None) -> list[str]:
    return [words.score_text(value) for value in values]
