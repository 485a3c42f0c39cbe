"""One call of a model client, from its first HTTP attempt to the moment that the client hands back its result."""

import sys
from contextvars import ContextVar, Token
from dataclasses import replace
from types import ModuleType, TracebackType
from typing import Any

from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import set_span_in_context

from spanlab.sdk.clients.answers import Asked, Escape, answer_request, answerers
from spanlab.sdk.clients.call import Harmlessly, ModelCall, failure_of, read_http_request
from spanlab.sdk.clients.gateways import tell_gateway
from spanlab.sdk.clients.streams import listen
from spanlab.wire import Api, Failure, Request, api_of
from spanlab.wire.shapes import object_of, string_of

_AWS_STREAM = "/invoke-with-response-stream"
_CLOUD_PATHS = ("/invoke", _AWS_STREAM, ":rawPredict", ":streamRawPredict")
"""Where Anthropic's Bedrock and Vertex clients send a Messages call."""

current: ContextVar[Exchange | None] = ContextVar("spanlab-exchange", default=None)


class Exchange:
    """A context manager around the client's `request`."""

    def __init__(self, package: ModuleType, http_client: Any, api: Api | None, options: Any, *, traced: bool) -> None:
        self._package, self._http_client, self._api, self.traced = package, http_client, api, traced
        self._model = string_of(object_of(options.json_data).get("model"))
        self._call: ModelCall | None = None
        self._outside: Token[Context] | None = None
        self._sending = self._in_aws_frames = False
        self._failure: Failure | None = None
        self._response: Any = None
        self.parent: Context | None = None
        """Where the span belongs, if that is not under whichever span is current when the request is sent."""

    def __enter__(self) -> None:
        self._token = current.set(self)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        current.reset(self._token)
        cause = error.error if isinstance(error, Escape) else error
        if self._call is not None:
            with Harmlessly("trace a model call"):
                self._finish(self._call, cause)
        if isinstance(error, Escape):
            raise error.error from error.error.__cause__

    def owns(self, http_client: Any, request: Any) -> bool:
        """False for a token refresh or a hook's own request, and for a subclass's `send` calling its base's."""
        if self._sending or http_client is not self._http_client:
            return False
        path = request.url.path
        if self._api is not None and api_of(path) is None and not path.endswith(_CLOUD_PATHS):
            return False
        self._in_aws_frames = path.endswith(_AWS_STREAM)
        return True

    def sending(self, request: Any) -> Any:
        """Begins an attempt. The response, if a recording gives one; otherwise the caller sends the request."""
        with Harmlessly("trace a model call"):
            if self._call is not None:
                self._call.retrying(self._failure)
            elif self.traced and self._api is not None:
                self._call = ModelCall(self._api, self._model, request, self.parent)
            if self._call is not None:
                tell_gateway(request)
        self._response = self._failure = None
        self._sending = True
        if self._call is not None and self._call.span is not None:
            self._outside = attach(set_span_in_context(self._call.span))
        if not answerers:
            return None
        asked = Asked(self._api, request.url.path, Request(self._model))
        if self._api is not None:
            asked = replace(asked, request=read_http_request(request, self._model))
        return answer_request(asked, request, _library_of(request), self._package)

    def sent(self, response: Any, error: BaseException | None = None) -> None:
        self._response, self._sending = response, False
        self._failure = failure_of(error) if isinstance(error, Exception) else None
        if self._outside is not None:
            detach(self._outside)
            self._outside = None
        if self._call is not None and isinstance(status := getattr(response, "status_code", None), int):
            self._call.status = status

    def _finish(self, call: ModelCall, error: BaseException | None) -> None:
        response = self._response
        failure = None if error is None else failure_of(error)
        if failure is not None and self._failure is not None and failure.type != "cancelled":
            # The clients say only "Connection error."; the transport said why.
            failure = replace(failure, message=f"{failure.message} {self._failure.message}")
        if call.status is None:
            call.end(None, failure)
        elif isinstance(body := getattr(response, "_content", None), bytes):
            call.end(body, failure)
        elif failure or response.is_closed or self._in_aws_frames:
            call.end(None, failure)
        else:
            listen(call, response, _library_of(response))


def _library_of(message: object) -> ModuleType:
    """httpx2 or httpx, whichever made this request or response."""
    homes = (cls.__module__.partition(".")[0] for cls in type(message).__mro__)
    return sys.modules[next(home for home in homes if home in ("httpx2", "httpx"))]
