"""Which TracerProvider spanlab's spans go to.

In order: the one given to `instrument()`, the program's global one, the last given to `attach()`, and our own.
"""

import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from spanlab.exporters.problems import report
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.quick import sdk_has_its_defaults
from spanlab.sdk.threads import carry_context

SCOPE_NAME = "spanlab"
_LIMITS = {
    "max_span_attributes": ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"),
    "max_events": ("OTEL_SPAN_EVENT_COUNT_LIMIT",),
}
_OBSERVER_ALONE = (OBSERVER,)
_RAISED_LIMIT = 100_000
"""Some instrumentations write several attributes or an event for each message, which overflows the SDK's 128."""


@dataclass
class Providers:
    chosen: trace.TracerProvider | None = None
    attached: trace.TracerProvider | None = None
    own: TracerProvider | None = None
    own_has_defaults: bool = False
    tracers: dict[str, tuple[trace.TracerProvider, trace.Tracer]] = field(default_factory=dict)
    joined: WeakValueDictionary[int, trace.TracerProvider] = field(default_factory=WeakValueDictionary)
    """By id, since Logfire's provider cannot be hashed."""


providers = Providers()
_lock = threading.RLock()


def current_provider() -> trace.TracerProvider | None:
    if providers.chosen is not None:
        return providers.chosen
    found = trace.get_tracer_provider()
    if found is not providers.own and hasattr(found, "add_span_processor"):
        return found
    return providers.attached or providers.own


def current_tracer(scope: str = SCOPE_NAME) -> trace.Tracer | None:
    """None while nothing in the program would receive a span."""
    provider = current_provider()
    if provider is None:
        return None
    cached = providers.tracers.get(scope)
    if cached is None or cached[0] is not provider:
        join(provider)
        cached = providers.tracers[scope] = provider, provider.get_tracer(scope)
    return cached[1]


def own_provider_alone() -> TracerProvider | None:
    """Our own provider, if spans go to it, it has its defaults, and no processor but ours is on it."""
    own = providers.own
    return own if providers.own_has_defaults and current_provider() is own and other_processors(own) == [] else None


def join(provider: trace.TracerProvider) -> None:
    with _lock:
        if id(provider) not in providers.joined and hasattr(provider, "add_span_processor"):
            providers.joined[id(provider)] = provider
            provider.add_span_processor(OBSERVER)
            carry_context()


def own_provider() -> TracerProvider:
    with _lock:
        if providers.own is None:
            raised = {name: _RAISED_LIMIT for name, variables in _LIMITS.items() if not any(map(os.getenv, variables))}
            # The default sampler would drop everything under a TRACEPARENT that is marked as not sampled.
            sampler = None if os.getenv("OTEL_TRACES_SAMPLER") else ALWAYS_ON
            providers.own = TracerProvider(sampler, _resource(), span_limits=SpanLimits(**raised))
            providers.own_has_defaults = sdk_has_its_defaults()
            join(providers.own)
        return providers.own


def _resource() -> Resource:
    try:
        return Resource.create()
    except RuntimeError:  # it runs its detectors in a pool, which Python refuses once the main thread has ended
        return OTELResourceDetector().detect()


def ensure_provider() -> None:
    """Join the program's provider or, when it has none, make ours the global one until it sets its own."""
    if providers.chosen is None:
        found = trace.get_tracer_provider()
        if isinstance(found, trace.ProxyTracerProvider):
            # `set_tracer_provider` works once in a process, and that once is left to the program.
            trace._TRACER_PROVIDER = own_provider()
            _follow_the_global_provider()
        elif not hasattr(found, "add_span_processor"):
            own_provider()
            kind = type(found).__name__
            report(kind, f"the global {kind} takes no span processors, so other libraries' spans are not recorded.")
    current_tracer()


@functools.cache
def _follow_the_global_provider() -> None:
    set_provider = trace._set_tracer_provider

    def set_and_join(tracer_provider: trace.TracerProvider, log: bool) -> None:
        set_provider(tracer_provider, log)
        current_tracer()

    trace._set_tracer_provider = set_and_join


def other_processors(provider: object) -> list[object] | None:
    """The program's own span processors on a provider, or None when it is of a kind that does not show them."""
    found = getattr(getattr(provider, "_active_span_processor", None), "_span_processors", None)
    if found == _OBSERVER_ALONE:
        return []
    return None if found is None else [processor for processor in found if processor is not OBSERVER]


def forget_providers() -> None:
    if trace._TRACER_PROVIDER is providers.own:
        trace._TRACER_PROVIDER = None
    providers.chosen = providers.attached = providers.own = None
    providers.tracers.clear()


class CurrentProvider(trace.TracerProvider):
    """For an instrumentor, which keeps the tracer that it is first given: its spans go where spanlab's own do."""

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _CurrentTracer(lambda provider: provider.get_tracer(*args, **kwargs))


class _CurrentTracer(trace.Tracer):
    def __init__(self, tracer_of: Callable[[trace.TracerProvider], trace.Tracer]) -> None:
        self._tracer_of = tracer_of
        self._latest: tuple[trace.TracerProvider | None, trace.Tracer] = None, trace.NoOpTracer()

    def _tracer(self) -> trace.Tracer:
        provider, latest = current_provider(), self._latest
        if latest[0] is not provider:
            latest = self._latest = provider, trace.NoOpTracer() if provider is None else self._tracer_of(provider)
        return latest[1]

    def start_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._tracer().start_span(*args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._tracer().start_as_current_span(*args, **kwargs)
