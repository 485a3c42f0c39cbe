"""A run of `eval`, `judge` or `test run` as a page, with its failures first."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spanlab.model import Attempt, Json, Score, Trace
from spanlab.model.report import RunReport
from spanlab.reports.html.rendering import Site, render
from spanlab.reports.html.traces import carried

type Subject = tuple[str | None, str | None]
"""What a score is about: a trace's id, and a span's id or None for the whole trace."""
type Said = tuple[Json, Json]
"""An input and an output. Only these are kept of a trace, whose prompts may be large."""


class Result(NamedTuple):
    """A score, with what was scored."""

    score: Score
    input: Json = None
    output: Json = None

    @property
    def failed(self) -> bool:
        return self.score.passed is False or self.score.error is not None


def said_in(trace: Trace) -> dict[Subject, Said]:
    said: dict[Subject, Said] = {span.key: (span.input, span.output) for span in trace.spans}
    return said | {(trace.trace_id, None): (trace.input, trace.output)}


def results(scores: Iterable[Score], attempts: Iterable[Attempt], said: Mapping[Subject, Said]) -> list[Result]:
    made = {attempt.trace_id: (attempt.input, attempt.output) for attempt in attempts if attempt.trace_id}
    return [
        Result(score, *(made.get(score.trace_id or "") or said.get((score.trace_id, score.span_id), (None, None))))
        for score in scores
    ]


def run_page(report: RunReport, scores: Sequence[Score], attempts: Sequence[Attempt], traces: Iterable[Trace]) -> str:
    """One standalone file. `scores` may be a part of the run's: the failures that the report names are added."""
    said: dict[Subject, Said] = {}

    def noted(trace: Trace) -> Trace:
        said.update(said_in(trace))
        return trace

    remaining = map(noted, traces)
    held = carried(remaining, scores)
    deque(remaining, 0)  # those that the file has no room for still give their inputs and outputs
    listed = {_key(one.score): one for one in results(scores, attempts, said)}
    for suite, found in report.suites.items():
        for name, metric in found.metrics.items():
            for f in metric.failures:
                score = Score(name, f.value, False, suite=suite, trace_id=f.trace_id, span_id=f.span_id)
                score = replace(score, error=f.reason or "error") if f.error else replace(score, reason=f.reason)
                if (known := listed.get(_key(score))) is None or known.input is None:
                    listed[_key(score)] = Result(known.score if known else score, f.input, f.output)
    ordered = sorted(listed.values(), key=lambda one: not one.failed)
    return render("run.html", Site(False, held), report=report, results=ordered, carried=held)


def _key(score: Score) -> tuple[object, ...]:
    item = (score.trace_id, score.span_id) if score.trace_id else (score.case, score.repeat)
    return score.suite, score.name, item
