"""A client's request to the gateway, and the answers that the gateway gives by itself."""

import asyncio
from collections.abc import AsyncIterator

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from spanlab.wire import LARGEST_BODY, Answer, answer_error, api_of


class TooLarge(Exception):
    def __str__(self) -> str:
        return f"The spanlab gateway takes model requests of up to {LARGEST_BODY >> 20} MB."


class Incoming:
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._request = Request(scope, receive)
        self._body_read = asyncio.Event()
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.target: bytes = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        self.raw_headers: list[tuple[bytes, bytes]] = scope["headers"]
        self.headers = {name.decode(): value.decode(errors="replace") for name, value in self.raw_headers}
        self.api = api_of(self.path) if self.method == "POST" else None
        self.anthropic = self.api == "messages" or (self.api is None and "anthropic-version" in self.headers)
        self.has_body = "transfer-encoding" in self.headers or int(self.headers.get("content-length", 0)) > 0

    async def chunks(self) -> AsyncIterator[bytes]:
        async for chunk in self._request.stream():
            yield chunk
        self._body_read.set()

    async def body(self) -> bytes:
        """Raises TooLarge, before reading anything if the client has declared the size."""
        if int(self.headers.get("content-length", 0)) > LARGEST_BODY:
            raise TooLarge
        body = bytearray()
        async for chunk in self.chunks():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise TooLarge
        return bytes(body)

    async def disconnected(self) -> None:
        """Returns when the client has gone or the reply is complete."""
        if self.has_body:
            await self._body_read.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    def error(self, status: int, message: str) -> Answer:
        return answer_error("messages" if self.anthropic else self.api, status, message)


def refusal(request: HTTPConnection, status: int, message: str) -> Response:
    """For a request that is not let in, in the shape from which a model client reads the message."""
    answer = answer_error(api_of(request.url.path), status, message)
    return Response(answer.chunks[0], status, answer.headers)


async def send_answer(send: Send, answer: Answer) -> None:
    encoded = [(name.encode(), value.encode()) for name, value in answer.headers.items()]
    await send({"type": "http.response.start", "status": answer.status, "headers": encoded})
    for chunk in answer.chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    if answer.fault != "cut":
        await send({"type": "http.response.body"})
