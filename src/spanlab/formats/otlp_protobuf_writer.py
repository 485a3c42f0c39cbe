"""Writes OTLP protobuf requests, each under a size in bytes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from spanlab.formats.framing import field
from spanlab.formats.grouping import grouped
from spanlab.formats.signals import Signal
from spanlab.model import Attributes, Batch, LogRecord, RawSpan, Resource, Scope

# The tags and lengths around a resource and a scope.
_FRAMING_BYTES = 12


@dataclass(frozen=True, slots=True)
class Request:
    signal: Signal
    body: bytes
    batch: Batch
    """What the body holds."""


def to_otlp_requests(batch: Batch, max_bytes: int) -> Iterator[Request]:
    """Spans first, then log records. Only a record that is larger than `max_bytes` by itself makes a larger request."""
    for body, spans in _bodies(batch.spans, _span, max_bytes):
        yield Request("traces", body, Batch(spans=spans))
    for body, logs in _bodies(batch.logs, _log, max_bytes):
        yield Request("logs", body, Batch(logs=logs))


def _bodies[Record: (RawSpan, LogRecord)](
    records: Sequence[Record], write: Callable[[Record], bytes], max_bytes: int
) -> Iterator[tuple[bytes, list[Record]]]:
    """Each record is serialised once. Both signals number the fields around their records alike."""
    groups: dict[bytes, dict[bytes, list[bytes]]] = {}
    held: list[Record] = []
    size = 0
    for resource, scopes in grouped(records):
        resource_bytes = _resource(resource)
        for scope, members in scopes:
            scope_bytes = _scope(scope)
            heading = len(resource_bytes) + len(scope_bytes) + _FRAMING_BYTES
            size += heading
            for record in members:
                written = field(2, write(record))
                if held and size + len(written) > max_bytes:
                    yield _joined(groups), held
                    groups, held, size = {}, [], heading
                groups.setdefault(resource_bytes, {}).setdefault(scope_bytes, []).append(written)
                held.append(record)
                size += len(written)
    if held:
        yield _joined(groups), held


def _joined(groups: dict[bytes, dict[bytes, list[bytes]]]) -> bytes:
    return b"".join(
        field(1, resource + b"".join(field(2, scope + b"".join(records)) for scope, records in scopes.items()))
        for resource, scopes in groups.items()
    )


def _resource(resource: Resource) -> bytes:
    message = trace_pb2.ResourceSpans(schema_url=resource.schema_url)
    message.resource.dropped_attributes_count = resource.dropped_attributes
    _fill(message.resource.attributes, resource.attributes)
    return message.SerializeToString()


def _scope(scope: Scope) -> bytes:
    message = trace_pb2.ScopeSpans(schema_url=scope.schema_url)
    written = message.scope
    written.name, written.version = scope.name, scope.version
    written.dropped_attributes_count = scope.dropped_attributes
    _fill(written.attributes, scope.attributes)
    return message.SerializeToString()


def _span(span: RawSpan) -> bytes:
    message = trace_pb2.Span(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id or ""),
        trace_state=span.trace_state,
        flags=span.flags,
        name=span.name,
        kind=cast(Any, span.kind),
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns,
        dropped_attributes_count=span.dropped_attributes,
        dropped_events_count=span.dropped_events,
        dropped_links_count=span.dropped_links,
    )
    message.status.code, message.status.message = cast(Any, span.status), span.status_message
    _fill(message.attributes, span.attributes)
    for event in span.events:
        added_event = message.events.add(
            name=event.name, time_unix_nano=event.time_ns, dropped_attributes_count=event.dropped_attributes
        )
        _fill(added_event.attributes, event.attributes)
    for link in span.links:
        added_link = message.links.add(
            trace_id=bytes.fromhex(link.trace_id),
            span_id=bytes.fromhex(link.span_id),
            trace_state=link.trace_state,
            flags=link.flags,
            dropped_attributes_count=link.dropped_attributes,
        )
        _fill(added_link.attributes, link.attributes)
    return message.SerializeToString()


def _log(record: LogRecord) -> bytes:
    message = logs_pb2.LogRecord(
        trace_id=bytes.fromhex(record.trace_id),
        span_id=bytes.fromhex(record.span_id),
        time_unix_nano=record.time_ns,
        observed_time_unix_nano=record.observed_ns,
        event_name=record.event_name,
        severity_number=cast(Any, record.severity),
        severity_text=record.severity_text,
        flags=record.flags,
        dropped_attributes_count=record.dropped_attributes,
    )
    _set(message.body, record.body)
    _fill(message.attributes, record.attributes)
    return message.SerializeToString()


def _fill(pairs: RepeatedCompositeFieldContainer[KeyValue], attributes: Attributes) -> None:
    add = pairs.add
    for key, value in attributes.items():
        pair = add()
        pair.key = key
        _set(pair.value, value)


def _set(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif isinstance(value, list | tuple):
        target.array_value.SetInParent()
        for item in value:
            _set(target.array_value.values.add(), item)
    elif value is not None:
        target.kvlist_value.SetInParent()
        _fill(target.kvlist_value.values, value)
