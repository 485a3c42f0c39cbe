"""OTLP/HTTP: protobuf or JSON, answered in kind."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from google.protobuf.json_format import MessageToDict
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from spanlab.formats.signals import Signal
from spanlab.server.receiver import MAX_REQUEST_BYTES, RETRY_SECONDS, Receipt, Receiver, Refusal, too_large
from spanlab.server.statuses import status_of
from spanlab.web.guard import refuse_in_text

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_ENCODINGS = ("", "identity", "none", "gzip", "deflate")
_BODY_SECONDS = 60


def routes(receiver: Receiver) -> list[BaseRoute]:
    return [
        Route("/v1/traces", partial(_export, receiver, "traces"), methods=["POST"]),
        Route("/v1/logs", partial(_export, receiver, "logs"), methods=["POST"]),
        Route("/v1/metrics", _no_metrics, methods=["POST"]),
    ]


def refuse(receiver: Receiver, request: HTTPConnection, status: HTTPStatus, message: str) -> Response:
    """For the guard: a sender gets a `Status`, and anyone else text."""
    if not request.scope["path"].startswith("/v1/"):
        return refuse_in_text(request, status, message)
    receiver.refused(refusal := Refusal(status, message))
    return _failure(refusal, request)


async def _no_metrics(request: Request) -> Response:
    return _failure(Refusal(HTTPStatus.NOT_FOUND, "metrics are not received; set OTEL_METRICS_EXPORTER=none"), request)


def _media_type(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def _export(receiver: Receiver, signal: Signal, request: Request) -> Response:
    media_type = _media_type(request)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    is_json = media_type != _PROTOBUF
    try:
        if media_type not in (_PROTOBUF, _JSON):
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {_PROTOBUF} or {_JSON}")
        if encoding not in _ENCODINGS:
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "the Content-Encoding must be gzip, deflate or none")
        with receiver.admitted() as hold:
            body = await _body(request, hold)
            receipt = await asyncio.wrap_future(
                receiver.workers.submit(lambda: receiver.accept(signal, _expanded(body, encoding), is_json=is_json))
            )
    except Refusal as refusal:
        receiver.refused(refusal)
        return _failure(refusal, request)
    return _success(receipt, signal, is_json)


async def _body(request: Request, hold: Callable[[int], None]) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large()
    chunks, size = [], 0
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
                    raise too_large()
                hold(len(chunk))
                chunks.append(chunk)
    except TimeoutError, ClientDisconnect:
        raise Refusal(HTTPStatus.REQUEST_TIMEOUT, "the sender stopped before the end of the body") from None
    return b"".join(chunks)


def _expanded(body: bytes, encoding: str) -> bytes:
    """Stops one byte past the limit, however far the body would expand."""
    try:
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, MAX_REQUEST_BYTES + 1)
            if not stream.eof and len(body) <= MAX_REQUEST_BYTES:
                raise EOFError
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the body is not valid {encoding}") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise too_large()
    return body


def _success(receipt: Receipt, signal: Signal, is_json: bool) -> Response:
    if not is_json:
        return Response(receipt.to_protobuf(), media_type=_PROTOBUF)
    counter = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
    partial_success = {counter: str(receipt.rejected), "errorMessage": receipt.reason}
    return JSONResponse({"partialSuccess": partial_success} if receipt.rejected else {})


def _failure(refusal: Refusal, request: HTTPConnection) -> Response:
    status = status_of(refusal)
    headers = {"Retry-After": str(RETRY_SECONDS)} if refusal.status == HTTPStatus.SERVICE_UNAVAILABLE else None
    if _media_type(request) != _PROTOBUF:
        return JSONResponse(MessageToDict(status), refusal.status, headers)
    return Response(status.SerializeToString(), refusal.status, headers, _PROTOBUF)
