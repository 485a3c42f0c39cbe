"""Passes requests to the upstream and replies back, unchanged and chunk by chunk."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace
from http.cookiejar import CookieJar, DefaultCookiePolicy
from time import time_ns

import httpx2
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from spanlab.gateway.incoming import Incoming, TooLarge, send_answer
from spanlab.gateway.passage import Passage
from spanlab.gateway.upstream import Upstream
from spanlab.sdk.clients.gateways import RECORDED_HEADER
from spanlab.web.access import Access, is_loopback
from spanlab.wire import Failure, Heard

Headers = list[tuple[bytes, bytes]]

# These describe one connection, not the message (RFC 9110, section 7.6.1).
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade host expect".split()
)
_READABLE_ENCODINGS = (b"gzip", b"deflate", b"identity")
_CLIENT_LEFT = Failure("cancelled", "The client disconnected before the reply ended.")
_STOPPED = Failure("cancelled", "The gateway stopped before the reply ended.")
# How long to wait for a model is the client's decision, which it makes by disconnecting.
_TIMEOUT = httpx2.Timeout(None, connect=15)


class Proxy:
    """An ASGI application. `record` is given each model call as it ends, and must not block."""

    def __init__(self, upstream: Upstream, access: Access, record: Callable[[Passage], None]) -> None:
        self._upstream, self._access, self._record = upstream, access, record
        self._client = httpx2.AsyncClient(
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
            trust_env=not is_loopback(upstream.base.host),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = Incoming(scope, receive)
        base = self._upstream.base
        passage = Passage(incoming.api or "chat", base.host, base.port, incoming.headers)
        try:
            if incoming.api:
                passage.body = await incoming.body()
        except TooLarge as refusal:
            return await send_answer(send, incoming.error(413, str(refusal)))
        except ClientDisconnect:
            return None
        relay = asyncio.create_task(self._relay(incoming, passage, send))
        leaving = asyncio.create_task(incoming.disconnected())
        try:
            await asyncio.wait((relay, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not relay.done():
                passage.stopped_by = _CLIENT_LEFT if leaving.done() else _STOPPED
            leaving.cancel()
            relay.cancel()
            passage.end_ns = time_ns()
            if incoming.api and RECORDED_HEADER not in incoming.headers:
                self._record(passage)
        await asyncio.wait((relay,))
        return None if relay.cancelled() else relay.result()

    async def _relay(self, incoming: Incoming, passage: Passage, send: Send) -> None:
        try:
            response = await self._client.send(self._request(incoming, passage), stream=True)
        except ClientDisconnect:
            passage.stopped_by = _CLIENT_LEFT
        except httpx2.InvalidURL:
            passage.stopped_by = Failure("invalid_url", "The request's path is not a valid URL.")
            await send_answer(send, incoming.error(400, passage.stopped_by.message))
        except httpx2.TransportError as error:
            place = self._upstream.base.netloc.decode()
            passage.status = 502
            answer = incoming.error(502, f"The spanlab gateway got no answer from {place}: {_cause(error)}")
            passage.heard.add(answer.chunks[0])
            await send_answer(send, replace(answer, retry=True))
        else:
            await _pass_back(response, passage, send, listening=incoming.api is not None)

    def _request(self, incoming: Incoming, passage: Passage) -> httpx2.Request:
        headers = [(name, value) for name, value in _end_to_end(incoming.raw_headers) if not self._is_ours(name, value)]
        content: bytes | AsyncIterator[bytes] | None = None
        if incoming.api:
            content = passage.body
            headers = [(name, _readable(value) if name == b"accept-encoding" else value) for name, value in headers]
        elif incoming.has_body:
            content = incoming.chunks()
        url = self._upstream.url(incoming.target, model_call=incoming.api is not None, anthropic=incoming.anthropic)
        return httpx2.Request(incoming.method, url, headers=headers, content=content)

    def _is_ours(self, name: bytes, value: bytes) -> bool:
        """A header that is meant for the gateway, and not for the upstream."""
        is_token = bool(self._access.token) and self._access.admits({name.decode(): value.decode("latin-1")})
        return is_token or name.startswith(b"x-spanlab-")


async def _pass_back(response: httpx2.Response, passage: Passage, send: Send, *, listening: bool) -> None:
    try:
        passage.status, passage.heard = response.status_code, Heard(response.headers)
        # The server adds a date of its own.
        headers = [header for header in _end_to_end(response.headers.raw) if header[0] != b"date"]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        async for chunk in response.aiter_raw():
            if listening:
                passage.heard.add(chunk)
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.TransportError as error:
        # With the reply left unfinished the server drops the connection, so the client sees the same cut.
        passage.stopped_by = Failure(type(error).__name__, f"The reply was cut: {_cause(error)}")
        return
    finally:
        await response.aclose()
    await send({"type": "http.response.body"})


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    lowered = [(name.lower(), value) for name, value in headers]
    named = {word.strip().lower() for name, value in lowered if name == b"connection" for word in value.split(b",")}
    return [(name, value) for name, value in lowered if name not in _HOP_BY_HOP and name not in named]


def _readable(accepted: bytes) -> bytes:
    """The encodings that the client accepts and that the gateway can always read."""
    kept = [offer for offer in accepted.split(b",") if offer.partition(b";")[0].strip().lower() in _READABLE_ENCODINGS]
    return b",".join(kept).strip() or b"identity"


def _cause(error: httpx2.TransportError) -> str:
    # A local protocol error quotes the header that it refused, which may be a credential.
    quotable = str(error) and not isinstance(error, httpx2.LocalProtocolError)
    return f"{error}".rstrip(".") + "." if quotable else f"{type(error).__name__}."
