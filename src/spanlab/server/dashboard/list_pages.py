"""The pages about many traces: the overview, the lists and triage."""

from starlette.responses import Response

from spanlab.model import NotFoundError
from spanlab.reports.html.overview import Overview
from spanlab.reports.html.rows import SpanRow, Turn, scores_by_trace
from spanlab.server.dashboard import reading
from spanlab.server.dashboard.answers import page
from spanlab.server.dashboard.query import Query
from spanlab.store import Store


def overview(store: Store, query: Query) -> Response:
    found = Overview.of(store, query.selection, lambda start, end: query.elsewhere("/traces", since=start, until=end))
    return _listing("overview.html", store, query, found.charts, overview=found)


def traces(store: Store, query: Query) -> Response:
    found = reading.traces(store, query)
    scores = scores_by_trace(store, [row.trace_id for row in found.rows])
    return _listing("traces.html", store, query, found.rows, page=found, scores=scores)


def spans(store: Store, query: Query) -> Response:
    found = reading.spans(store, query, SpanRow.of)
    return _listing("spans.html", store, query, found.rows, page=found)


def conversations(store: Store, query: Query) -> Response:
    found = reading.conversations(store, query)
    firsts = [store.trace_summaries(conversation=row.conversation, limit=1, order="start") for row in found.rows]
    openings = [first[0].input if first else None for first in firsts]
    return _listing("conversations.html", store, query, found.rows, page=found, openings=openings)


def conversation(store: Store, query: Query) -> Response:
    name = query.required("id")
    turns = query.page(
        lambda n, offset: list(
            map(Turn.of, store.iter_traces(conversation=name, limit=n, offset=offset, order="start"))
        )
    )
    if not turns.rows:
        raise NotFoundError(f"No conversation has the id {name!r}.")
    scores = scores_by_trace(store, [trace.trace_id for trace in turns.rows])
    return page(
        "conversation.html", query, page=turns, scores=scores, totals=store.metrics(conversation=name, by="kind")
    )


def triage(store: Store, query: Query) -> Response:
    found = reading.triage(store, query)
    ids = [summary.trace_id for summary in store.iter_summaries(query.selection, limit=found.traces or 1)]
    stats = [*store.score_stats(trace_id=ids), *store.score_stats(trace_id=ids, source="human")]
    names = sorted({one.name for one in stats if one.count} | ({query.get("score")} - {""}))
    return _listing("triage.html", store, query, found.traces, found=found, score_names=names)


def _listing(template: str, store: Store, query: Query, anything: object, /, **context: object) -> Response:
    """A store with nothing in it shows how to send the first trace."""
    if not anything and not store.trace_summaries(limit=1, judges=True):
        return page("welcome.html", query, store=str(store))
    return page(template, query, **context)
