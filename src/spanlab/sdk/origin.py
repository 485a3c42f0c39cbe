"""The part of a context that can go to another process."""

import os
from dataclasses import dataclass, replace
from typing import Self

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanlab.sdk.scope import TagBlock, as_tags, current_scope, with_scope

_W3C = TraceContextTextMapPropagator()


@dataclass(frozen=True, slots=True)
class Origin:
    headers: dict[str, str]
    """`traceparent` and `tracestate`."""
    tags: tuple[str, ...] = ()
    conversation: str | None = None
    judge: bool = False

    @classmethod
    def of(cls, context: Context) -> Self:
        headers: dict[str, str] = {}
        _W3C.inject(headers, context)
        scope = current_scope(context)
        return cls(headers, scope.tags, scope.conversation, scope.judge)

    def context(self) -> Context:
        """The current context, with this span and these tags in place of any that a fork left in it."""
        block = TagBlock(self.tags, self.conversation, None)
        scope = replace(current_scope(), tags=self.tags, conversation=self.conversation, judge=self.judge, block=block)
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
