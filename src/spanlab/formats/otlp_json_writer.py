"""Writes OTLP/JSON: hex ids, enums as numbers, 64-bit integers as strings, and defaults left out."""

import base64
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import orjson

from spanlab.formats.grouping import grouped
from spanlab.model import Attributes, Batch, Event, Json, Link, LogRecord, RawSpan, Scope

MAX_LINE_BYTES = 2**20
"""The Collector's file receiver cuts longer lines by default."""


def to_otlp_lines(batch: Batch) -> Iterator[bytes]:
    """Export requests, each with its line end. Only a line of one record may be longer than MAX_LINE_BYTES."""
    yield from _lines(batch.spans, lambda spans: Batch(spans=spans))
    yield from _lines(batch.logs, lambda logs: Batch(logs=logs))


def _lines[Record: (RawSpan, LogRecord)](
    records: Sequence[Record], batch_of: Callable[[Sequence[Record]], Batch]
) -> Iterator[bytes]:
    """Each line's length sets how many records the next one tries, so that few are written twice."""
    start, step = 0, 64
    while taken := records[start : start + step]:
        line = to_otlp_json(batch_of(taken)) + b"\n"
        if len(line) <= MAX_LINE_BYTES or len(taken) == 1:
            yield line
            start += len(taken)
        step = max(len(taken) * MAX_LINE_BYTES // len(line) // 2, 1)


def to_otlp_json(batch: Batch) -> bytes:
    """One export request on one line, with no line end. Log records, being another request, get a second line."""
    lines = []
    if batch.spans or not batch.logs:
        lines.append({"resourceSpans": _groups(batch.spans, "scopeSpans", "spans", _span)})
    if batch.logs:
        lines.append({"resourceLogs": _groups(batch.logs, "scopeLogs", "logRecords", _log)})
    return b"\n".join(map(orjson.dumps, lines))


def _groups[Record: (RawSpan, LogRecord)](
    records: Iterable[Record], scopes_key: str, records_key: str, write: Callable[[Record], Json]
) -> Json:
    return [
        {
            "resource": _attributed(resource.attributes, resource.dropped_attributes),
            **_set(schemaUrl=resource.schema_url),
            scopes_key: [
                {"scope": _scope(scope), **_set(schemaUrl=scope.schema_url), records_key: list(map(write, members))}
                for scope, members in scopes
            ],
        }
        for resource, scopes in grouped(records)
    ]


def _set(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value}


def _attributed(attributes: Attributes, dropped: int, **fields: Json) -> dict[str, Json]:
    return _set(**fields, attributes=_pairs(attributes), droppedAttributesCount=dropped)


def _scope(scope: Scope) -> Json:
    return _attributed(scope.attributes, scope.dropped_attributes, name=scope.name, version=scope.version)


def _span(span: RawSpan) -> Json:
    written = _set(
        traceId=span.trace_id,
        spanId=span.span_id,
        parentSpanId=span.parent_id,
        traceState=span.trace_state,
        flags=span.flags,
        name=span.name,
        kind=span.kind,
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=str(span.end_ns),
        attributes=_pairs(span.attributes),
        droppedAttributesCount=span.dropped_attributes,
        events=list(map(_event, span.events)),
        droppedEventsCount=span.dropped_events,
        links=list(map(_link, span.links)),
        droppedLinksCount=span.dropped_links,
    )
    written["status"] = _set(code=span.status, message=span.status_message)
    return written


def _event(event: Event) -> Json:
    return _attributed(event.attributes, event.dropped_attributes, timeUnixNano=str(event.time_ns), name=event.name)


def _link(link: Link) -> Json:
    return _attributed(
        link.attributes,
        link.dropped_attributes,
        traceId=link.trace_id,
        spanId=link.span_id,
        traceState=link.trace_state,
        flags=link.flags,
    )


def _log(record: LogRecord) -> Json:
    return _attributed(
        record.attributes,
        record.dropped_attributes,
        timeUnixNano=str(record.time_ns),
        observedTimeUnixNano=str(record.observed_ns),
        traceId=record.trace_id,
        spanId=record.span_id,
        flags=record.flags,
        severityNumber=record.severity,
        severityText=record.severity_text,
        eventName=record.event_name,
        body=_value(record.body),
    )


def _pairs(attributes: Attributes) -> Json:
    return [
        {"key": key, "value": {"stringValue": value} if type(value) is str else _value(value)}
        for key, value in attributes.items()
    ]


def _value(value: Any) -> Json:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        if math.isfinite(value):
            return {"doubleValue": value}
        return {"doubleValue": "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": list(map(_value, value))}}
    return {} if value is None else {"kvlistValue": {"values": _pairs(value)}}
