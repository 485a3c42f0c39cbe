"""Whether a span failed, or only paused. Frameworks raise exceptions for both."""

import re

from spanlab.dialects import view as extra
from spanlab.dialects.values import literal, text
from spanlab.model import Attributes, RawSpan, as_text
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR, STATUS_UNSET

CUT_STREAM = "The stream ended before the reply was complete"

# LangGraph's and Pydantic AI's ways to wait for a person, and LangGraph's way to jump to another graph.
_PAUSES = frozenset({"GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred"})
_JUMPS = frozenset({"ParentCommand", "Command"})
_INTERRUPT_VALUE = re.compile(r"Interrupt\(value=(.{1,2000}?), (?:id|resumable)=", re.DOTALL)
_TRACEBACK = "Traceback (most recent call last)"


def outcome(raw: RawSpan, view: Attributes) -> tuple[str | None, str | None]:
    """The error's message and the reason for a pause."""
    interrupt = view.get(names.INTERRUPT)
    if interrupt is not None:
        interrupt = _reason(as_text(interrupt))
    raised = message = None
    for event in raw.events:
        if event.name == "exception":
            raised = (text(event.attributes.get("exception.type")) or "").rpartition(".")[2]
            message = text(event.attributes.get("exception.message"))
    if raised in _PAUSES:
        return None, interrupt or _reason(message or raised)
    if raised in _JUMPS:
        return None, interrupt

    error_type = view.get(names.ERROR_TYPE)
    if raw.status != STATUS_ERROR and not (raw.status == STATUS_UNSET and text(error_type)):
        return text(view.get(extra.ERROR)), interrupt
    status, traceback, _ = raw.status_message.partition(_TRACEBACK)
    exception = ": ".join(filter(None, (raised, message)))
    if exception and (traceback or not status):
        return exception, interrupt
    said = status.strip() or text(view.get(extra.ERROR)) or text(view.get("error.message")) or text(error_type)
    return said or "error", interrupt


def _reason(said: str) -> str:
    """The value given to LangGraph's `interrupt()`, out of the exception's repr."""
    value = _INTERRUPT_VALUE.search(said[:3000])
    return as_text(literal(value[1])) if value else said
