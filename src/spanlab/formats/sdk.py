"""The OpenTelemetry SDK's spans, to and from raw spans."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace as api
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk import resources
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.util import BoundedList
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from spanlab.formats.values import INT64_END, plain, plain_attributes, raw_span
from spanlab.model import Attributes, Batch, Event, Link, RawSpan, Resource, Scope
from spanlab.model.raw import NO_SCOPE, STATUS_ERROR

# OTLP's flags hold the W3C trace flags in the low byte, then "is it known whether the parent is remote", then "it is".
_KNOWS_REMOTE, _IS_REMOTE = 0x100, 0x200
_KINDS = {kind: kind.value + 1 for kind in api.SpanKind}
_SDK_KINDS = {number: kind for kind, number in _KINDS.items()}
_STATUSES = {code: code.value for code in api.StatusCode}
_SDK_STATUSES = {number: code for code, number in _STATUSES.items()}

# The SDK's resources and scopes are immutable and slow to hash. Holding the original keeps its id from being reused.
_converted: dict[int, tuple[object, Any]] = {}


def from_sdk(spans: Sequence[sdk.ReadableSpan]) -> Batch:
    return Batch([_span(span, context) for span in spans if (context := span.context) is not None])


def _span(span: sdk.ReadableSpan, context: api.SpanContext) -> RawSpan:
    parent, status, scope, name = span.parent, span.status, span.instrumentation_scope, span.name
    start = _time(span.start_time)
    return raw_span(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        f"{parent.span_id:016x}" if parent is not None and parent.span_id else None,
        name if type(name) is str else str(plain(name, refuse_deep=False)),
        start,
        _time(span.end_time) or start,
        _attributes(span.attributes),
        _shared(span.resource),
        NO_SCOPE if scope is None else _shared(scope),
        _KINDS.get(span.kind, 1),
        _STATUSES[status.status_code],
        status.description or "",
        tuple(map(_event, span.events)),
        tuple(map(_link, span.links)),
        context.trace_state.to_header() if context.trace_state else "",
        _flags(context, parent is not None and parent.is_remote),
        span.dropped_attributes,
        span.dropped_events,
        span.dropped_links,
    )


def _attributes(given: Any) -> Attributes:
    if not given:
        return {}
    # The SDK's mappings iterate in Python, but copy in C.
    return plain_attributes(given.copy() if hasattr(given, "copy") else given, refuse_deep=False)


def _time(time_ns: int | None) -> int:
    return min(max(int(time_ns or 0), 0), INT64_END - 1)


def _flags(context: api.SpanContext, remote: bool) -> int:
    return (context.trace_flags or 0) & 0xFF | _KNOWS_REMOTE | (_IS_REMOTE if remote else 0)


def _event(event: sdk.Event) -> Event:
    return Event(str(event.name), _time(event.timestamp), _attributes(event.attributes), event.dropped_attributes)


def _link(link: api.Link) -> Link:
    context = link.context
    return Link(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        _attributes(link.attributes),
        link.dropped_attributes,
        context.trace_state.to_header() if context.trace_state else "",
        _flags(context, context.is_remote),
    )


def _shared(source: resources.Resource | InstrumentationScope | Resource | Scope) -> Any:
    """The other side's form of a resource or a scope, made once."""
    if known := _converted.get(id(source)):
        return known[1]
    made: object
    if isinstance(source, Resource):
        made = resources.Resource(source.attributes, source.schema_url)
    elif isinstance(source, Scope):
        made = InstrumentationScope(source.name, source.version or None, source.schema_url, source.attributes)
    elif isinstance(source, resources.Resource):
        made = Resource(_attributes(source.attributes), 0, source.schema_url or "")
    else:
        attributes = _attributes(source.attributes)
        made = Scope(str(source.name or ""), str(source.version or ""), attributes, 0, source.schema_url or "")
    if len(_converted) >= 256:
        _converted.clear()
    _converted[id(source)] = source, made
    return made


def to_sdk(span: RawSpan) -> sdk.ReadableSpan:
    """A span that any SpanExporter accepts. It is marked as sampled, since processors pass over spans that are not."""
    flags = span.flags | api.TraceFlags.SAMPLED
    events = [sdk.Event(e.name, _bounded(e.attributes, e.dropped_attributes), e.time_ns) for e in span.events]
    links = [
        api.Link(
            _context(link.trace_id, link.span_id, link.flags, link.trace_state),
            _bounded(link.attributes, link.dropped_attributes),
        )
        for link in span.links
    ]
    message = span.status_message if span.status == STATUS_ERROR else None
    return sdk.ReadableSpan(
        name=span.name,
        context=_context(span.trace_id, span.span_id, flags & 0xFF, span.trace_state),
        parent=_context(span.trace_id, span.parent_id, flags, span.trace_state) if span.parent_id else None,
        resource=_shared(span.resource),
        attributes=_bounded(span.attributes, span.dropped_attributes),
        events=_bounded_list(events, span.dropped_events),
        links=_bounded_list(links, span.dropped_links),
        kind=_SDK_KINDS.get(span.kind, api.SpanKind.INTERNAL),
        status=api.Status(_SDK_STATUSES.get(span.status, api.StatusCode.UNSET), message or None),
        start_time=span.start_ns,
        end_time=span.end_ns,
        instrumentation_scope=_shared(span.scope),
    )


def _context(trace_id: str, span_id: str, flags: int, state: str) -> api.SpanContext:
    return api.SpanContext(
        int(trace_id, 16),
        int(span_id, 16),
        is_remote=bool(flags & _IS_REMOTE),
        trace_flags=api.TraceFlags(flags & 0xFF),
        trace_state=api.TraceState.from_header([state]) if state else api.DEFAULT_TRACE_STATE,
    )


def _bounded(attributes: Attributes, dropped: int) -> Attributes:
    """The SDK reads a dropped count only from its own containers."""
    if not dropped:
        return attributes
    bounded = BoundedAttributes(attributes=attributes)
    bounded.dropped = dropped
    return bounded


def _bounded_list[T](members: list[T], dropped: int) -> Sequence[T]:
    if not dropped:
        return members
    bounded: BoundedList[T] = BoundedList.from_seq(len(members), members)
    bounded.dropped = dropped
    return bounded
