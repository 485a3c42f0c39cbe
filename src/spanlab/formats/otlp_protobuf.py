"""Reads OTLP protobuf requests."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from spanlab.formats.intake import Intake
from spanlab.formats.problems import FormatError
from spanlab.formats.protobuf_limits import INVALID, check_elements
from spanlab.formats.values import INT64_END, MAX_NESTING, NO_SPAN, NO_TRACE, TOO_DEEP, raw_span, require_ids
from spanlab.model import Event, Link, LogRecord, RawSpan, Resource, Scope

_SCALARS = frozenset({"string_value", "bool_value", "int_value", "double_value", "bytes_value"})


def read_spans(body: bytes, intake: Intake) -> None:
    """Raises FormatError when the bytes are no request. A bad span is only rejected."""
    for group in _parsed(trace_pb2.TracesData, body).resource_spans:
        resource = intake.shared(_resource(group))
        for scoped in group.scope_spans:
            intake.add(scoped.spans, _span, resource, intake.shared(_scope(scoped)))


def read_logs(body: bytes, intake: Intake) -> None:
    for group in _parsed(logs_pb2.LogsData, body).resource_logs:
        resource = intake.shared(_resource(group))
        for scoped in group.scope_logs:
            intake.add(scoped.log_records, _log, resource, intake.shared(_scope(scoped)))


def holds_logs(body: bytes) -> bool:
    """A span can parse as a log record, but not as one with any of these fields: their types differ on the wire."""
    try:
        groups = _parsed(logs_pb2.LogsData, body).resource_logs
    except FormatError:
        return False
    records = (record for group in groups for scoped in group.scope_logs for record in scoped.log_records)
    return any(r.time_unix_nano or r.observed_time_unix_nano or r.severity_number or r.span_id for r in records)


def _parsed[Request: (trace_pb2.TracesData, logs_pb2.LogsData)](kind: type[Request], body: bytes) -> Request:
    check_elements(body, kind.DESCRIPTOR)
    try:
        return kind.FromString(body)
    except DecodeError:
        raise FormatError(INVALID) from None


def _resource(group: trace_pb2.ResourceSpans | logs_pb2.ResourceLogs) -> Resource:
    given = group.resource
    return Resource(_pairs(given.attributes), given.dropped_attributes_count, group.schema_url)


def _scope(scoped: trace_pb2.ScopeSpans | logs_pb2.ScopeLogs) -> Scope:
    given = scoped.scope
    return Scope(given.name, given.version, _pairs(given.attributes), given.dropped_attributes_count, scoped.schema_url)


def _span(given: trace_pb2.Span, resource: Resource, scope: Scope) -> RawSpan:
    trace_id, span_id = _id(given.trace_id, 16, "trace_id"), _id(given.span_id, 8, "span_id")
    require_ids(trace_id, span_id)
    parent_id = _id(given.parent_span_id, 8, "parent_span_id")
    status, events, links = given.status, given.events, given.links
    return raw_span(
        trace_id,
        span_id,
        None if parent_id == NO_SPAN else parent_id,
        given.name,
        _time(given.start_time_unix_nano),
        _time(given.end_time_unix_nano),
        _pairs(given.attributes),
        resource,
        scope,
        max(given.kind, 0),
        max(status.code, 0),
        status.message,
        tuple(map(_event, events)) if events else (),
        tuple(map(_link, links)) if links else (),
        given.trace_state,
        given.flags,
        given.dropped_attributes_count,
        given.dropped_events_count,
        given.dropped_links_count,
    )


def _event(given: trace_pb2.Span.Event) -> Event:
    return Event(given.name, _time(given.time_unix_nano), _pairs(given.attributes), given.dropped_attributes_count)


def _link(given: trace_pb2.Span.Link) -> Link:
    return Link(
        _id(given.trace_id, 16, "a link's trace_id"),
        _id(given.span_id, 8, "a link's span_id"),
        _pairs(given.attributes),
        given.dropped_attributes_count,
        given.trace_state,
        given.flags,
    )


def _log(given: logs_pb2.LogRecord, resource: Resource, scope: Scope) -> LogRecord | None:
    trace_id, span_id = _id(given.trace_id, 16, "trace_id"), _id(given.span_id, 8, "span_id")
    if trace_id == NO_TRACE or span_id == NO_SPAN:
        return None
    return LogRecord(
        trace_id,
        span_id,
        _time(given.time_unix_nano),
        given.event_name,
        _value(given.body, 0),
        _pairs(given.attributes),
        resource,
        scope,
        _time(given.observed_time_unix_nano),
        max(given.severity_number, 0),
        given.severity_text,
        given.flags,
        given.dropped_attributes_count,
    )


def _id(given: bytes, size: int, what: str) -> str:
    if len(given) == size:
        return given.hex()
    if given:
        raise FormatError(f"{what} is not {size} bytes")
    return "00" * size


def _time(time_ns: int) -> int:
    if time_ns >= INT64_END:
        raise FormatError("a time is out of range")
    return time_ns


def _pairs(given: Sequence[KeyValue], depth: int = 0) -> dict[str, Any]:
    # Most values are strings or counts, and asking for those outright is quicker than asking which field is set.
    # A repeated field has no iterator of its own and ends by raising an error, so a slice of it is quicker to walk.
    return {pair.key: (held := pair.value).string_value or held.int_value or _value(held, depth) for pair in given[:]}


def _value(given: AnyValue, depth: int) -> Any:
    kind = given.WhichOneof("value")
    if kind in _SCALARS:
        return getattr(given, kind)
    if kind in ("array_value", "kvlist_value"):
        if depth == MAX_NESTING:
            raise FormatError(TOO_DEEP)
        if kind == "kvlist_value":
            return _pairs(given.kvlist_value.values, depth + 1)
        return [item.string_value or _value(item, depth + 1) for item in given.array_value.values[:]]
    # Any other field, such as an index into a profile's strings, has no meaning in a span.
    return None
