"""The narrow columns that are derived from a span. Named tuples, because one is built for every span stored."""

from typing import NamedTuple

from spanlab.model import MODEL_CALLS, NO_USAGE, Kind, LogRecord, RawSpan, SpanKey, Usage

NANO = 1_000_000_000
"""Costs are whole billionths of a dollar, so that a total is the same in whatever order it is added up."""
TOTALS = "totals"
"""The source of a span that is no model call and yet reports usage, which may repeat its descendants'."""


class Claim(NamedTuple):
    """What one span says about a model call or a tool execution, before it is weighed against other spans."""

    source: str
    """`kind emitter half`, or TOTALS. Two unrelated spans of one source are never the same call."""
    process: int
    call_id: str | None
    """The response's id, or the tool call's."""
    begin_ns: int
    """When the work began. A stream's result half is written only after it."""
    prompt: int | None = None
    """A checksum of the last user text."""
    detail: int = 0
    """How much of the content the span holds."""
    partial: bool = False
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    endpoint: str | None = None
    cost: int | None = None
    """The cost that the provider reported."""
    usage: Usage = NO_USAGE

    @property
    def emitter(self) -> str:
        return self.source.rpartition(" ")[0]

    @property
    def half(self) -> str:
        return self.source.rpartition(" ")[2]


class Count(NamedTuple):
    """What a span adds to the totals."""

    model: str | None = None
    response_model: str | None = None
    usage: Usage = NO_USAGE
    cost: int | None = None
    unpriced: bool = False
    duplicate_of: str | None = None
    group: tuple[SpanKey, ...] = ()
    """Every span that records this call, the counted one first; empty when there is only one."""
    covered: bool = False
    """For a span with totals: a descendant reports usage. Only a silent call, one with no usage, can change that."""


NOTHING = Count()


class Row(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str | None
    start_ns: int
    end_ns: int
    kind: Kind
    name: str
    step: str
    error: str | None
    tags: tuple[str, ...]
    conversation: str | None
    from_judge: bool
    """It is none of the application's traffic: a judge's own work, or a replay from a recording."""
    paused: bool
    top: bool
    """It has no parent, or one in another process."""
    version: int
    """The version of the dialects that derived this row."""
    claim: Claim | None
    counted: Count = NOTHING

    @property
    def key(self) -> SpanKey:
        return self.trace_id, self.span_id

    @property
    def is_call(self) -> bool:
        return self.kind in MODEL_CALLS

    def with_count(self, counted: Count) -> Row:
        return self if counted == self.counted else Row._make((*self[:-1], counted))


class Entry(NamedTuple):
    """A span on its way into a store."""

    row: Row
    raw: RawSpan
    words: str
    """The text that a search looks in."""
    preview: str | None
    """The start of the input, for a span that can stand for its trace's input."""


class Record(NamedTuple):
    """A span as a store gives it back."""

    row: Row
    raw: RawSpan
    logs: tuple[LogRecord, ...] = ()


class Stamp(NamedTuple):
    """`revision` changes whenever the span's view does, and `trace_revision` whenever anything in its trace does."""

    trace_id: str
    span_id: str
    revision: int
    trace_revision: int
