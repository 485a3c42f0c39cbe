"""A run: the spans of one trace as a tree, with its totals and its gaps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from spanlab.model.raw import REMOTE_PARENT
from spanlab.model.span import MODEL_CALLS, Gap, Span, was_refused
from spanlab.model.values import Json, iso_time

type Status = Literal["ok", "error", "interrupted", "unfinished"]


def sum_known[N: (int, float)](values: Iterable[N | None]) -> N | None:
    """The sum of the values that are known, or None when none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


@dataclass(frozen=True)
class Trace:
    """`spans` holds at least one span, in order of starting, duplicates included."""

    trace_id: str
    spans: tuple[Span, ...] = field(repr=False)

    @classmethod
    def group(cls, spans: Iterable[Span]) -> list[Trace]:
        """The traces that these spans make up, oldest first."""
        by_trace: dict[str, list[Span]] = {}
        for span in sorted(spans, key=lambda s: (s.raw.start_ns, -s.raw.end_ns, s.raw.span_id)):
            by_trace.setdefault(span.raw.trace_id, []).append(span)
        return [cls(trace_id, tuple(members)) for trace_id, members in by_trace.items()]

    @cached_property
    def by_id(self) -> dict[str, Span]:
        return {span.raw.span_id: span for span in self.spans}

    @cached_property
    def _children(self) -> dict[str | None, list[Span]]:
        children: dict[str | None, list[Span]] = {}
        for span in self.spans:
            children.setdefault(span.raw.parent_id, []).append(span)
        return children

    def children(self, span: Span) -> tuple[Span, ...]:
        return tuple(self._children.get(span.span_id, ()))

    @cached_property
    def root(self) -> Span:
        """The first span with no parent or, when that was lost, the first span."""
        return self._children.get(None, self.spans)[0]

    def walk(self, under: Span | None = None) -> Iterator[tuple[int, Span]]:
        """Each span once with its depth, parents before children: all of them, or `under` and its descendants."""
        tops = [span for span in self.spans if span.raw.parent_id not in self.by_id] if under is None else [under]
        seen: set[str] = set()
        # Spans whose parents form a loop hang from no top, so they come last.
        for top in [*tops, *(self.spans if under is None else ())]:
            stack = [(0, top)]
            while stack:
                depth, span = stack.pop()
                if span.raw.span_id not in seen:
                    seen.add(span.raw.span_id)
                    yield depth, span
                    stack += [(depth + 1, child) for child in reversed(self._children.get(span.raw.span_id, ()))]

    def subtree(self, span: Span) -> Trace:
        """One span and its descendants, as a run of their own."""
        members = [member for _, member in self.walk(span)]
        part = Trace(self.trace_id, tuple(sorted(members, key=lambda s: s.raw.start_ns)))
        vars(part).update(root=span, _outer_parent=span.parent_id)
        return part

    @cached_property
    def _outer_parent(self) -> str | None:
        """The id of the parent that is expected to be elsewhere, because the run was started from outside."""
        return self.root.parent_id if self.root.raw.flags & REMOTE_PARENT == REMOTE_PARENT else None

    @cached_property
    def model_calls(self) -> tuple[Span, ...]:
        return tuple(span for span in self.spans if span.is_model_call)

    @cached_property
    def tool_calls(self) -> tuple[Span, ...]:
        return tuple(span for span in self.spans if span.kind == "tool" and span.duplicate_of is None)

    @cached_property
    def steps(self) -> tuple[Span, ...]:
        """The named steps, in order of starting: everything but model calls and spans of no known kind."""
        unnamed = MODEL_CALLS | {"other"}
        return tuple(span for span in self.spans if span.kind not in unnamed and span.duplicate_of is None)

    @cached_property
    def gaps(self) -> tuple[Gap, ...]:
        found: dict[Gap, None] = {}
        if any(parent not in self.by_id for parent in self._children.keys() - {None, self._outer_parent}):
            found["lost parent"] = None
        covered = {
            member.span_id
            for span in self.spans
            if span.kind not in MODEL_CALLS and span.usage.known
            for _, member in self.walk(span)
        }
        for span in self.spans:
            found |= {gap: None for gap in span.gaps if gap != "unknown usage" or span.span_id not in covered}
        return tuple(found)

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def start_ns(self) -> int:
        return self.spans[0].raw.start_ns

    @property
    def start(self) -> str:
        return iso_time(self.start_ns)

    @cached_property
    def duration_ms(self) -> float:
        return max(max(span.raw.end_ns for span in self.spans) - self.start_ns, 0) / 1e6

    @property
    def error(self) -> str | None:
        """The root's error. A step that failed and was recovered from does not fail the run."""
        return self.root.error

    @property
    def interrupt(self) -> str | None:
        return next((span.interrupt for span in self.spans if span.interrupt is not None), None)

    @property
    def status(self) -> Status:
        if self.root.parent_id not in (None, self._outer_parent):
            return "unfinished"
        if self.error is not None:
            return "error"
        return "ok" if self.interrupt is None else "interrupted"

    @property
    def input(self) -> Json:
        """The root's input or, when it recorded none, the first model call's."""
        if self.root.input is not None:
            return self.root.input
        return next((call.input for call in self.model_calls if call.kind == "llm"), None)

    @property
    def output(self) -> Json:
        """The root's output or, when it recorded none and did not fail, the last model call's."""
        if self.root.output is not None or self.error is not None:
            return self.root.output
        return next((call.output for call in reversed(self.model_calls) if call.kind == "llm"), None)

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(sorted({tag for span in self.spans for tag in span.tags}))

    @property
    def conversation(self) -> str | None:
        return next((span.conversation for span in self.spans if span.conversation), None)

    @property
    def input_tokens(self) -> int | None:
        return sum_known(span.usage.input_tokens for span in self.spans)

    @property
    def output_tokens(self) -> int | None:
        return sum_known(span.usage.output_tokens for span in self.spans)

    @property
    def cost_usd(self) -> float | None:
        """The cost of the calls that have a price; see `unpriced_calls`."""
        cost = sum_known(span.cost_usd for span in self.spans)
        return None if cost is None else round(cost, 9)

    @property
    def unpriced_calls(self) -> int:
        """Calls that may have cost something, but whose price or usage is unknown."""
        return sum(
            call.cost_usd is None and not was_refused(call.usage, call.error, call.partial) for call in self.model_calls
        )


@dataclass(frozen=True, slots=True)
class TraceSummary:
    """A trace as a row of a list, which a store gives without reading the trace's spans."""

    trace_id: str
    name: str
    start_ns: int
    duration_ms: float
    status: Status
    spans: int
    errors: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_calls: int
    input: str | None
    """The start of the input, as text."""
    conversation: str | None
    revision: int = field(default=0, compare=False, repr=False)
    """Changes whenever anything in the trace does."""

    @property
    def start(self) -> str:
        return iso_time(self.start_ns)
