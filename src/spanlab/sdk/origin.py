"""The part of a context that can go to another process."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.scope import TagBlock, as_tags, current_scope, with_scope
from spanlab.sdk.sinks import WorkerSink

_W3C = TraceContextTextMapPropagator()


@dataclass(frozen=True, slots=True)
class Origin:
    headers: dict[str, str]
    """`traceparent` and `tracestate`."""
    tags: tuple[str, ...] = ()
    conversation: str | None = None
    judge: bool = False
    inboxes: tuple[Path, ...] = ()
    """Where the open captures take spans."""

    @classmethod
    def of(cls, context: Context) -> Self:
        headers: dict[str, str] = {}
        _W3C.inject(headers, context)
        scope = current_scope(context)
        sinks = OBSERVER.sinks_for(scope, get_current_span(context).get_span_context())
        inboxes = tuple(sink.inbox() for sink in sinks if sink.reaches_workers)
        return cls(headers, scope.tags, scope.conversation, scope.judge, inboxes)

    def context(self) -> Context:
        """The current context, with this span, tags and captures in place of any that a fork left in it."""
        if self.inboxes:
            from spanlab.sdk.setup import trace_clients  # which imports this module

            trace_clients()
        scope = replace(
            current_scope(),
            tags=self.tags,
            conversation=self.conversation,
            judge=self.judge,
            sinks=tuple(WorkerSink(inboxes=[inbox]) for inbox in self.inboxes),
            block=TagBlock(self.tags, self.conversation, None),
        )
        return _W3C.extract(self.headers, with_scope(scope, set_span_in_context(INVALID_SPAN)))


def join_outer_process() -> None:
    """What starts a process may name the span to continue from, as OpenTelemetry's specification allows, and tags."""
    headers = {name.lower(): os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
    if headers and not get_current_span().get_span_context().is_valid:
        attach(_W3C.extract(headers, get_current()))
    if given := as_tags(os.getenv("SPANLAB_TAGS", "")):
        scope = current_scope()
        tags = tuple(dict.fromkeys((*given, *scope.tags)))
        attach(with_scope(replace(scope, tags=tags, block=TagBlock(tags, scope.conversation, None))))
