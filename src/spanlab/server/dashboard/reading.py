"""What a page and its twin in the API both read from the store."""

from spanlab.analysis.triage import Triage
from spanlab.analysis.triage import triage as run_triage
from spanlab.model import NotFoundError, Run, Span, Trace, TraceSummary
from spanlab.server.dashboard.query import Listing, Query
from spanlab.store import Conversation, Store

_TRIAGED, _MOST_TRIAGED = 500, 20_000


def traces(store: Store, query: Query) -> Listing[TraceSummary]:
    return query.page(
        lambda n, offset: store.trace_summaries(query.selection, limit=n, offset=offset, order=query.order)
    )


def spans(store: Store, query: Query) -> Listing[Span]:
    return query.page(lambda n, offset: store.spans(query.selection, limit=n, offset=offset, order=query.order))


def conversations(store: Store, query: Query) -> Listing[Conversation]:
    return query.page(lambda n, offset: store.conversations(query.selection, limit=n, offset=offset))


def runs(store: Store, query: Query) -> Listing[Run]:
    return query.page(lambda n, offset: store.runs(kind=query.get("kind").lower() or None, limit=offset + n)[offset:])


def triage(store: Store, query: Query) -> Triage:
    limit = query.number("limit", _TRIAGED, 1, _MOST_TRIAGED)
    return run_triage(store, query.selection, score=query.get("score") or None, limit=limit)


def span_in(trace: Trace, span_id: str) -> Span:
    if span_id not in trace.by_id:
        raise NotFoundError(f"The trace {trace.trace_id[:8]} has no span {span_id!r}.")
    return trace.by_id[span_id]
