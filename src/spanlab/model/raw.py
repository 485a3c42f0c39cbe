"""Telemetry exactly as OTLP describes it. The store keeps these whole and derives everything else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

type Attributes = Mapping[str, Any]
"""Values are OTLP's: str, bool, 64-bit int, float, bytes, None, and lists and string-keyed dicts of them."""

type SpanKey = tuple[str, str]
"""A trace id and a span id. A span id alone is unique only within its trace."""

STATUS_UNSET, STATUS_OK, STATUS_ERROR = 0, 1, 2
REMOTE_PARENT = 0x300
"""OTLP's span flags for a parent that is known to be in another process."""


@dataclass(frozen=True, slots=True)
class Resource:
    """Spans from one source share one object, so that work on it is done once a batch."""

    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0
    schema_url: str = ""


@dataclass(frozen=True, slots=True)
class Scope:
    """The instrumentation that wrote a span. Shared between spans, as a Resource is."""

    name: str = ""
    version: str = ""
    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0
    schema_url: str = ""


NO_RESOURCE = Resource()
NO_SCOPE = Scope()


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    time_ns: int
    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0


@dataclass(frozen=True, slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Attributes = field(default_factory=dict)
    dropped_attributes: int = 0
    trace_state: str = ""
    flags: int = 0


@dataclass(frozen=True, slots=True)
class RawSpan:
    """Ids are lower-case hex of 32 and 16 digits. Times are in [0, 2**63). `kind` and `status` are OTLP's numbers."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes = field(default_factory=dict)
    resource: Resource = NO_RESOURCE
    scope: Scope = NO_SCOPE
    kind: int = 1
    status: int = STATUS_UNSET
    status_message: str = ""
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0

    @property
    def text_length(self) -> int:
        """The characters in its text attributes, which is most of what it takes in memory."""
        return sum([len(value) for value in self.attributes.values() if type(value) is str])


@dataclass(frozen=True, slots=True)
class LogRecord:
    """A log record that belongs to a span. Some instrumentations put a call's messages here."""

    trace_id: str
    span_id: str
    time_ns: int
    event_name: str = ""
    body: Any = None
    attributes: Attributes = field(default_factory=dict)
    resource: Resource = NO_RESOURCE
    scope: Scope = NO_SCOPE
    observed_ns: int = 0
    severity: int = 0
    severity_text: str = ""
    flags: int = 0
    dropped_attributes: int = 0


@dataclass(frozen=True, slots=True)
class Batch:
    """What one request, one export or one stretch of a file holds."""

    spans: Sequence[RawSpan] = ()
    logs: Sequence[LogRecord] = ()
