"""opentelemetry-instrumentation-openai, for the OpenAI calls that the wire reader does not take."""

import sys
import warnings
from importlib import import_module
from typing import Any

from opentelemetry.trace import TracerProvider

PACKAGE = "opentelemetry.instrumentation.openai"

# It loses or corrupts some calls in these modules; tests/clients/test_upstream_faults.py shows each case.
_DETOURED = ("openai.resources.chat.", "openai.resources.responses.")


def stock_is_on() -> bool:
    instrumentor = _instrumentor()
    return instrumentor is not None and bool(instrumentor.is_instrumented_by_opentelemetry)


def turn_on_stock(tracer_provider: TracerProvider | None) -> bool:
    """Whether it was this call that turned it on. If the application already has, its settings are left alone."""
    # It uses deprecated names, which are not the program's to mend, and which `-W error` would turn into failures.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return _turn_on(tracer_provider)


def _turn_on(tracer_provider: TracerProvider | None) -> bool:
    # The name is missing while the application's own import of the package is what imports openai.
    make = getattr(sys.modules.get(PACKAGE) or import_module(PACKAGE), "OpenAIInstrumentor", None)
    if make is None or stock_is_on():
        return False
    make(upload_base64_image=None, enable_trace_context_propagation=False).instrument(tracer_provider=tracer_provider)
    _unwrap(_DETOURED)
    return True


def turn_off_stock() -> None:
    if stock_is_on():
        _instrumentor().uninstrument()
    # Its own `uninstrument` leaves every wrapper in place.
    _unwrap(("openai.",))


def _instrumentor() -> Any:
    """The one instance, if there is one. Calling the class would return it too, but would reset its settings."""
    return getattr(getattr(sys.modules.get(PACKAGE), "OpenAIInstrumentor", None), "_instance", None)


def _unwrap(modules: tuple[str, ...]) -> None:
    bases = import_module("openai._resource")
    for resource in (*bases.SyncAPIResource.__subclasses__(), *bases.AsyncAPIResource.__subclasses__()):
        if resource.__module__.startswith(modules):
            for name, method in list(vars(resource).items()):
                if getattr(getattr(method, "_self_wrapper", None), "__module__", "").startswith(PACKAGE):
                    setattr(resource, name, method.__wrapped__)
