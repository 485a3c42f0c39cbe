"""What a collector said to one request, whichever transport carried it."""

from dataclasses import dataclass
from importlib import metadata
from typing import Literal, Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spanlab.formats.otlp_protobuf_writer import Request

USER_AGENT = f"spanlab-OTLP-Exporter-Python/{metadata.version('spanlab')}"


@dataclass(frozen=True, slots=True)
class Answer:
    """`accepted` may leave out `rejected` records. `bad` is about this request, and `closed` about any request.

    `astray` came from something that is no collector, such as a network's sign-in page.
    """

    outcome: Literal["accepted", "bad", "too large", "later", "closed", "astray"]
    reason: str = ""
    rejected: int = 0
    delay: float | None = None
    """The seconds that the collector asked us to wait."""


class Transport(Protocol):
    def send(self, request: Request) -> Answer: ...

    def close(self) -> None: ...


NOT_OTLP = Answer("astray", "the answer is not OTLP, so this is not a collector's address")


def read_response(body: bytes) -> Answer:
    try:
        # Both signals' responses have the same fields under other names.
        partial = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:
        return NOT_OTLP
    return Answer("accepted", partial.error_message, max(partial.rejected_spans, 0))
