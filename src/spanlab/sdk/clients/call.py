"""The span of one model call."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, Status, StatusCode

from spanlab.exporters.problems import describe, report
from spanlab.model import attributes as names
from spanlab.sdk.spans import captures_content, end_span, guarded, start_span
from spanlab.wire import (
    Api,
    Failure,
    Heard,
    Outcome,
    Reply,
    Request,
    call_attributes,
    outcome_attributes,
    read_outcome,
    request_attributes,
    span_name,
)

_CONTENT = (
    names.SYSTEM_INSTRUCTIONS,
    names.INPUT_MESSAGES,
    names.TOOL_DEFINITIONS,
    names.PARAMETERS,
    names.OUTPUT_MESSAGES,
)


@contextmanager
def harmlessly(doing: str) -> Iterator[None]:
    """A fault of ours is reported once, and never reaches the program."""
    try:
        yield
    except Exception as error:
        report(doing, f"could not {doing}. {describe(error)}")


def failure_of(error: BaseException) -> Failure:
    if type(error).__name__ in ("CancelledError", "Cancelled", "KeyboardInterrupt", "SystemExit"):
        return Failure("cancelled", "The call was cancelled.")
    return Failure(type(error).__name__, describe(error))


class ModelCall:
    __slots__ = ("_api", "_start_ns", "_streamed", "span", "status")

    def __init__(self, api: Api, request: Request, url: Any, parent: Context | None) -> None:
        self._api, self._streamed, self._start_ns = api, request.stream, time_ns()
        self.status: int | None = None
        """The HTTP status of the latest attempt, if it got one."""
        known = call_attributes(api, request.model, url.host, url.port) | _allowed(request_attributes(request))
        self.span = start_span(
            span_name(api, request.model), known, kind=SpanKind.CLIENT, parent=parent, start_time=self._start_ns
        )

    @property
    def trace_id(self) -> str:
        return f"{self.span.get_span_context().trace_id:032x}"

    def retrying(self, number: int, failure: Failure | None) -> None:
        """Notes why the attempt before this one was not the last."""
        kind = str(self.status) if self.status and self.status >= 300 else "unfinished_reply"
        cause = {names.HTTP_STATUS: self.status, names.ERROR_TYPE: failure.type if failure else kind}
        self.span.add_event("retry", {"attempt": number, **{k: v for k, v in cause.items() if v is not None}})
        self.span.set_attribute("http.request.resend_count", number)
        self.status = None

    def end(self, reply: Heard | bytes | None, stopped_by: Failure | None, end_ns: int | None = None) -> None:
        """`reply` is None when its body is in a form that cannot be read, which is no failure of the call."""
        with harmlessly("read a model's reply"):
            if reply is None:
                outcome = Outcome(Reply(), self.status, stopped_by)
            else:
                body = reply.take() if isinstance(reply, Heard) else reply
                outcome = read_outcome(self._api, self.status, body, stopped_by)
            found = _allowed(outcome_attributes(outcome))
            if self._streamed and isinstance(reply, Heard) and reply.first_ns:
                found[names.TIME_TO_FIRST_CHUNK] = (reply.first_ns - self._start_ns) / 1e9
            self.span.set_attributes(found)
            if outcome.failure:
                self.span.set_status(Status(StatusCode.ERROR, guarded(outcome.failure.message)))
        end_span(self.span, end_ns)


def _allowed(attributes: dict[str, Any]) -> dict[str, Any]:
    """As the program's own exporters may see them: without content, or without secrets."""
    keep = captures_content()
    for name in _CONTENT:
        if name in attributes:
            if keep:
                attributes[name] = guarded(attributes[name])
            else:
                del attributes[name]
    return attributes
