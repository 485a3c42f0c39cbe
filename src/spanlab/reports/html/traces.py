"""A trace as a waterfall, and each of its spans as a detail panel."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spanlab.model import Message, Score, Span, Trace
from spanlab.reports.html.rendering import Site, render
from spanlab.reports.html.values import unwrapped
from spanlab.reports.outline import DEEPEST, extent, outline
from spanlab.reports.text import duration, label, one_line

MOST_CHARACTERS = 40_000_000
"""Of traces in one standalone file, which a browser must still open quickly."""
MOST_PANELS = 1000
"""Of one trace in a file. Its waterfall is always whole."""
OWN_LABEL = "human"
"""The name of a person's score that answers no judge's question."""
_WORTH_FOLDING = 3
_UNFOLDED = 40
"""The most messages that an agent's panel shows at once."""


class Step(NamedTuple):
    """A row of the waterfall. `left` and `width` are percentages of the trace's duration."""

    span_id: str
    level: int
    classes: str
    label: str
    hint: str
    time: str
    left: float
    width: float
    parent: bool


class Chat(NamedTuple):
    """A model call's messages. `left_out` counts those that the call before it already shows."""

    system: str | None
    left_out: int
    earlier: Sequence[Message]
    latest: Sequence[Message]
    reply: Message | None

    @property
    def tools(self) -> dict[str | None, str]:
        """By call id, because a result often does not name its tool."""
        return {call.id: call.name for one in (*self.earlier, *self.latest) for call in one.tool_calls if call.id}


class Panel(NamedTuple):
    span: Span
    chat: Chat | None
    children: Sequence[Span]
    under: Trace
    """What the totals are of: an agent or an operation with its descendants, or any other span alone."""
    scores: Sequence[Score]


@dataclass(frozen=True)
class TraceView:
    trace: Trace
    scores: Sequence[Score] = ()

    @cached_property
    def steps(self) -> list[Step]:
        placed = outline(self.trace, keep=self.trace.root)
        following = [*(level for level, _ in placed[1:]), 0]
        return [self._step(span, level, after > level) for (level, span), after in zip(placed, following, strict=True)]

    def _step(self, span: Span, level: int, parent: bool) -> Step:
        classes = f"{span.kind} d{min(level, DEEPEST)}" + (" failed" if span.error is not None else "")
        left, share = extent(span, self.trace)
        bar = min(round(left * 100, 2), 99.4), max(round(share * 100, 2), 0.6)
        return Step(span.span_id, level + 1, classes, label(span), hint(span), duration(span.duration_ms), *bar, parent)

    @property
    def kinds(self) -> set[str]:
        return {span.kind for span in self.trace.spans}

    @cached_property
    def _scores(self) -> dict[str, list[Score]]:
        by_span = defaultdict(list)
        for score in latest_scores(self.scores):
            by_span[score.span_id or self.trace.root.span_id].append(score)
        return by_span

    @property
    def verdict(self) -> Score | None:
        """The label that a person last gave the whole run."""
        labels = (s for s in reversed(self.scores) if (s.name, s.source, s.span_id) == (OWN_LABEL, "human", None))
        return next(labels, None)

    def panel(self, span: Span, previous: Span | None = None) -> Panel:
        """An agent shows the conversation as its last model call had it."""
        chat, under = None, self.trace
        if span is not under.root:
            under = under.subtree(span) if span.kind in ("agent", "operation") else Trace(span.trace_id, (span,))
        if span.kind == "llm":
            chat = _chat(span, previous)
        elif span.kind == "agent" or span is self.trace.root:
            calls = [call for call in under.model_calls if call.kind == "llm" and call.content_captured]
            if calls:
                said = calls[-1].messages
                chat = Chat(calls[-1].system, 0, said[:-_UNFOLDED], said[-_UNFOLDED:], calls[-1].reply)
        return Panel(span, chat, self.trace.children(span), under, self._scores.get(span.span_id, ()))

    def panels(self) -> Iterator[Panel]:
        """For a file: the root's and the failures' before any others. A call holds only what the last one did not."""

        def routine(span: Span) -> bool:
            failed = any(score.passed is False for score in self._scores.get(span.span_id, ()))
            return not (failed or span.error is not None or span is self.trace.root)

        held = {span.span_id for span in sorted(self.trace.spans, key=routine)[:MOST_PANELS]}
        previous = None
        for span in self.trace.spans:
            if span.span_id in held:
                yield self.panel(span, previous)
            if span.kind == "llm" and span.is_model_call:
                previous = span if span.span_id in held else None


def latest_scores(scores: Iterable[Score]) -> list[Score]:
    """Of scores that come oldest first: the last that each metric gave each item."""
    return list({(s.trace_id, s.span_id, s.suite, s.name, s.source): s for s in scores}.values())


def carried(traces: Iterable[Trace], scores: Iterable[Score]) -> dict[str, str]:
    """The markup of as many traces as fit in a standalone file, by id."""
    by_trace = defaultdict(list)
    for score in scores:
        by_trace[score.trace_id].append(score)
    markup, room = {}, MOST_CHARACTERS
    for trace in traces:
        view = TraceView(trace, by_trace[trace.trace_id])
        markup[trace.trace_id] = render("parts/carried.html", Site(False, {trace.trace_id}), view=view)
        if (room := room - len(markup[trace.trace_id])) < 0:
            break
    return markup


def hint(span: Span, limit: int = 80) -> str:
    if span.error is not None:
        return one_line(span.error, limit)
    if span.kind == "llm":
        return one_line(span.output or ", ".join(f"→ {call.name}" for call in span.tool_calls), limit)
    return one_line(unwrapped(span.input or None), limit)


def _chat(call: Span, previous: Span | None) -> Chat | None:
    if not call.content_captured:
        return None
    messages = call.messages
    new = len(messages)
    while new and messages[new - 1].role != "assistant":
        new -= 1
    # A tool's result means little without the request for it.
    new -= 0 < new < len(messages) and messages[new].role == "tool"
    if previous and previous.messages and previous.system == call.system:
        shared = len(previous.messages)
        if shared <= new and messages[:shared] == previous.messages:
            return Chat(None, shared, messages[shared:new], messages[new:], call.reply)
    folded = new if new >= _WORTH_FOLDING else 0
    return Chat(call.system, 0, messages[:folded], messages[folded:], call.reply)
