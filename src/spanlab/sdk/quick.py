"""A cheaper span, for when spanlab's own provider has nothing to decide and nobody else to tell.

Half the cost of an SDK span is its sampler, its limits and their locks. With no sampler and no limits set, this one
records the same.
"""

import functools
import os
from collections.abc import Mapping, Sequence
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags, get_current_span

from spanlab.formats.values import plain

_RANDOM_ID = getattr(TraceFlags, "RANDOM_TRACE_ID", 0)
_FLAGS = {random: TraceFlags(TraceFlags.SAMPLED | random) for random in (0, _RANDOM_ID)}
_scope = functools.cache(InstrumentationScope)


def sdk_has_its_defaults() -> bool:
    """No variable sets a sampler or a limit, turns the SDK off or asks for its own metrics."""
    ours = [name for name, value in os.environ.items() if value and name.startswith("OTEL_")]
    return not any(word in name for name in ours for word in ("_SAMPLER", "_LIMIT", "_SDK_"))


def start_quick_span(
    provider: sdk.TracerProvider,
    scope: str,
    name: str,
    within: Context | None,
    kind: SpanKind,
    attributes: Mapping[str, Any] | None,
    links: Sequence[Link],
    start_time: int | None,
) -> sdk.Span:
    outer, ids = get_current_span(within).get_span_context(), provider.id_generator
    if outer.is_valid:
        flags = _FLAGS[outer.trace_flags & _RANDOM_ID]
        parent, context = outer, SpanContext(outer.trace_id, ids.generate_span_id(), False, flags, outer.trace_state)
    else:
        parent, context = None, SpanContext(ids.generate_trace_id(), ids.generate_span_id(), False, _FLAGS[_RANDOM_ID])
    span: _QuickSpan = _QuickSpan(
        name,
        context,
        parent,
        provider.resource,
        dict(attributes or ()),
        kind=kind,
        start_time=time_ns() if start_time is None else start_time,
        instrumentation_scope=_scope(scope),
    )
    for link in links:
        span.add_link(link.context, link.attributes)
    span._span_processor = provider._active_span_processor
    span._span_processor.on_start(span, within)
    return span


class _QuickSpan(sdk.Span):
    """Other libraries get this as the current span, so it is the SDK's class, with every method that changes one."""

    __init__: Any = sdk.ReadableSpan.__init__
    _record_exception = _set_status_on_exception = True
    _attributes: Any
    _events: Any
    _links: Any

    def is_recording(self) -> bool:
        return self._end_time is None

    def set_attribute(self, key: str, value: Any) -> None:
        if self._end_time is None and key and isinstance(key, str):
            self._attributes[key] = value if type(value) is str else _kept(value)

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        for key, value in attributes.items():
            self.set_attribute(key, value)

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None, timestamp: int | None = None) -> None:
        if self._end_time is None:
            self._events = self._events or []
            self._events.append(sdk.Event(name, _kept(attributes), timestamp))

    def add_link(self, context: SpanContext, attributes: Mapping[str, Any] | None = None) -> None:
        if self._end_time is None and context and (context.is_valid or attributes):
            self._links = self._links or []
            self._links.append(Link(context, _kept(attributes)))

    def update_name(self, name: str) -> None:
        if self._end_time is None:
            self._name = name

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        """OK is final, and the first error that has a description stays."""
        new, old = Status(status, description) if isinstance(status, StatusCode) else status, self._status
        repeats = new.status_code is old.status_code and old.description
        if self._end_time is None and not (new.is_unset or old.status_code is StatusCode.OK or repeats):
            self._status = new

    def end(self, end_time: int | None = None) -> None:
        # An exit handler may race the span's own thread, and only one of them wins the pop.
        if processor := vars(self).pop("_span_processor", None):
            self._end_time = time_ns() if end_time is None else end_time
            processor.on_end(self)


def _kept(value: Any) -> Any:
    """A copy, since the program may change its own later. Lists become tuples, as in the SDK."""
    copy = plain(value, refuse_deep=False)
    return tuple(copy) if type(copy) is list else copy
