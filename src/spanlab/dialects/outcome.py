"""Whether a span failed, or only paused. Frameworks raise exceptions for both."""

import re
from collections.abc import Sequence

from spanlab.dialects import view as extra
from spanlab.dialects.events import event_name
from spanlab.dialects.values import literal, text
from spanlab.model import Attributes, LogRecord, RawSpan, as_text
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR, STATUS_UNSET

CUT_STREAM = "The stream ended before the reply was complete"

# LangGraph's and Pydantic AI's ways to wait for a person, and LangGraph's way to jump to another graph.
_PAUSES = frozenset({"GraphInterrupt", "NodeInterrupt", "ApprovalRequired", "CallDeferred"})
_JUMPS = frozenset({"ParentCommand", "Command"})
_INTERRUPT_VALUE = re.compile(r"Interrupt\(value=(.{1,2000}?), (?:id|resumable)=", re.DOTALL)
_TRACEBACK = "Traceback (most recent call last)"


def outcome(raw: RawSpan, logs: Sequence[LogRecord], view: Attributes) -> tuple[str | None, str | None]:
    """The error's message and the reason for a pause."""
    interrupt = view.get(names.INTERRUPT)
    if interrupt is not None:
        interrupt = _reason(as_text(interrupt))
    raised, message = _exception(raw, logs) if raw.events or logs else (None, None)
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


def _exception(raw: RawSpan, logs: Sequence[LogRecord]) -> tuple[str | None, str | None]:
    """The last one's class and message. As a log record it has a name such as `gen_ai.client.operation.exception`."""
    found = [(event.time_ns, event.attributes) for event in raw.events if event.name == "exception"]
    found += [(log.time_ns, log.attributes) for log in logs if event_name(log).rpartition(".")[2] == "exception"]
    if not found:
        return None, None
    _, last = max(reversed(found), key=lambda pair: pair[0])
    return (text(last.get("exception.type")) or "").rpartition(".")[2], text(last.get("exception.message"))


def _reason(said: str) -> str:
    """The value given to LangGraph's `interrupt()`, out of the exception's repr."""
    value = _INTERRUPT_VALUE.search(said[:3000])
    return as_text(literal(value[1])) if value else said
