"""Starting spans and recording on them. Every span that spanlab writes starts here."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanKind, Status, StatusCode

from spanlab.exporters.policy import current_redactor
from spanlab.exporters.problems import describe, report
from spanlab.model import attributes as names
from spanlab.sdk.delivery.processor import ExportProcessor
from spanlab.sdk.provider import (
    SCOPE_NAME,
    current_provider,
    current_tracer,
    other_processors,
    own_provider,
    own_provider_alone,
)
from spanlab.sdk.quick import start_quick_span
from spanlab.sdk.scope import current_scope
from spanlab.sdk.serialising import to_json

_PAUSES = frozenset({"GraphInterrupt", "ApprovalRequired", "CallDeferred"})
"""Exceptions with which LangGraph and Pydantic AI pause a run."""

open_steps: dict[Span, Callable[[], None] | None] = {}
"""The decorators' and blocks' spans that have not ended. A generator's comes with the way to end it early."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_steps.clear)


def start_span(
    name: str,
    attributes: Mapping[str, Any] | None = None,
    *,
    kind: SpanKind = SpanKind.INTERNAL,
    parent: Context | None = None,
    links: Sequence[Link] = (),
    start_time: int | None = None,
    scope: str = SCOPE_NAME,
) -> Span:
    """A span under the current one, or under `parent`'s. It is not made current, and this never raises.

    When nothing would receive it, it is not recording.
    """
    try:
        if (own := own_provider_alone()) is not None:
            return start_quick_span(own, scope, name, parent, kind, attributes, links, start_time)
        tracer = current_tracer(scope)
        if tracer is None:
            return INVALID_SPAN
        span = tracer.start_span(name, parent, kind, attributes, links, start_time)
        if not span.is_recording() and current_scope(parent).sinks:
            # A check on a capture must see every step, whatever the program's sampler keeps.
            span = own_provider().get_tracer(scope).start_span(name, parent, kind, attributes, links, start_time)
    except Exception as error:
        report("start", f"a span could not be started. {describe(error)}")
        return INVALID_SPAN
    return span


def end_span(span: Span, end_time: int | None = None) -> None:
    """Older SDKs let an exception from any of the program's span processors out of `end`."""
    open_steps.pop(span, None)
    try:
        if span.is_recording():
            span.end(end_time)
    except Exception as error:
        report("end", f"a span processor failed. {describe(error)}")


def end_open_steps(terminated: bool) -> None:
    """At exit, end the generators that were left unfinished, and the steps that a signal or a daemon thread leaves."""
    cause = "The process was terminated." if terminated else "The process ended before this step did."
    for span, abandon in reversed(open_steps.copy().items()):
        if abandon is not None:
            abandon()
        elif span.is_recording():
            span.set_attribute(names.ERROR_TYPE, "terminated")
            span.set_status(Status(StatusCode.ERROR, cause))
            end_span(span)


def captures_content() -> bool:
    return current_redactor().capture_content


def guarded(text: str) -> str:
    """Text for a span. Our exporters redact off the caller's thread, but the program's own would not redact at all."""
    others = other_processors(current_provider())
    all_ours = others is not None and (not others or all(isinstance(other, ExportProcessor) for other in others))
    return text if all_ours else current_redactor().text(text)


def content(attribute: str, value: object) -> dict[str, str]:
    """A value as a JSON attribute, made now because the program may change it later. Empty when content is off."""
    return {attribute: guarded(to_json(value))} if captures_content() else {}


def record_error(span: Span, error: BaseException) -> None:
    """Mark a span with the exception that is leaving it. A pause and a clean exit are not failures."""
    if isinstance(error, GeneratorExit):
        span.set_attribute(names.PARTIAL, True)
    elif type(error).__name__ in _PAUSES:
        span.set_attribute(names.INTERRUPT, guarded(describe(error)) if captures_content() else type(error).__name__)
    elif not (isinstance(error, SystemExit) and not error.code):
        import traceback

        kind, said = type(error), guarded(describe(error))
        qualified = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
        details = {
            "exception.type": qualified,
            "exception.message": said.removeprefix(kind.__name__).removeprefix(": "),
            "exception.stacktrace": guarded("".join(traceback.format_exception(error))),
        }
        span.add_event("exception", details)
        span.set_attribute(names.ERROR_TYPE, qualified)
        span.set_status(Status(StatusCode.ERROR, said))
