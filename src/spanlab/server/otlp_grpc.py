"""OTLP/gRPC. Requests stay bytes until the receiver reads them, as they do over HTTP."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus

import grpc

from spanlab.formats.signals import GRPC_SERVICES, Signal
from spanlab.model import SpanlabError
from spanlab.server.receiver import MAX_REQUEST_BYTES, MAX_WAITING_REQUESTS, Receiver, Refusal
from spanlab.server.statuses import status_of
from spanlab.web import Access

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_DRAIN_SECONDS = 10


@contextmanager
def listening(receiver: Receiver, access: Access, port: int) -> Iterator[str]:
    """Gives the address. Leaving waits for the calls under way."""
    # There are more threads than places in the queue, so that the receiver turns a call away before gRPC queues it.
    with ThreadPoolExecutor(MAX_WAITING_REQUESTS + 16, "spanlab-grpc") as threads:
        server = grpc.server(
            threads,
            [_service(receiver, access, signal) for signal in GRPC_SERVICES],
            # By default gRPC shares a port that is in use, and takes some of the other server's calls.
            options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)],
        )
        try:
            bound = server.add_insecure_port(access.authority(port))
        except RuntimeError:
            raise SpanlabError(f"Cannot listen on {access.authority(port)}. Choose another --grpc-port.") from None
        server.start()
        try:
            yield access.authority(bound)
        finally:
            server.stop(_DRAIN_SECONDS).wait()


def _service(receiver: Receiver, access: Access, signal: Signal) -> grpc.GenericRpcHandler:
    # On the wire one request is a stream of one. Taking it as a stream checks the token before the body is read.
    export: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
        partial(_export, receiver, access, signal)
    )
    return grpc.method_handlers_generic_handler(GRPC_SERVICES[signal], {"Export": export})


def _export(
    receiver: Receiver, access: Access, signal: Signal, bodies: Iterator[bytes], context: grpc.ServicerContext
) -> bytes:
    try:
        if not access.admits({key: value for key, value in context.invocation_metadata() if isinstance(value, str)}):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "a token is required: send `authorization: Bearer TOKEN`")
        with receiver.admitted() as hold:
            if (body := next(bodies, None)) is None:
                raise Refusal(HTTPStatus.BAD_REQUEST, "the call has no request, or one that is too large")
            hold(len(body))
            return receiver.workers.submit(receiver.accept, signal, body).result().to_protobuf()
    except Refusal as refusal:
        receiver.refused(refusal)
        status = status_of(refusal)
        context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
        context.abort(_CODES[status.code], status.message)
