"""Sends one request over OTLP/gRPC."""

from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from spanlab.exporters.otlp_answers import USER_AGENT, Answer, read_response
from spanlab.exporters.otlp_settings import Destination
from spanlab.formats.otlp_protobuf_writer import Request
from spanlab.formats.signals import GRPC_SERVICES

_RETRYABLE = {"CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"}
_CLOSED = {"UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED", "NOT_FOUND"}
# By default a channel that failed to connect waits up to two minutes before it tries again, whatever the caller does.
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 1000), ("grpc.primary_user_agent", USER_AGENT)]


class GRPCTransport:
    def __init__(self, destination: Destination) -> None:
        self._to = destination
        parts = urlsplit(destination.url)
        target = parts.netloc.rpartition("@")[2]
        compression = grpc.Compression.Gzip if destination.gzip else None
        if parts.scheme == "http":
            self._channel = grpc.insecure_channel(target if parts.port else f"{target}:80", _OPTIONS, compression)
        else:
            files = destination.certificate, destination.client_key, destination.client_certificate
            credentials = grpc.ssl_channel_credentials(*(path.read_bytes() if path else None for path in files))
            self._channel = grpc.secure_channel(target, credentials, _OPTIONS, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{GRPC_SERVICES[destination.signal]}/Export"
        )

    def send(self, request: Request) -> Answer:
        try:
            return read_response(self._export(request.body, self._to.timeout, tuple(self._to.headers.items())))
        except grpc.RpcError as error:
            return _failure(error)

    def close(self) -> None:
        self._channel.close()


def _failure(error: grpc.RpcError) -> Answer:
    code, delay = error.code().name, _retry_delay(error)
    reason = f"{code}: {error.details()}"
    if code == "RESOURCE_EXHAUSTED" and delay is None:
        # It is retryable only with a delay. Without one it is gRPC's answer to a message over the size limit.
        return Answer("too large" if "larger than" in reason else "closed", reason)
    if code in _RETRYABLE or code == "RESOURCE_EXHAUSTED":
        return Answer("later", reason, delay=delay)
    return Answer("closed" if code in _CLOSED else "bad", reason)


def _retry_delay(error: grpc.RpcError) -> float | None:
    retry = RetryInfo()
    metadata: Any = error.trailing_metadata()
    try:
        for key, value in metadata or ():
            if key == "grpc-status-details-bin" and any(d.Unpack(retry) for d in Status.FromString(value).details):
                return float(retry.retry_delay.ToNanoseconds() / 1e9)
    except DecodeError:
        pass
    return None
