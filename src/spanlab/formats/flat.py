"""Reads one object as one span: ConsoleSpanExporter's output, and the many formats that resemble it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spanlab.formats import otlp_json, values
from spanlab.formats.intake import Intake
from spanlab.formats.loose import Fields, amount, any_id, any_time
from spanlab.formats.values import NO_SPAN, NO_TRACE, items, members, plain_attributes
from spanlab.model import Event, Json, Link, LogRecord, RawSpan, Resource, Scope, as_text
from spanlab.model.raw import NO_RESOURCE, NO_SCOPE, STATUS_ERROR

_STARTS = ("starttimeunixnano", "starttime", "start", "startedat", "timestamp", "ts", "time", "createdat")
_ENDS = ("endtimeunixnano", "endtime", "end", "endedat")
_DURATIONS = {"durationms": 10**6, "latencyms": 10**6, "durationns": 1, "durations": 10**9, "durationseconds": 10**9}
# What is left of an empty or false `error` that has been through a spreadsheet or `str`.
_NO_ERROR = ("false", "none", "null", "nan", "0")
_FAILURES = ("failed", "failure", "timeout", "cancelled", "canceled")
# The console exporter prints a trace state as its repr: ['{key=a, value=1}', ...].
_STATE_MEMBER = re.compile(r"\{key=([^,]{1,256}), value=([^}]{0,256})\}")


@dataclass(frozen=True, slots=True)
class Defaults:
    """What a file supplies to a record that lacks it."""

    ids: Callable[[dict[str, Json], bool], tuple[str, str]]
    time_ns: Callable[[], int]


def is_console(given: dict[str, Json]) -> bool:
    return given.keys() >= {"name", "context", "parent_id", "start_time", "resource"} or is_console_log(given)


def is_console_log(given: dict[str, Json]) -> bool:
    return given.keys() >= {"body", "severity_number", "observed_timestamp", "span_id"}


def is_span(fields: Fields) -> bool:
    """A span has a name and attributes, or a name and an id."""
    return fields.has("name", "spanname") and fields.has("attributes", "spanid", "context", "starttimeunixnano")


def read_span(given: dict[str, Json], defaults: Defaults, intake: Intake) -> RawSpan:
    fields = Fields(given)
    attributes = _attributes(fields.take("attributes"))
    return span_of(given, fields, as_text(fields.take("name", "spanname")), attributes, defaults, intake)


def span_of(
    given: dict[str, Json], fields: Fields, name: str, attributes: dict[str, Any], defaults: Defaults, intake: Intake
) -> RawSpan:
    """Reads the fields that any record may have. Those that nothing has taken are kept as attributes."""
    # Attributes lie up to four levels down, as in an event's list of them.
    values.check_nesting(fields.rest(), levels_above=4)
    trace_id, span_id, trace_state = _context(fields)
    if trace_id is None or span_id is None:
        placed = any(known not in (None, "") for known in (trace_id, fields.take(*_STARTS), fields.take(*_ENDS)))
        made = (any_id(f"trace of {span_id}", 32) or NO_TRACE, span_id) if span_id else defaults.ids(given, placed)
        trace_id, span_id = trace_id or made[0], made[1]
    start, end = _times(fields, defaults)
    status, message = _status(fields)
    return values.raw_span(
        trace_id,
        span_id,
        any_id(fields.take("parentspanid", "parentid"), 16),
        name,
        start,
        end,
        resource=_resource(fields.take("resource"), intake),
        scope=_scope(fields.take("instrumentationscope", "scope", "instrumentationlibrary"), intake),
        kind=values.span_kind(fields.take("kind", "spankind")) or 1,
        status=status,
        status_message=message,
        events=tuple(_event(Fields(event), start) for event in items(fields.take("events"), "events")),
        links=tuple(_link(Fields(link)) for link in items(fields.take("links"), "links")),
        trace_state=trace_state,
        flags=values.whole(fields.take("flags"), "flags"),
        dropped_attributes=values.whole(fields.take("droppedattributescount"), "a dropped count"),
        dropped_events=values.whole(fields.take("droppedeventscount"), "a dropped count"),
        dropped_links=values.whole(fields.take("droppedlinkscount"), "a dropped count"),
        attributes=plain_attributes(fields.rest()) | attributes,
    )


def read_console_log(given: dict[str, Json], intake: Intake) -> LogRecord | None:
    get = given.get
    trace_id, span_id = any_id(get("trace_id"), 32), any_id(get("span_id"), 16)
    if trace_id is None or span_id is None:
        return None
    return LogRecord(
        trace_id,
        span_id,
        any_time(get("timestamp"), "timestamp") or 0,
        values.text(get("event_name"), "event_name"),
        values.plain(get("body")),
        plain_attributes(get("attributes")),
        _resource(get("resource"), intake),
        _scope(get("instrumentation_scope"), intake),
        any_time(get("observed_timestamp"), "observed_timestamp") or 0,
        values.whole(get("severity_number"), "severity_number", 2**31),
        values.text(get("severity_text"), "severity_text"),
        values.whole(get("trace_flags"), "trace_flags"),
        values.whole(get("dropped_attributes"), "dropped_attributes"),
    )


def _attributes(given: Json) -> dict[str, Any]:
    return otlp_json.pairs(given) if type(given) is list else plain_attributes(given)


def _context(fields: Fields) -> tuple[str | None, str | None, str]:
    # In a row of prompts, `context` may be the retrieved text.
    nested = next((v for k, v in fields.rest().items() if k.lower() == "context" and type(v) is dict), None)
    if nested and (inner := Fields(nested)).has("spanid"):
        fields.take("context")
        fields = inner
    state = as_text(fields.take("tracestate"))
    if state.startswith("["):
        state = ",".join(f"{key}={value}" for key, value in _STATE_MEMBER.findall(state))
    trace_id = any_id(fields.take("traceid", "context.traceid"), 32)
    return trace_id, any_id(fields.take("spanid", "context.spanid"), 16), state


def _times(fields: Fields, defaults: Defaults) -> tuple[int, int]:
    start, end = any_time(fields.take(*_STARTS), "the start time"), any_time(fields.take(*_ENDS), "the end time")
    duration = 0
    for name, unit in _DURATIONS.items():
        if (given := fields.take(name)) not in (None, ""):
            duration = int(amount(given, "the duration") * unit)
    if start is None:
        start = defaults.time_ns() if end is None else max(end - duration, 0)
    return start, values.nanoseconds(start + duration, "the duration") if end is None else end


def _status(fields: Fields) -> tuple[int, str]:
    code, message = fields.take("status", "statuscode"), fields.take("statusmessage")
    if type(code) is dict:
        status = Fields(code)
        code, message = status.take("code", "statuscode"), status.take("message", "description")
    if (error := fields.take("error")) and str(error).lower() not in _NO_ERROR:
        return STATUS_ERROR, as_text(message if error is True else error)
    if type(code) is str and code.lower() in _FAILURES:
        return STATUS_ERROR, as_text(message) or code
    number = values.status_code(code)
    # A larger number is an HTTP status.
    return (number if number <= STATUS_ERROR else STATUS_ERROR if number >= 400 else 0), as_text(message)


def _resource(given: Json, intake: Intake) -> Resource:
    if not given:
        return NO_RESOURCE
    fields = Fields(members(given, "resource"))
    attributes = _attributes(fields.take("attributes") if fields.has("attributes") else given)
    return intake.shared(Resource(attributes, 0, as_text(fields.take("schemaurl"))))


def _scope(given: Json, intake: Intake) -> Scope:
    if not given:
        return NO_SCOPE
    fields = Fields(given if type(given) is dict else {"name": given})
    name, version = as_text(fields.take("name")), as_text(fields.take("version"))
    attributes = _attributes(fields.take("attributes"))
    return intake.shared(Scope(name, version, attributes, 0, as_text(fields.take("schemaurl"))))


def _event(fields: Fields, span_start: int) -> Event:
    time_ns = any_time(fields.take("timeunixnano", "timestamp", "time"), "an event's time")
    return Event(as_text(fields.take("name")), time_ns or span_start, _attributes(fields.take("attributes")))


def _link(fields: Fields) -> Link:
    trace_id, span_id, state = _context(fields)
    return Link(trace_id or NO_TRACE, span_id or NO_SPAN, _attributes(fields.take("attributes")), 0, state)
