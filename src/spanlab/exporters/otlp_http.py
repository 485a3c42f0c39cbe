"""Sends one request over OTLP/HTTP."""

import gzip
import json
import ssl
import time
from email.utils import parsedate_to_datetime

import httpx2
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from spanlab.exporters.otlp_answers import NOT_OTLP, USER_AGENT, Answer, read_response
from spanlab.exporters.otlp_settings import JSON, Destination
from spanlab.formats import to_otlp_json
from spanlab.formats.otlp_protobuf_writer import Request
from spanlab.model import ConfigError

_RETRYABLE = (429, 502, 503, 504)
_MAX_RESPONSE_BYTES = 4 * 2**20


class HTTPTransport:
    def __init__(self, destination: Destination) -> None:
        self._to = destination
        headers = {
            "user-agent": USER_AGENT,
            **destination.headers,
            "content-type": "application/json" if destination.protocol == JSON else "application/x-protobuf",
            **({"content-encoding": "gzip"} if destination.gzip else {}),
        }
        # Redirects are not followed: that would hand the headers and the spans to a host that the user did not name.
        self._client = httpx2.Client(headers=headers, timeout=destination.timeout, verify=_tls(destination))

    def send(self, request: Request) -> Answer:
        body = to_otlp_json(request.batch) if self._to.protocol == JSON else request.body
        content = gzip.compress(body, 3) if self._to.gzip else body
        try:
            with self._client.stream("POST", self._to.url, content=content) as response:
                received, deadline = bytearray(), time.monotonic() + self._to.timeout
                for chunk in response.iter_bytes():
                    received += chunk
                    if len(received) > _MAX_RESPONSE_BYTES or time.monotonic() > deadline:
                        return NOT_OTLP
        except httpx2.TimeoutException:
            return Answer("later", f"no answer in {self._to.timeout:g} s")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return Answer("later", str(error) or type(error).__name__)
        return _answer(response, bytes(received))

    def close(self) -> None:
        self._client.close()


def _tls(destination: Destination) -> ssl.SSLContext | bool:
    if not (destination.certificate or destination.client_certificate):
        return True
    try:
        context = ssl.create_default_context(cafile=destination.certificate)
        if destination.client_certificate:
            context.load_cert_chain(destination.client_certificate, destination.client_key, password="")
    except OSError as error:
        raise ConfigError(f"A certificate or key in the OTEL_EXPORTER_OTLP_* variables is unusable: {error}") from None
    return context


def _answer(response: httpx2.Response, body: bytes) -> Answer:
    status, media_type = response.status_code, response.headers.get("content-type", "").lower()
    if 200 <= status < 300:
        if not body:
            return NOT_OTLP if "html" in media_type else Answer("accepted")
        if "json" in media_type:
            return _json_response(body)
        return read_response(body) if "html" not in media_type else NOT_OTLP
    reason = ": ".join(filter(None, [f"HTTP {status} {response.reason_phrase}".strip(), _message(body, media_type)]))
    if status in _RETRYABLE:
        return Answer("later", reason, delay=_retry_after(response.headers.get("retry-after", "")))
    if response.is_redirect:
        return Answer("astray", reason)
    return Answer("too large" if status == 413 else "bad" if status in (400, 422, 500) else "closed", reason)


def _json_response(body: bytes) -> Answer:
    try:
        partial = json.loads(body).get("partialSuccess") or {}
        rejected = int(partial.get("rejectedSpans") or partial.get("rejectedLogRecords") or 0)
        return Answer("accepted", str(partial.get("errorMessage") or ""), max(rejected, 0))
    except AttributeError, TypeError, ValueError, OverflowError, RecursionError:
        return NOT_OTLP


def _message(body: bytes, media_type: str) -> str:
    try:
        if "protobuf" in media_type:
            return str(Status.FromString(body).message)
        if "json" in media_type:
            return str(json.loads(body).get("message") or "")
    except AttributeError, DecodeError, ValueError, RecursionError:
        return ""
    return body.decode(errors="replace").strip() if media_type.startswith("text/plain") else ""


def _retry_after(header: str) -> float | None:
    try:
        return float(header) if header.isdecimal() else max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except ValueError, OverflowError:
        return None
