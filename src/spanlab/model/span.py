"""The canonical view of a span: the same facts, whichever framework recorded them."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from spanlab.model.attributes import UNFINISHED_WORK
from spanlab.model.lazy import Lazy
from spanlab.model.messages import Message, Prompt, ToolCall
from spanlab.model.raw import Attributes, Event, LogRecord, RawSpan, SpanKey
from spanlab.model.refusals import is_refusal
from spanlab.model.values import Json, iso_time

type Kind = Literal["agent", "operation", "tool", "llm", "embedding", "memory", "retrieval", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)
MODEL_CALLS = frozenset({"llm", "embedding"})

type Gap = Literal["lost parent", "dropped attributes", "cut stream", "unknown usage", "unfinished work"]
"""A reason why a trace may not show all that happened."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes cached tokens and output includes reasoning. Unknown is None, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    @property
    def known(self) -> bool:
        return self.input_tokens is not None or self.output_tokens is not None

    @property
    def total_tokens(self) -> int | None:
        return (self.input_tokens or 0) + (self.output_tokens or 0) if self.known else None


NO_USAGE = Usage()
NO_PROMPT = Lazy.of(Prompt())


def was_refused(usage: Usage, error: str | None, partial: bool) -> bool:
    """A call that the provider turned down used nothing, so neither its usage nor its price is missing."""
    return error is not None and not partial and not usage.known and is_refusal(error)


@dataclass(frozen=True, slots=True)
class Span:
    """One step of a run.

    A dialect fills in what the span itself says. Counting then settles `usage`, `cost_usd` and `duplicate_of`
    against the spans around it, so that adding them up over any set of spans counts each model call once.
    """

    raw: RawSpan = field(repr=False)
    kind: Kind
    name: str
    step: str
    """The bare name of the agent, operation, tool or graph node: `search` for `execute_tool search`."""
    error: str | None = None
    input: Json = None
    """For a model call, the last user text. For a tool, the arguments by name."""
    output: Json = None
    """For a model call, the reply's text."""
    reply: Message | None = field(default=None, repr=False)
    lazy_prompt: Lazy[Prompt] = field(default=NO_PROMPT, repr=False)
    """History is most of a span's bytes and storing a span does not need it, so it is read on demand."""
    content_captured: bool = False
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    endpoint: str | None = None
    """The host that was called. It decides prices, and is never called because a span names it."""
    response_id: str | None = None
    finish_reason: str | None = None
    tool_call_id: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    tags: tuple[str, ...] = ()
    conversation: str | None = None
    interrupt: str | None = None
    """Why the run paused here, if it did."""
    partial: bool = False
    """A stream that was cut, cancelled or abandoned: `output` is what arrived."""
    from_judge: bool = False
    """Part of a judge's own work, which default lists and the application's totals leave out."""
    stream_half: Literal["request", "result"] | None = None
    """Which half this is, when an instrumentation splits a streamed call into two spans."""
    stream_ns: int = 0
    """For a result half, how long the stream ran before this span was written."""
    duplicate_of: str | None = None
    logs: tuple[LogRecord, ...] = field(default=(), repr=False)
    stored_in: str | None = field(default=None, compare=False, repr=False)
    """The location of the store that gave this span, where the rest of its trace can be found."""

    @property
    def span_id(self) -> str:
        return self.raw.span_id

    @property
    def trace_id(self) -> str:
        return self.raw.trace_id

    @property
    def parent_id(self) -> str | None:
        return self.raw.parent_id

    @property
    def key(self) -> SpanKey:
        return self.raw.trace_id, self.raw.span_id

    @property
    def start(self) -> str:
        return iso_time(self.raw.start_ns)

    @property
    def duration_ms(self) -> float:
        return max(self.raw.end_ns - self.raw.start_ns, 0) / 1e6 + self.stream_ns / 1e6

    @property
    def status(self) -> Literal["ok", "error"]:
        return "ok" if self.error is None else "error"

    @property
    def attributes(self) -> Attributes:
        return self.raw.attributes

    @property
    def events(self) -> tuple[Event, ...]:
        return self.raw.events

    @property
    def prompt(self) -> Prompt:
        return self.lazy_prompt.get()

    @property
    def system(self) -> str | None:
        return self.prompt.system

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.prompt.messages

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.reply.tool_calls if self.reply else ()

    @property
    def tool_name(self) -> str | None:
        return self.step if self.kind == "tool" else None

    @property
    def input_tokens(self) -> int | None:
        return self.usage.input_tokens

    @property
    def output_tokens(self) -> int | None:
        return self.usage.output_tokens

    @property
    def cache_read_tokens(self) -> int | None:
        return self.usage.cache_read_tokens

    @property
    def cache_write_tokens(self) -> int | None:
        return self.usage.cache_write_tokens

    @property
    def reasoning_tokens(self) -> int | None:
        return self.usage.reasoning_tokens

    @property
    def is_model_call(self) -> bool:
        """True for the one span that counts for a call."""
        return self.kind in MODEL_CALLS and self.duplicate_of is None

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """What this span alone is known to lack."""
        raw = self.raw
        found: list[Gap] = []
        if raw.dropped_attributes or raw.dropped_events:
            found.append("dropped attributes")
        if self.partial:
            found.append("cut stream")
        if self.is_model_call and not self.usage.known and not was_refused(self.usage, self.error, self.partial):
            found.append("unknown usage")
        if raw.attributes.get(UNFINISHED_WORK) is True:
            found.append("unfinished work")
        return tuple(found)
