"""Redacting whole spans and log records."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import orjson

from spanlab.model import Batch, Event, Json, Link, LogRecord, RawSpan, Resource, Scope, UsageError
from spanlab.redaction.cleared import Cleared
from spanlab.redaction.content import without_content
from spanlab.redaction.scanning import suspects
from spanlab.redaction.values import Scrubber

_TEXT_FIELDS: dict[type, tuple[str, ...]] = {
    RawSpan: ("name", "attributes", "status_message", "trace_state"),
    LogRecord: ("event_name", "body", "attributes", "severity_text"),
    Event: ("name", "attributes"),
    Link: ("attributes", "trace_state"),
    Resource: ("attributes", "schema_url"),
    Scope: ("name", "version", "attributes", "schema_url"),
}
_SCANNED_TOGETHER = 16
"""Enough to share the cost of a search, and few enough to stay in the processor's cache."""


class Redactor:
    """Replaces credentials, matches of `patterns` and lone surrogates. Doing it twice changes nothing more.

    Whatever has nothing to replace comes back as the same object.
    """

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = (), capture_content: bool = True) -> None:
        self.patterns = tuple(map(_compiled, [patterns] if isinstance(patterns, str | re.Pattern) else patterns))
        self.capture_content = capture_content

    def text(self, text: str) -> str:
        clean: str = self.value(text)
        return clean

    def value(self, value: Json) -> Json:
        return Scrubber(self.patterns).value(value) if self._suspects([value]) else value

    def batch(self, batch: Batch) -> Batch:
        spans, logs = batch.spans, batch.logs
        if not self.capture_content:
            spans = [_span_without_content(span) for span in spans]
            logs = [_changed(log, body=None, attributes=without_content(log.attributes)) for log in logs]
        return Batch(self._records(spans, _span_text), self._records(logs, _log_text))

    def _records[Record: (RawSpan, LogRecord)](
        self, records: Sequence[Record], text_of: Callable[[Record], Json]
    ) -> list[Record]:
        clean = list(records)
        cleared, scrubber = Cleared(), Scrubber(self.patterns)
        for start in range(0, len(clean), _SCANNED_TOGETHER):
            together = clean[start : start + _SCANNED_TOGETHER]
            found = self._suspects([(text_of(record), cleared.others(record.attributes)) for record in together])
            cleared.learn(suspect=found)
            for index in found:
                clean[start + index] = _scrubbed(clean[start + index], scrubber)
        sources: list[Any] = list({id(part): part for r in clean for part in (r.resource, r.scope)}.values())
        scrubbed = {id(sources[index]): _scrubbed(sources[index], scrubber) for index in self._suspects(sources)}
        if not scrubbed:
            return clean
        return [
            _changed(r, resource=scrubbed.get(id(r.resource), r.resource), scope=scrubbed.get(id(r.scope), r.scope))
            for r in clean
        ]

    def _suspects(self, values: Sequence[Json]) -> Collection[int]:
        """The indexes of the values that need a closer look. No scan can speak for the user's own patterns."""
        if self.patterns or not values:
            return range(len(values))
        found = set()

        def as_json(index: int) -> bytes:
            try:
                return orjson.dumps(values[index])
            except TypeError:  # a lone surrogate, bytes, or deep nesting
                found.add(index)
                return b""

        found.update(suspects(map(as_json, range(len(values)))))
        return found


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise UsageError(f"redact holds {pattern!r}, which is not a regular expression: {error}") from None


def _span_text(span: RawSpan) -> Json:
    return span.name, span.status_message, span.trace_state, span.events, span.links


def _log_text(log: LogRecord) -> Json:
    return log.event_name, log.body, log.severity_text


def _changed[Part: (RawSpan, LogRecord, Event, Link, Resource, Scope)](part: Part, **fields: Any) -> Part:
    return part if all(getattr(part, name) is value for name, value in fields.items()) else replace(part, **fields)


def _each[Part: (RawSpan, LogRecord, Event, Link, Resource, Scope)](
    parts: tuple[Part, ...], change: Callable[[Part], Part]
) -> tuple[Part, ...]:
    changed = tuple(map(change, parts))
    return parts if all(new is old for new, old in zip(changed, parts, strict=True)) else changed


def _scrubbed[Part: (RawSpan, LogRecord, Event, Link, Resource, Scope)](part: Part, scrubber: Scrubber) -> Part:
    fields = {name: scrubber.value(getattr(part, name)) for name in _TEXT_FIELDS[type(part)]}
    if isinstance(part, RawSpan):
        fields["events"] = _each(part.events, lambda event: _scrubbed(event, scrubber))
        fields["links"] = _each(part.links, lambda link: _scrubbed(link, scrubber))
    return _changed(part, **fields)


def _span_without_content(span: RawSpan) -> RawSpan:
    events = _each(span.events, lambda event: _changed(event, attributes=without_content(event.attributes)))
    return _changed(span, attributes=without_content(span.attributes), events=events)
