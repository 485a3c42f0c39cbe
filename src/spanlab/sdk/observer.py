"""The one span processor that spanlab adds to a provider: it tags spans, fills captures and runs callbacks."""

import os

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanContext

from spanlab.model import attributes as names
from spanlab.sdk import callbacks
from spanlab.sdk.delivery.processor import ExportProcessor
from spanlab.sdk.scope import NO_SCOPE, Scope, as_tags, current_scope
from spanlab.sdk.sinks import Sink


class Observer(SpanProcessor):
    def __init__(self) -> None:
        self.export: ExportProcessor | None = None
        """Where ended spans go once `instrument()` has been called."""
        self.store: str | None = None
        """The location of the store among them."""
        self.catch_all: tuple[Sink, ...] = ()
        """Captures that take spans from every thread and task."""
        self._sinks: dict[int, tuple[Sink, ...]] = {}

    @property
    def is_watched(self) -> bool:
        """Whether a capture, a callback or an `@llm` may need a span at the moment that it starts or ends."""
        return bool(self._sinks or self.catch_all or callbacks.registered or current_scope().call)

    def sinks_for(self, scope: Scope, parent: SpanContext | None) -> tuple[Sink, ...]:
        """The open captures that a span starting here belongs to."""
        sinks = scope.sinks
        if not sinks and self._sinks and parent:
            sinks = self._sinks.get(parent.span_id, ())
        if self.catch_all and not scope.apart:
            sinks = tuple({*sinks, *self.catch_all})
        return sinks and tuple(sink for sink in sinks if sink.is_open)

    def restart_in_child(self) -> None:
        """A forked child's copies of the captures are read by nobody."""
        self.catch_all = ()
        self._sinks.clear()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        scope = current_scope(parent_context)
        if scope is NO_SCOPE and parent_context is not None:
            scope = current_scope()
        if scope is not NO_SCOPE:
            _stamp(span, scope)
            if scope.call is not None:
                scope.call.notice(span)
        if sinks := self.sinks_for(scope, span.parent):
            self._sinks[span.context.span_id] = sinks
            for sink in sinks:
                sink.start(span)
        if callbacks.registered:
            callbacks.started(span)

    def on_end(self, span: ReadableSpan) -> None:
        if self._sinks:
            for sink in self._sinks.pop(span.context.span_id, ()):
                if sink.is_open:
                    sink.end(span)
        if self.export is not None:
            self.export.on_end(span)
        if callbacks.registered:
            callbacks.ended(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.export is None or self.export.force_flush(timeout_millis)

    def shutdown(self) -> None:
        """The exporters outlive any one provider, and are shut down when the process exits."""
        if self.export is not None:
            self.export.drain()


def _stamp(span: Span, scope: Scope) -> None:
    present = span.attributes or {}
    if scope.tags:
        own = present.get(names.TAGS)
        span.set_attribute(
            names.TAGS, tuple(dict.fromkeys(scope.tags + as_tags(own if isinstance(own, tuple) else ())))
        )
    if scope.conversation is not None:
        span.set_attribute(names.CONVERSATION, scope.conversation)
    if scope.judge:
        span.set_attribute(names.JUDGE, True)
    if scope.replayed:
        span.set_attribute(names.REPLAYED, True)


OBSERVER = Observer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OBSERVER.restart_in_child)
