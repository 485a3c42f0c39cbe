"""Where a recording answers a model client in place of the provider."""

from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from spanlab.wire import Answer, Api, Request


@dataclass(frozen=True, slots=True)
class Asked:
    """A model client's POST. For a call of no known `api`, such as image generation, `request` has only the model."""

    api: Api | None
    path: str
    request: Request


type Answerer = Callable[[Asked], Answer | None]
"""None lets the request through to the provider."""

answerers: list[Answerer] = []
"""The last one is asked. The list is the process's and not a context's, so that no thread slips past it."""


class Escape(BaseException):
    """Carries an exception past the client's handlers, which would retry it or call it a connection error."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def answer_request(asked: Asked, http_request: Any, http: ModuleType, client_package: ModuleType) -> Any:
    """The response that stands in for the provider's, or None to send the request."""
    try:
        answer = answerers[-1](asked)
    except Exception as error:
        raise Escape(error) from None
    if answer is None:
        return None
    if answer.fault == "timeout":
        raise Escape(client_package.APITimeoutError(request=http_request))
    if answer.fault == "unreachable":
        raise Escape(client_package.APIConnectionError(request=http_request))
    if answer.content_type == "application/json":
        body = {"content": b"".join(answer.chunks)}
    else:
        body = {"stream": _stream_class(http)(answer)}
    return http.Response(answer.status, headers=answer.headers, request=http_request, **body)


@cache
def _stream_class(http: ModuleType) -> Any:
    class Replayed(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc, name-defined]
        def __init__(self, answer: Answer) -> None:
            self._answer = answer

        def __iter__(self) -> Iterator[bytes]:
            yield from self._answer.chunks
            if self._answer.fault == "cut":
                raise http.RemoteProtocolError("The recorded stream was cut here.")

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in self:
                yield chunk

    return Replayed
