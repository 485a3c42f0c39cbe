"""A refusal as the `google.rpc.Status` that both of OTLP's transports use."""

from http import HTTPStatus

from google.rpc import code_pb2, error_details_pb2, status_pb2

from spanlab.server.receiver import RETRY_SECONDS, Refusal

_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: code_pb2.PERMISSION_DENIED,
    HTTPStatus.NOT_FOUND: code_pb2.UNIMPLEMENTED,
    HTTPStatus.REQUEST_TIMEOUT: code_pb2.DEADLINE_EXCEEDED,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


def status_of(refusal: Refusal) -> status_pb2.Status:
    status = status_pb2.Status(code=_CODES.get(refusal.status, code_pb2.INVALID_ARGUMENT), message=str(refusal))
    if refusal.status == HTTPStatus.SERVICE_UNAVAILABLE:
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.seconds = RETRY_SECONDS
        status.details.add().Pack(retry)
    elif refusal.status == HTTPStatus.BAD_REQUEST:
        bad = error_details_pb2.BadRequest()
        bad.field_violations.add(description=status.message)
        status.details.add().Pack(bad)
    return status
