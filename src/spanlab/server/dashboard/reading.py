"""What a page and its twin in the API both read from the store."""

import re
from collections.abc import Callable
from functools import lru_cache

from spanlab.analysis.triage import Triage
from spanlab.analysis.triage import triage as run_triage
from spanlab.model import NotFoundError, Run, Span, Trace, TraceSummary, short_id
from spanlab.server.dashboard.query import Listing, Query
from spanlab.store import Conversation, Selection, Store

_TRIAGED, _MOST_TRIAGED = 500, 20_000
_KEY = re.compile("[0-9a-f]{32} [0-9a-f]{16}")


def traces(store: Store, query: Query) -> Listing[TraceSummary]:
    return query.page(
        lambda n, offset: store.trace_summaries(query.selection, limit=n, offset=offset, order=query.order)
    )


def spans[T](store: Store, query: Query, row: Callable[[Span], T]) -> Listing[T]:
    """Only each span's row is kept, since a page of spans may hold gigabytes of images."""
    return query.page(
        lambda n, offset: list(map(row, store.iter_spans(query.selection, limit=n, offset=offset, order=query.order)))
    )


def conversations(store: Store, query: Query) -> Listing[Conversation]:
    order = query.get("order") or "-end"
    return query.page(lambda n, offset: store.conversations(query.selection, limit=n, offset=offset, order=order))


def runs(store: Store, query: Query) -> Listing[Run]:
    return query.page(lambda n, offset: store.runs(kind=query.get("kind").lower() or None, limit=offset + n)[offset:])


def triage(store: Store, query: Query) -> Triage:
    limit = query.number("limit", _TRIAGED, 1, _MOST_TRIAGED)
    return run_triage(store, query.selection, score=query.get("score") or None, limit=limit)


def whole_trace(store: Store, trace_id: str) -> Trace:
    stamps = list(store.trace_stamps(Selection(trace_ids=(trace_id,), judges=True))) if len(trace_id) == 32 else []
    return _at_revision(store, trace_id, stamps[0].revision) if stamps else store.trace(trace_id)


@lru_cache(maxsize=2)
def _at_revision(store: Store, trace_id: str, _revision: int) -> Trace:
    """Each click in a waterfall needs the trace again, and a large one is slow to read."""
    return store.trace(trace_id)


def span_in(store: Store, trace_id: str, span_id: str) -> Span:
    """By a prefix of the trace's id and the span's whole id, without reading the rest of the trace."""
    if len(trace_id) != 32:
        trace_id = store.trace(trace_id).trace_id
    key = trace_id.lower(), span_id.lower()
    for span in store.spans_by_key([key]) if _KEY.fullmatch(" ".join(key)) else ():
        return span
    raise NotFoundError(f"The trace {short_id(trace_id)} has no span {span_id!r}.")
