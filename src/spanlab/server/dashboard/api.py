"""The JSON API. Its records are those of the commands' `--format json`."""

from collections.abc import Callable
from typing import Any

from orjson import Fragment
from starlette.responses import Response

from spanlab.analysis.diff import diff_traces
from spanlab.model import Json, iso_time
from spanlab.reports.diff import diff_record
from spanlab.reports.records import full_span_record, span_record, summary_record, trace_record
from spanlab.reports.runs import run_row
from spanlab.reports.tables import json_bytes
from spanlab.server.dashboard import reading
from spanlab.server.dashboard.answers import json_answer
from spanlab.server.dashboard.query import MOST_ROWS, SCORE_FILTERS, Listing, Query
from spanlab.store import Conversation, Store


def traces(store: Store, query: Query) -> Response:
    return _listed("traces", reading.traces(store, query), summary_record)


def trace(store: Store, query: Query) -> Response:
    return json_answer(trace_record(reading.whole_trace(store, query.ids["trace"])))


def spans(store: Store, query: Query) -> Response:
    encoded = reading.spans(store, query, lambda span: json_bytes(span_record(span)))
    return _listed("spans", encoded, Fragment)


def span(store: Store, query: Query) -> Response:
    """A span's id is unique only within its trace, so `trace` may name that too."""
    span_id, trace_id = query.ids["span"], query.get("trace")
    found = reading.span_in(store, trace_id, span_id) if trace_id else store.span(span_id)
    return json_answer(full_span_record(found, store.children(found)))


def conversations(store: Store, query: Query) -> Response:
    return _listed("conversations", reading.conversations(store, query), _conversation_record)


def metrics(store: Store, query: Query) -> Response:
    by: Any = query.get("by").lower() or "kind"
    return json_answer(store.metrics(query.selection, by=by))


def runs(store: Store, query: Query) -> Response:
    return _listed("runs", reading.runs(store, query), run_row)


def run(store: Store, query: Query) -> Response:
    found = store.run(query.ids["run"])
    return json_answer(found.summary or run_row(found))


def scores(store: Store, query: Query) -> Response:
    where: Any = {name: query.get(name) or None for name in SCORE_FILTERS}
    newest = query.page(lambda limit, offset: store.scores(limit=offset + limit, **where)[::-1][offset:], MOST_ROWS)
    return _listed("scores", newest, lambda score: score)


def diff(store: Store, query: Query) -> Response:
    before, after = (reading.whole_trace(store, query.required(side)) for side in "ab")
    return json_answer(diff_record(diff_traces(before, after)))


def triage(store: Store, query: Query) -> Response:
    return json_answer(reading.triage(store, query))


def _listed[T](name: str, listing: Listing[T], record: Callable[[T], Json]) -> Response:
    return json_answer({name: list(map(record, listing.rows)), "next": listing.next})


def _conversation_record(found: Conversation) -> Json:
    totals = ("conversation", "traces", "errors", "model_calls", "input_tokens", "output_tokens", "cost_usd")
    times = {"start": iso_time(found.start_ns), "end": iso_time(found.end_ns)}
    return {name: getattr(found, name) for name in totals} | times
