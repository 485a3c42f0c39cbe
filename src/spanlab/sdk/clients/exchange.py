"""One call of a model client, from its first HTTP attempt to the moment that the client hands back its result."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from types import ModuleType, TracebackType
from typing import Any

from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import set_span_in_context

from spanlab.sdk.clients.answers import Asked, Escape, answer_request, answerers
from spanlab.sdk.clients.call import ModelCall, failure_of, harmlessly
from spanlab.sdk.clients.streams import listen
from spanlab.wire import Api, Failure, Request, api_of, decoded, parse_json, read_request
from spanlab.wire.shapes import object_of, string_of

_CLOUD_PATHS = ("/invoke", "/invoke-with-response-stream", ":rawPredict", ":streamRawPredict")
"""Where Anthropic's Bedrock and Vertex clients send a Messages call."""

current: ContextVar["Exchange | None"] = ContextVar("spanlab-exchange", default=None)


class Exchange:
    """A context manager around the client's `request`."""

    def __init__(self, package: ModuleType, http_client: Any, api: Api | None, options: Any, *, traced: bool) -> None:
        self._package, self._http_client, self._api, self.traced = package, http_client, api, traced
        # The cloud clients move the model's name from the body into the path.
        self._model = string_of(object_of(options.json_data).get("model"))
        self._call: ModelCall | None = None
        self._attempts = 0
        self._sending = False
        self._failure: Failure | None = None
        self.response: Any = None
        self.parent: Context | None = None
        """Where the span belongs, if that is not under whichever span is current when the request is sent."""

    def __enter__(self) -> None:
        self._token = current.set(self)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        current.reset(self._token)
        cause = error.error if isinstance(error, Escape) else error
        if self._call is not None:
            with harmlessly("trace a model call"):
                self._finish(self._call, cause)
        if isinstance(error, Escape):
            raise error.error from error.error.__cause__

    def owns(self, http_client: Any, request: Any) -> bool:
        """False for a token refresh or a hook's own request, and for a subclass's `send` calling its base's."""
        if self._sending or http_client is not self._http_client:
            return False
        return self._api is None or api_of(path := request.url.path) is not None or path.endswith(_CLOUD_PATHS)

    @contextmanager
    def attempt(self, request: Any) -> Iterator[None]:
        """Around one `send`. If `response` is set on entry a recording has answered; if not, the caller sets it."""
        self.response = token = None
        asked = Request(self._model)
        with harmlessly("read a model request"):
            if self._api is not None and (self._call is None or answerers):
                asked = read_request(parse_json(decoded(request.content, request.headers.get("content-encoding"))))
                asked = asked if asked.model else replace(asked, model=self._model)
            if self._call is not None:
                self._call.retrying(self._attempts, self._failure)
            elif self.traced and self._api is not None:
                self._call = ModelCall(self._api, asked, request.url, self.parent)
            if self._call is not None:
                token = attach(set_span_in_context(self._call.span))
        self._attempts, self._sending, self._failure = self._attempts + 1, True, None
        try:
            if answerers:
                question = Asked(self._api, request.url.path, asked)
                self.response = answer_request(question, request, _library_of(request), self._package)
            yield
            if self._call is not None and isinstance(status := getattr(self.response, "status_code", None), int):
                self._call.status = status
        except Exception as error:
            self._failure = failure_of(error)
            raise
        finally:
            self._sending = False
            if token is not None:
                detach(token)

    def _finish(self, call: ModelCall, error: BaseException | None) -> None:
        response = self.response
        failure = None if error is None else failure_of(error)
        if failure is not None and self._failure is not None and failure.type != "cancelled":
            # The clients say only "Connection error."; the transport said why.
            failure = replace(failure, message=f"{failure.message} {self._failure.message}")
        if call.status is None:
            call.end(None, failure)
        elif isinstance(body := getattr(response, "_content", None), bytes):
            call.end(body, failure)
        elif failure or response.is_closed or "amazon.eventstream" in response.headers.get("content-type", ""):
            call.end(None, failure)
        else:
            listen(call, response, _library_of(response))


def _library_of(message: object) -> ModuleType:
    """httpx2 or httpx, whichever made this request or response."""
    homes = (cls.__module__.partition(".")[0] for cls in type(message).__mro__)
    return sys.modules[next(home for home in homes if home in ("httpx2", "httpx"))]
