"""Sends batches to a collector, and accounts for every record in them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic, sleep
from urllib.parse import urlsplit

from spanlab.exporters.otlp_answers import Answer, Transport
from spanlab.exporters.otlp_settings import GRPC, Destination
from spanlab.exporters.problems import report
from spanlab.exporters.spooling import back_off
from spanlab.formats.otlp_protobuf_writer import Request, to_otlp_requests
from spanlab.formats.signals import Signal
from spanlab.model import Batch
from spanlab.redaction import Redactor

MAX_REQUEST_BYTES = 2 * 2**20
"""Half of what gRPC servers take by default. A collector that takes less makes the sender halve it."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Records that the collector did not accept."""

    signal: Signal
    count: int
    answer: Answer
    batch: Batch
    """The request that held them."""


class Sender:
    """For one thread. Each request is tried again for up to `patience` seconds, where the specification allows it."""

    def __init__(
        self,
        *destinations: Destination,
        patience: float = 0,
        on_wait: Callable[[str, float], None] = lambda _reason, _seconds: None,
    ) -> None:
        self.destinations = {to.signal: to for to in destinations}
        self._patience, self._on_wait = patience, on_wait
        self._transports: dict[Signal, Transport] = {}
        self._max_bytes = MAX_REQUEST_BYTES

    def send(self, batch: Batch) -> list[Failure]:
        failures: list[Failure] = []
        stopped: dict[Signal, Answer] = {}
        pending = deque(to_otlp_requests(batch, self._max_bytes))
        while pending:
            request = pending.popleft()
            size = len(request.batch.spans) + len(request.batch.logs)
            answer = stopped.get(request.signal) or self._insist(request)
            if answer.outcome == "too large" and size > 1:
                self._max_bytes = min(self._max_bytes, len(request.body) // 2)
                pending.extendleft(reversed(list(to_otlp_requests(request.batch, self._max_bytes))))
                continue
            stopped |= dict.fromkeys(self.stopped_by(request.signal, answer), answer)
            if count := min(answer.rejected, size) if answer.outcome == "accepted" else size:
                failures.append(Failure(request.signal, count, answer, request.batch))
            elif answer.reason:
                warning = self.explain(Failure(request.signal, 0, answer, request.batch))
                report("collector's warning", f"the collector took everything, with a warning. {warning}.")
        return failures

    def stopped_by(self, signal: Signal, answer: Answer) -> list[Signal]:
        """The signals whose other requests would get this answer too. A server that is down is down for both."""
        if answer.outcome == "later":
            server = urlsplit(self.destinations[signal].url).netloc
            return [other for other, to in self.destinations.items() if urlsplit(to.url).netloc == server]
        return [signal] if answer.outcome in ("closed", "astray") else []

    def explain(self, failure: Failure) -> str:
        return f"{self.destinations[failure.signal]}: {self._quotable(failure.signal, failure.answer.reason)}"

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()

    def _insist(self, request: Request) -> Answer:
        if request.signal not in self._transports:
            self._transports[request.signal] = _transport(self.destinations[request.signal])
        deadline, failed = monotonic() + self._patience, 0
        while (answer := self._transports[request.signal].send(request)).outcome == "later":
            failed += 1
            # A collector that names a delay is alive. One that is not there at all is given up on sooner.
            delay = max(answer.delay or 0, back_off(failed))
            if monotonic() + delay > deadline or (answer.delay is None and failed > 4):
                break
            self._on_wait(self._quotable(request.signal, answer.reason), delay)
            sleep(delay)
        return answer

    def _quotable(self, signal: Signal, reason: str) -> str:
        """A collector may quote the key that it refused."""
        for value in self.destinations[signal].headers.values():
            if len(secret := value.rpartition(" ")[2]) >= 8:
                reason = reason.replace(secret, "...")
        return Redactor().text(" ".join(reason[:4000].split()))[:300].rstrip(".") or "no reason was given"


def _transport(to: Destination) -> Transport:
    if to.protocol == GRPC:
        from spanlab.exporters.otlp_grpc import GRPCTransport

        return GRPCTransport(to)
    from spanlab.exporters.otlp_http import HTTPTransport

    return HTTPTransport(to)
