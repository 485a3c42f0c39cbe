"""Takes OTLP requests into a store, whichever transport brought them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from spanlab.formats import otlp_json, otlp_protobuf
from spanlab.formats.intake import Intake
from spanlab.formats.problems import FormatError
from spanlab.formats.signals import Signal
from spanlab.formats.values import MAX_RECORD_BYTES
from spanlab.model import StoreError
from spanlab.reports.text import counted
from spanlab.store import Store

MAX_REQUEST_BYTES = MAX_RECORD_BYTES
MAX_WAITING_REQUESTS = 256
# One request of the largest size, or what the store can take within a sender's time-out of ten seconds.
MAX_WAITING_BYTES = MAX_REQUEST_BYTES
RETRY_SECONDS = 1

_REPEAT_SECONDS = 10


class Refusal(Exception):
    """None of the request was stored."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def too_large() -> Refusal:
    message = f"the request is over {MAX_REQUEST_BYTES // 2**20} MiB, uncompressed; send smaller batches"
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


@dataclass(frozen=True, slots=True)
class Receipt:
    """All of the request is stored but `rejected` records, which must not be sent again."""

    rejected: int = 0
    reason: str = ""

    def to_protobuf(self) -> bytes:
        if not self.rejected:
            return b""
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

        # Both signals' responses have the same fields under other names.
        response = ExportTraceServiceResponse()
        response.partial_success.rejected_spans, response.partial_success.error_message = self.rejected, self.reason
        return response.SerializeToString()


class Receiver:
    def __init__(self, store: Store, on_problem: Callable[[str], None] = lambda _: None) -> None:
        self.stored = 0
        # The second decodes while the first waits for the store. More would only contend for the interpreter.
        self.workers = ThreadPoolExecutor(2, "spanlab-receiver")
        self._store = store
        self._on_problem = on_problem
        self._lock = threading.Lock()
        self._requests = self._bytes = 0
        self._told: dict[HTTPStatus, float] = {}

    @contextmanager
    def admitted(self) -> Iterator[Callable[[int], None]]:
        """A place in the queue, and a function that makes room for more of the body. Either may refuse as busy."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            with self._lock:
                if self._requests > MAX_WAITING_REQUESTS or self._bytes + size > MAX_WAITING_BYTES:
                    raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the receiver is busy; send it again shortly")
                self._bytes += size
            held += size

        with self._lock:
            self._requests += 1
        try:
            hold(0)
            yield hold
        finally:
            with self._lock:
                self._requests -= 1
                self._bytes -= held

    def accept(self, signal: Signal, body: bytes, *, is_json: bool = False) -> Receipt:
        """Returns when the records are committed. Raises Refusal."""
        intake = Intake()
        try:
            if is_json:
                otlp_json.read_request(body, intake)
            else:
                (otlp_protobuf.read_spans if signal == "traces" else otlp_protobuf.read_logs)(body, intake)
        except FormatError as error:
            raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
        batch = intake.take()
        if batch.spans or batch.logs:
            try:
                added = self._store.add(batch)
            except StoreError as error:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
            with self._lock:
                self.stored += added.spans
        elif intake.rejected:
            # The official exporters log an error for this, and nothing for a partial success.
            raise Refusal(HTTPStatus.BAD_REQUEST, intake.rejected[0])

        if intake.rejected:
            self._tell(HTTPStatus.OK, f"Left out {counted(len(intake.rejected), 'record')}: {intake.rejected[0]}")
        if left_out := len(intake.rejected) + intake.unlinked_logs:
            return Receipt(left_out, (intake.rejected or ["only log records that belong to a span are kept"])[0])
        return Receipt()

    def refused(self, refusal: Refusal) -> None:
        self._tell(refusal.status, f"Refused a request ({refusal.status.value}): {refusal}")

    def close(self) -> None:
        self.workers.shutdown()

    def _tell(self, topic: HTTPStatus, message: str) -> None:
        """Many senders hide their failures, so the operator hears of them here, though not of every one."""
        now = time.monotonic()
        if now >= self._told.get(topic, now):
            self._told[topic] = now + _REPEAT_SECONDS
            self._on_problem(message)
