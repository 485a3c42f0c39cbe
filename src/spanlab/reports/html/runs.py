"""A run of `eval`, `judge` or `test run` as a page, with its failures first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from spanlab.model import Attempt, Json, Score, Trace
from spanlab.model.report import RunReport
from spanlab.reports.html.rendering import Site, render
from spanlab.reports.html.traces import carried


class Result(NamedTuple):
    """A score, with what was scored."""

    score: Score
    input: Json = None
    output: Json = None

    @property
    def failed(self) -> bool:
        return self.score.passed is False or self.score.error is not None


def results(scores: Iterable[Score], attempts: Iterable[Attempt], traces: Iterable[Trace]) -> list[Result]:
    made = {attempt.trace_id: attempt for attempt in attempts}
    stored = {trace.trace_id: trace for trace in traces}

    def result(score: Score) -> Result:
        trace = stored.get(score.trace_id or "")
        item = made.get(score.trace_id) or (trace and (trace.by_id.get(score.span_id or "") or trace))
        return Result(score, item.input, item.output) if item else Result(score)

    return list(map(result, scores))


def run_page(report: RunReport, scores: Sequence[Score], attempts: Sequence[Attempt], traces: Sequence[Trace]) -> str:
    """One standalone file. `scores` may be a part of the run's: the failures that the report names are added."""
    listed = {_key(one.score): one for one in results(scores, attempts, traces)}
    for suite, found in report.suites.items():
        for name, metric in found.metrics.items():
            for f in metric.failures:
                score = Score(name, f.value, False, suite=suite, trace_id=f.trace_id, span_id=f.span_id)
                score = replace(score, error=f.reason or "error") if f.error else replace(score, reason=f.reason)
                if (known := listed.get(_key(score))) is None or known.input is None:
                    listed[_key(score)] = Result(known.score if known else score, f.input, f.output)
    held = carried(traces, scores)
    ordered = sorted(listed.values(), key=lambda one: not one.failed)
    return render("run.html", Site(False, held), report=report, results=ordered, carried=held)


def _key(score: Score) -> tuple[object, ...]:
    item = (score.trace_id, score.span_id) if score.trace_id else (score.case, score.repeat)
    return score.suite, score.name, item
