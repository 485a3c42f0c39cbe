"""The part of a context that can go to another process."""

from dataclasses import dataclass, replace
from typing import Self

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanlab.sdk.scope import current_scope, with_scope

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
        scope = replace(current_scope(), tags=self.tags, conversation=self.conversation, judge=self.judge, block=None)
        return _W3C.extract(self.headers, with_scope(scope, set_span_in_context(INVALID_SPAN)))
