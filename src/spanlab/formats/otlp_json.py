"""Reads OTLP/JSON as the specification has it, and as Tempo, protobuf's own printer and older senders write it."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import orjson

from spanlab.formats import values
from spanlab.formats.intake import Intake
from spanlab.formats.problems import FormatError
from spanlab.formats.values import NO_SPAN, NO_TRACE, items, members, nanoseconds, otlp_id, text, whole
from spanlab.model import Event, Json, Link, LogRecord, RawSpan, Resource, Scope

SPAN_KEYS = ("resourceSpans", "batches", "resource_spans")
LOG_KEYS = ("resourceLogs", "resource_logs")

_UNDERSCORED = re.compile("_([a-z])")
_SEVERITY = re.compile("SEVERITY_NUMBER_(TRACE|DEBUG|INFO|WARN|ERROR|FATAL)([234]?)")
_SEVERITIES = {"TRACE": 0, "DEBUG": 4, "INFO": 8, "WARN": 12, "ERROR": 16, "FATAL": 20}


def read_request(body: bytes, intake: Intake) -> None:
    if len(body) > values.MAX_JSON_VALUES and values.json_values(body) > values.MAX_JSON_VALUES:
        raise FormatError(f"the body has {values.TOO_MANY}")
    if body:
        read_document(members(_parsed(body), "the body"), intake)


def _parsed(body: bytes) -> Json:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    # Node's exporter sends lone surrogates, which only the slower parser takes.
    try:
        return json.loads(body)
    except RecursionError:
        raise FormatError(values.TOO_DEEP) from None
    except ValueError as error:
        raise FormatError(f"the body is not valid JSON: {error}") from None


def read_document(document: dict[str, Json], intake: Intake) -> None:
    """Raises FormatError when the structure around the records is wrong. A bad record is only rejected."""
    _read(document, SPAN_KEYS, ("scopeSpans", "instrumentationLibrarySpans"), "spans", _span, intake)
    _read(document, LOG_KEYS, ("scopeLogs", "instrumentationLibraryLogs"), "logRecords", _log, intake)


def _read(
    document: dict[str, Json],
    keys: tuple[str, ...],
    scope_keys: tuple[str, str],
    records_key: str,
    read: Callable[[Json, Resource, Scope], RawSpan | LogRecord | None],
    intake: Intake,
) -> None:
    for key in keys:
        groups = items(document.get(key), key)
        for group in _camel_case(groups) if "_" in key else groups:
            given = members(group.get("resource"), "resource")
            resource = intake.shared(Resource(*_attributed(given), text(group.get("schemaUrl"), "schemaUrl")))
            for scoped in items(group.get(scope_keys[0]) or group.get(scope_keys[1]), scope_keys[0]):
                scope = intake.shared(_scope(scoped))
                intake.add(items(scoped.get(records_key), records_key), read, resource, scope)


def _camel_case(value: Json, depth: int = 0) -> Json:
    """Every key in OTLP/JSON is a field's name, never a user's word, so all can be renamed."""
    if depth > 4 * values.MAX_NESTING + 16:
        raise FormatError(values.TOO_DEEP)
    if type(value) is list:
        return [_camel_case(item, depth + 1) for item in value]
    if type(value) is dict:
        return {_UNDERSCORED.sub(lambda m: m[1].upper(), key): _camel_case(v, depth + 1) for key, v in value.items()}
    return value


def _scope(scoped: dict[str, Json]) -> Scope:
    given = members(scoped.get("scope") or scoped.get("instrumentationLibrary"), "scope")
    name, version = text(given.get("name"), "a scope's name"), text(given.get("version"), "a scope's version")
    return Scope(name, version, *_attributed(given), text(scoped.get("schemaUrl"), "schemaUrl"))


def _attributed(given: dict[str, Json]) -> tuple[dict[str, Any], int]:
    return pairs(given.get("attributes")), whole(given.get("droppedAttributesCount"), "droppedAttributesCount")


def _span(given: dict[str, Json], resource: Resource, scope: Scope) -> RawSpan:
    get = given.get
    trace_id, span_id = otlp_id(get("traceId"), 32, "traceId"), otlp_id(get("spanId"), 16, "spanId")
    values.require_ids(trace_id, span_id)
    parent_id = otlp_id(get("parentSpanId"), 16, "parentSpanId")
    status, events, links = members(get("status"), "status"), get("events"), get("links")
    attributes, dropped = _attributed(given)
    return values.raw_span(
        trace_id,
        span_id,
        None if parent_id == NO_SPAN else parent_id,
        text(get("name"), "name"),
        nanoseconds(get("startTimeUnixNano"), "startTimeUnixNano"),
        nanoseconds(get("endTimeUnixNano"), "endTimeUnixNano"),
        attributes,
        resource,
        scope,
        values.span_kind(get("kind")),
        values.status_code(status.get("code")),
        text(status.get("message"), "the status message"),
        tuple(map(_event, items(events, "events"))) if events else (),
        tuple(map(_link, items(links, "links"))) if links else (),
        text(get("traceState"), "traceState"),
        whole(get("flags"), "flags"),
        dropped,
        whole(get("droppedEventsCount"), "droppedEventsCount"),
        whole(get("droppedLinksCount"), "droppedLinksCount"),
    )


def _event(given: dict[str, Json]) -> Event:
    time_ns = nanoseconds(given.get("timeUnixNano"), "an event's timeUnixNano")
    return Event(text(given.get("name"), "an event's name"), time_ns, *_attributed(given))


def _link(given: dict[str, Json]) -> Link:
    return Link(
        otlp_id(given.get("traceId"), 32, "a link's traceId"),
        otlp_id(given.get("spanId"), 16, "a link's spanId"),
        *_attributed(given),
        text(given.get("traceState"), "a link's traceState"),
        whole(given.get("flags"), "a link's flags"),
    )


def _log(given: dict[str, Json], resource: Resource, scope: Scope) -> LogRecord | None:
    get = given.get
    trace_id, span_id = otlp_id(get("traceId"), 32, "traceId"), otlp_id(get("spanId"), 16, "spanId")
    if trace_id == NO_TRACE or span_id == NO_SPAN:
        return None
    attributes, dropped = _attributed(given)
    return LogRecord(
        trace_id,
        span_id,
        nanoseconds(get("timeUnixNano"), "timeUnixNano"),
        text(get("eventName"), "eventName"),
        _value(get("body"), 0),
        attributes,
        resource,
        scope,
        nanoseconds(get("observedTimeUnixNano"), "observedTimeUnixNano"),
        _severity(get("severityNumber")),
        text(get("severityText"), "severityText"),
        whole(get("flags"), "flags"),
        dropped,
    )


def _severity(value: Json) -> int:
    if type(value) is str and not value.isdecimal():
        named = _SEVERITY.fullmatch(value)
        return _SEVERITIES[named[1]] + int(named[2] or 1) if named else 0
    return whole(value, "severityNumber", 2**31)


def pairs(given: Json, depth: int = 0) -> dict[str, Any]:
    """A list of `{key, value}` as attributes."""
    if given is None:
        return {}
    if type(given) is not list:
        raise FormatError("attributes are not a list")
    found = {}
    for pair in given:
        if type(pair) is not dict or type(key := pair.get("key", "")) is not str:
            raise FormatError("an attribute is not a key with a value")
        value = pair.get("value")
        string = value.get("stringValue") if type(value) is dict else None
        found[key] = string if type(string) is str else _value(value, depth)
    return found


def _value(given: Json, depth: int) -> Any:
    for kind, value in members(given, "an attribute's value").items():
        if value is None:
            # JavaScript's JSON has no NaN, so Node's exporter sends it as null.
            if kind == "doubleValue" and len(given) == 1:
                return math.nan
        elif kind == "stringValue":
            return text(value, kind)
        elif kind in ("intValue", "doubleValue"):
            return _number(value, kind)
        elif kind == "boolValue":
            if type(value) is not bool:
                raise FormatError("boolValue is not true or false")
            return value
        elif kind == "bytesValue":
            return values.from_base64(value, kind)
        elif kind in ("arrayValue", "kvlistValue"):
            if depth == values.MAX_NESTING:
                raise FormatError(values.TOO_DEEP)
            inner = members(value, kind).get("values")
            if kind == "kvlistValue":
                return pairs(inner, depth + 1)
            return [_value(item, depth + 1) for item in items(inner, kind)]
    return None


def _number(value: Json, kind: str) -> Any:
    try:
        # JavaScript calls 1e21 an integer, and sends it as one.
        if kind == "doubleValue" or (type(value) is float and not (value.is_integer() and abs(value) < 2**63)):
            return float(value)
        return values.plain(values.integer(value))
    except TypeError, ValueError, OverflowError:
        raise FormatError(f"{kind} is not a number") from None
