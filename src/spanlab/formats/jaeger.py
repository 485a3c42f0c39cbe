"""Reads what Jaeger's UI and its HTTP API download, undoing the way that it maps OpenTelemetry spans to tags."""

import re
from typing import Any

from spanlab.formats import values
from spanlab.formats.intake import Intake
from spanlab.formats.problems import FormatError
from spanlab.formats.values import NO_SPAN, items, members, text
from spanlab.model import Event, Json, Link, RawSpan, Resource, Scope, as_text
from spanlab.model.raw import NO_RESOURCE, STATUS_ERROR

_HEX = re.compile("[0-9a-fA-F]+")


def is_trace(value: Json) -> bool:
    return type(value) is dict and "spans" in value and ("processes" in value or "traceID" in value)


def read_trace(trace: dict[str, Json], intake: Intake) -> None:
    processes = {key: intake.shared(_resource(p)) for key, p in members(trace.get("processes"), "processes").items()}
    intake.add(items(trace["spans"], "spans"), _span, processes, intake)


def _resource(given: Json) -> Resource:
    process = members(given, "a process")
    return Resource({"service.name": text(process.get("serviceName"), "serviceName"), **_tags(process.get("tags"))})


def _span(given: dict[str, Json], processes: dict[str, Resource], intake: Intake) -> RawSpan:
    trace_id, span_id = _ids(given)
    values.require_ids(trace_id, span_id)
    parent_id = _id(given.get("parentSpanID"), 16, "parentSpanID")
    links = []
    for reference in items(given.get("references"), "references"):
        other = _ids(reference)
        if parent_id in (NO_SPAN, other[1]) and other[0] == trace_id and reference.get("refType") == "CHILD_OF":
            parent_id = other[1]
        else:
            links.append(Link(*other))
    if given.get("process"):
        resource = intake.shared(_resource(given["process"]))
    else:
        resource = processes.get(text(given.get("processID"), "processID"), NO_RESOURCE)

    tags = _tags(given.get("tags"))

    def take(*keys: str) -> str:
        return next(filter(None, [as_text(tags.pop(key, None)) for key in keys]), "")

    failed = tags.get("error") in (True, "true")
    take("internal.span.format", *(["error"] if failed else []))
    scope = Scope(take("otel.scope.name", "otel.library.name"), take("otel.scope.version", "otel.library.version"))
    status = values.status_code(take("otel.status_code"))
    start = _time(given.get("startTime"), "startTime")
    return values.raw_span(
        trace_id,
        span_id,
        None if parent_id == NO_SPAN else parent_id,
        text(given.get("operationName"), "operationName"),
        start,
        values.nanoseconds(start + _time(given.get("duration"), "duration"), "duration"),
        resource=resource,
        scope=intake.shared(scope),
        kind=values.span_kind(take("span.kind") or "internal"),
        status=STATUS_ERROR if failed else status,
        status_message=take("otel.status_description"),
        trace_state=take("w3c.tracestate"),
        flags=values.whole(given.get("flags"), "flags") & 1,
        dropped_attributes=values.whole(take("otel.dropped_attributes_count"), "a dropped count"),
        dropped_events=values.whole(take("otel.dropped_events_count"), "a dropped count"),
        dropped_links=values.whole(take("otel.dropped_links_count"), "a dropped count"),
        events=tuple(map(_event, items(given.get("logs"), "logs"))),
        links=tuple(links),
        attributes=tags,
    )


def _event(given: dict[str, Json]) -> Event:
    fields = _tags(given.get("fields"))
    return Event(as_text(fields.pop("event", None)), _time(given.get("timestamp"), "a log's timestamp"), fields)


def _time(microseconds: Json, what: str) -> int:
    return values.whole(microseconds, what, values.INT64_END // 1000) * 1000


def _ids(given: dict[str, Json]) -> tuple[str, str]:
    return _id(given.get("traceID"), 32, "traceID"), _id(given.get("spanID"), 16, "spanID")


def _id(value: Json, digits: int, what: str) -> str:
    """Jaeger leaves leading zeros out."""
    spelled = text(value, what) or "0"
    if len(spelled) > digits or not _HEX.fullmatch(spelled):
        raise FormatError(f"{what} is not {digits} hex digits")
    return spelled.lower().zfill(digits)


def _tags(given: Json) -> dict[str, Any]:
    return {text(tag.get("key"), "a tag's key"): _value(tag) for tag in items(given, "tags")}


def _value(tag: dict[str, Json]) -> Any:
    kind = tag.get("type")
    value: Json = tag.get("value")
    try:
        if kind == "binary":
            return values.from_base64(value, "a tag")
        # JavaScript writes 1.0 as 1, and Jaeger writes integers that JavaScript would round as strings.
        return values.plain(float(value) if kind == "float64" else int(value) if kind == "int64" else value)
    except TypeError, ValueError, OverflowError:
        return values.plain(value)
