"""A run's report in each format."""

from spanlab.cli.gating import Writer
from spanlab.model.report import RunReport
from spanlab.reports.junit import run_junit
from spanlab.reports.markdown import run_markdown
from spanlab.reports.runs import write_metrics_csv, write_run
from spanlab.reports.tables import write_json
from spanlab.store import Store

_SCORES_IN_A_PAGE = 2000
_TRACES_IN_A_PAGE = 100


def run_writers(report: RunReport, store: Store, *, verbose: bool) -> dict[str, Writer]:
    return {
        "table": lambda file: write_run(file, report, verbose=verbose),
        "json": lambda file: write_json(file, report.as_json()),
        "csv": lambda file: write_metrics_csv(file, report),
        "junit": lambda file: file.write(run_junit(report)),
        "markdown": lambda file: file.write(run_markdown(report)),
        "html": lambda file: file.write(_page(report, store)),
    }


def _page(report: RunReport, store: Store) -> str:
    """A page must stay small enough to open, so it holds a part of a large run, and the failures' traces first."""
    from spanlab.reports.html import run_page

    scores = store.scores(run_id=report.run_id, limit=_SCORES_IN_A_PAGE)
    failing = [f.trace_id for suite in report.suites.values() for m in suite.metrics.values() for f in m.failures]
    ids = dict.fromkeys(filter(None, [*failing, *(score.trace_id for score in scores)]))
    attempts = [attempt for attempt in store.attempts(report.run_id) if attempt.trace_id in ids]
    return run_page(report, scores, attempts, store.iter_traces(trace_ids=list(ids)[:_TRACES_IN_A_PAGE]))
