"""A part of the store as one file that needs no server."""

import time

from spanlab.analysis.triage import Triage
from spanlab.model import SpanlabError, iso_time
from spanlab.reports.html.overview import Overview
from spanlab.reports.html.rendering import Site, render
from spanlab.reports.html.rows import scores_by_trace
from spanlab.reports.html.traces import carried
from spanlab.store import Selection, Store

MOST_TRACES = 10_000


def export_page(store: Store, selection: Selection, limit: int | None) -> tuple[str, str | None]:
    """The page, and a note when it holds fewer traces than match."""
    summaries = store.trace_summaries(selection, limit=min(limit or MOST_TRACES, MOST_TRACES))
    if not summaries:
        raise SpanlabError(f"No traces match in {store}, so there is nothing to export.")
    ids = [summary.trace_id for summary in summaries]
    held = _carried(store, ids)
    overview, note = Overview.of(store, selection), None
    if len(held) < overview.totals.traces:
        way = "Raise --limit or narrow" if len(held) == limit else "No more fit in one page: narrow"
        note = f"Capped: this file holds the newest {len(held):,} of {overview.totals.traces:,} matching traces, and "
        note += f"the totals cover all that match. {way} the selection to see others."
    page = render(
        "export.html",
        Site(False, held),
        overview=overview,
        rows=[summary for summary in summaries if summary.trace_id in held],
        scores=scores_by_trace(store, held),
        filters=filters_of(selection),
        written=time.time_ns(),
        note=note,
        carried=held,
    )
    return page, note


def triage_page(store: Store, found: Triage) -> str:
    """Carries the example traces."""
    examples = [
        example for group in (found.associations, found.errors, found.patterns) for f in group for example in f.examples
    ]
    held = _carried(store, list(dict.fromkeys(example.trace_id for example in examples))[:200])
    return render("triage.html", Site(False, held), found=found, carried=held)


def filters_of(selection: Selection) -> dict[str, str]:
    """The filters that are set, as `Selection.of` and the dashboard's addresses take them."""
    given = {
        "kind": ",".join(selection.kinds),
        "name": selection.name,
        "model": selection.model,
        "tags": ",".join(selection.tags),
        "exclude_tags": ",".join(selection.exclude_tags),
        "since": selection.since_ns and iso_time(selection.since_ns),
        "until": selection.until_ns and iso_time(selection.until_ns),
        "errors": selection.errors and "true",
        "search": selection.search,
        "conversation": selection.conversation,
        "judges": selection.judges and "true",
    }
    return {name: str(value) for name, value in given.items() if value}


def _carried(store: Store, trace_ids: list[str]) -> dict[str, str]:
    return carried(store.iter_traces(trace_ids=trace_ids, judges=True), store.scores(trace_id=trace_ids))
