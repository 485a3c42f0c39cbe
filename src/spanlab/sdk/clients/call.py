"""The span of one model call."""

import os
from dataclasses import replace
from functools import partial
from time import time_ns
from typing import Any

from opentelemetry.context import Context, get_current
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, Status, StatusCode

from spanlab.exporters.problems import describe, report
from spanlab.model import attributes as names
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.provider import current_provider, other_processors
from spanlab.sdk.scope import current_scope, with_scope
from spanlab.sdk.spans import captures_content, end_span, guarded, start_span
from spanlab.wire import (
    Api,
    Failure,
    Heard,
    Outcome,
    Reply,
    Request,
    call_attributes,
    decoded,
    outcome_attributes,
    parse_json,
    read_outcome,
    read_request,
    request_attributes,
    span_name,
    without_credentials,
)

_CONTENT = (
    names.SYSTEM_INSTRUCTIONS,
    names.INPUT_MESSAGES,
    names.TOOL_DEFINITIONS,
    names.PARAMETERS,
    names.OUTPUT_MESSAGES,
)
_LARGEST_DEFERRED = 1 << 20
"""Bytes of a request. The processor cannot weigh a call that is still unread, so large ones would pile up."""


class Harmlessly:
    """A block whose fault is reported once, and never reaches the program."""

    __slots__ = ("_doing",)

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, Exception):
            report(self._doing, f"could not {self._doing}. {describe(error)}")
        return isinstance(error, Exception)


def failure_of(error: BaseException) -> Failure:
    if type(error).__name__ in ("CancelledError", "Cancelled", "KeyboardInterrupt", "SystemExit"):
        return Failure("cancelled", "The call was cancelled.")
    return Failure(type(error).__name__, describe(error))


def read_http_request(request: Any, model: str | None) -> Request:
    """`model` is the one that the caller named, which the cloud clients move from the body into the path."""
    asked = read_request(parse_json(decoded(request.content, request.headers.get("content-encoding"))))
    return asked if asked.model else replace(asked, model=model)


class ModelCall:
    """Reading the bodies is most of the cost of tracing a call.

    So when only spanlab's exporters will see the span, the caller's thread just notes what happened, and the
    processor's thread writes the span. Otherwise the span starts and ends with the call.
    """

    __slots__ = (
        "_api",
        "_headers",
        "_model",
        "_parent",
        "_request",
        "_retries",
        "_start_ns",
        "_streamed",
        "span",
        "status",
    )

    def __init__(self, api: Api, model: str | None, request: Any, parent: Context | None) -> None:
        self._api, self._model, self._request, self._start_ns = api, model, request, time_ns()
        self._headers = request.headers
        self._parent = get_current() if parent is None else parent
        self._retries: list[tuple[int, int | None, Failure | None]] = []
        self._streamed = False
        self.status: int | None = None
        """The HTTP status of the latest attempt, if it got one."""
        self.span: Span | None = None
        is_large = len(getattr(request, "_content", b"")) > _LARGEST_DEFERRED
        if is_large or OBSERVER.export is None or OBSERVER.is_watched or current_scope().sinks or _others_listen():
            self.span = self._start(self._parent)
        open_calls[self] = True

    @property
    def trace_id(self) -> str | None:
        return None if self.span is None else f"{self.span.get_span_context().trace_id:032x}"

    def retrying(self, failure: Failure | None) -> None:
        self._retries.append((time_ns(), self.status, failure))
        self.status = None

    def end(self, reply: Heard | bytes | None, stopped_by: Failure | None, end_ns: int | None = None) -> None:
        """`reply` is None when its body is in a form that cannot be read, which is no failure of the call."""
        # A reply may race the exit handler, and only one of them wins the pop.
        if not open_calls.pop(self, False):
            return
        write = partial(self._write, reply, stopped_by, end_ns or time_ns())
        if self.span is None and (processor := OBSERVER.export) is not None:
            processor.put(write)
        else:
            write()

    def _start(self, parent: Context) -> Span:
        url, request = self._request.url, Request(self._model)
        known: dict[str, Any] = {}
        with Harmlessly("read a model request"):
            request = read_http_request(self._request, self._model)
            known = allowed(request_attributes(request))
        self._request, self._streamed = None, request.stream
        known = call_attributes(self._api, request.model, url.host, url.port) | known
        name = span_name(self._api, request.model)
        return start_span(name, known, kind=SpanKind.CLIENT, parent=parent, start_time=self._start_ns)

    def _write(self, reply: Heard | bytes | None, stopped_by: Failure | None, end_ns: int) -> None:
        span = self.span or INVALID_SPAN
        with Harmlessly("read a model's reply"):
            if self.span is None:
                # Apart, so that it does not turn up in a capture that began after the call did.
                span = self._start(with_scope(replace(current_scope(self._parent), apart=True), self._parent))
            for number, (when_ns, status, failure) in enumerate(self._retries, 1):
                span.add_event("retry", _retry_attributes(number, status, failure), when_ns)
                span.set_attribute("http.request.resend_count", number)
            if reply is None:
                outcome = Outcome(Reply(), self.status, stopped_by)
            else:
                body = reply.take() if isinstance(reply, Heard) else reply
                outcome = read_outcome(self._api, self.status, body, stopped_by)
            span.set_attributes(allowed(outcome_attributes(outcome)))
            if self._streamed and isinstance(reply, Heard) and reply.first_ns:
                span.set_attribute(names.TIME_TO_FIRST_CHUNK, (reply.first_ns - self._start_ns) / 1e9)
            if outcome.failure:
                message = without_credentials(outcome.failure.message, self._headers)
                span.set_status(Status(StatusCode.ERROR, guarded(message)))
        end_span(span, end_ns)


open_calls: dict[ModelCall, bool] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_calls.clear)


def _others_listen() -> bool:
    return other_processors(current_provider()) != []


def _retry_attributes(number: int, status: int | None, failure: Failure | None) -> dict[str, Any]:
    """Why the attempt before this one was not the last."""
    cause = failure.type if failure else str(status) if status and status >= 300 else "unfinished_reply"
    return {"attempt": number, names.ERROR_TYPE: cause} | ({names.HTTP_STATUS: status} if status else {})


def allowed(attributes: dict[str, Any]) -> dict[str, Any]:
    """As the program's own exporters may see them: without content, or without secrets."""
    keep = captures_content()
    for name in _CONTENT:
        if name in attributes:
            if keep:
                attributes[name] = guarded(attributes[name])
            else:
                del attributes[name]
    return attributes
