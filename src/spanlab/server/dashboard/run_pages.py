"""The pages about evaluations: their history, one run, and two side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, islice

from pydantic import TypeAdapter
from starlette.responses import Response

from spanlab.analysis.moves import Moves
from spanlab.evals.calibration.measuring import with_corrections
from spanlab.model import Run, Score, SpanlabError
from spanlab.model.comparison import Comparison, scored_run
from spanlab.model.report import MetricReport, RunReport
from spanlab.reports.html.charts import Chart, Series, Slot
from spanlab.reports.html.comparisons import ComparisonView
from spanlab.reports.html.runs import Said, Subject, results
from spanlab.reports.html.values import moment
from spanlab.reports.run_words import score_text
from spanlab.reports.runs import run_row
from spanlab.server.dashboard import reading
from spanlab.server.dashboard.answers import page
from spanlab.server.dashboard.query import Query
from spanlab.store import Store

_EXPERIMENTS = ("compare", "replay")
_MOST_TRENDS = 24
_SPANS_A_READ = 20


def history(store: Store, query: Query) -> Response:
    runs = reading.runs(store, query)
    rows = [(run_row(run), _subject(run)) for run in runs.rows]
    return page("evals.html", query, page=runs, rows=rows, trends=list(_trends(runs.rows))[:_MOST_TRENDS])


def run(store: Store, query: Query) -> Response:
    found = store.run(query.ids["run"])
    report, judged = _report(found), bool(store.scores(run_id=found.run_id, source="judge", limit=1))
    if found.kind in _EXPERIMENTS and "variants" in found.summary:
        view = ComparisonView(_comparison(store, found, store.scores(run_id=found.run_id)), report.gates, report.suites)
        return page("comparison.html", query, view=view, judged=judged)
    failures_first = chain.from_iterable(store.iter_scores(run_id=found.run_id, failed=bad) for bad in (True, False))
    listed = query.page(lambda limit, offset: list(islice(failures_first, offset, offset + limit)), 100)
    attempts = store.attempts(found.run_id)
    made = {attempt.trace_id for attempt in attempts}
    said = _said(store, [score for score in listed.rows if score.trace_id not in made])
    report = with_corrections(report, store) if judged else report
    shown = results(listed.rows, attempts, said)
    return page("run.html", query, report=report, results=shown, page=listed, judged=judged)


def side_by_side(store: Store, query: Query) -> Response:
    from spanlab.evals.results.baseline import Snapshot

    pair = [store.run(query.required(side)) for side in "ab"]
    if query.flag("sorted"):
        pair.sort(key=lambda one: one.started_ns)
    reports = [_report(one) for one in pair]
    before, after = (Snapshot.model_validate(one.snapshot) if one.snapshot else None for one in pair)
    changes = {(c.suite, c.metric): c for c in after.changes_since(before)} if before and after else {}
    old, new = map(_metrics, reports)
    metrics = [(key, old.get(key), new.get(key), changes.get(key)) for key in old | new]
    moves = Moves(store, pair[0].run_id, pair[1].run_id)
    listed = query.page(moves.page, 100)
    ids = [one.after.trace_id for one in listed.rows if one.after.trace_id]
    inputs = {summary.trace_id: summary.input for summary in store.iter_summaries(trace_ids=ids)}
    return page("runs_diff.html", query, reports=reports, metrics=metrics, moved=len(moves), page=listed, inputs=inputs)


def _said(store: Store, scores: Sequence[Score]) -> dict[Subject, Said]:
    """A whole trace is read only when the whole trace was scored."""
    whole = {score.trace_id for score in scores if score.trace_id and not score.span_id}
    keys = {(score.trace_id, score.span_id) for score in scores if score.trace_id and score.span_id}
    said: dict[Subject, Said] = {}
    for some in batched(keys, _SPANS_A_READ):
        said.update((span.key, (span.input, span.output)) for span in store.spans_by_key(some))
    for trace in store.iter_traces(trace_ids=whole, judges=True):
        said[trace.trace_id, None] = trace.input, trace.output
    return said


def _report(run: Run) -> RunReport:
    if not run.summary or "suites" not in run.summary:
        raise SpanlabError(
            f"The run {run.run_id[:8]} has not finished. `spanlab evals {run.run_id[:8]}` lists its scores."
        )
    return RunReport.from_json(run.summary)


def _subject(run: Run) -> str:
    summary = run.summary or {}
    return str(summary.get("verdict") or ", ".join(summary.get("suites", ())))


def _metrics(report: RunReport) -> dict[tuple[str, str], MetricReport]:
    return {(suite, name): m for suite, found in report.suites.items() for name, m in found.metrics.items()}


def _trends(runs: Sequence[Run]) -> Iterator[Chart]:
    """The variants of an experiment are no history, so they have no trend."""
    points: dict[tuple[str, str], list[tuple[Run, MetricReport]]] = defaultdict(list)
    for run in runs:
        if run.summary and run.kind not in _EXPERIMENTS:
            for key, metric in _metrics(_report(run)).items():
                if metric.score is not None:
                    points[key].insert(0, (run, metric))
    for (suite, name), found in points.items():
        slots = [Slot(moment(run.started_ns, "%b %d %H:%M"), f"/evals/{run.run_id}") for run, _ in found]
        series = Series("score", "s0", [m.score for _, m in found], [m.interval for _, m in found])
        yield Chart(f"{suite} / {name}", slots, [series], score_text, ceiling=1)


def _comparison(store: Store, run: Run, scores: Sequence[Score]) -> Comparison:
    by_slot: dict[tuple[object, ...], dict[str, Score]] = defaultdict(dict)
    for score in scores:
        by_slot[score.variant, score.case, score.repeat][score.name] = score
    made = store.attempts(run.run_id)
    runs = tuple(scored_run(one, list(by_slot[one.variant, one.case, one.repeat].values())) for one in made)
    return replace(TypeAdapter(Comparison).validate_python(run.summary), runs=runs)
