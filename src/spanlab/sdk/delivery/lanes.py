"""One exporter's own thread and queue, so that a slow or dead exporter holds up no other."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanlab.exporters.base import BatchExporter, name_of
from spanlab.exporters.official import spooled
from spanlab.exporters.problems import describe, report
from spanlab.model import Batch, RawSpan

MAX_BACKLOG = 256 * 1024 * 1024
"""Roughly the bytes of spans that wait for one exporter. Past this they are dropped, for that exporter alone."""
BATCH_SPANS, BATCH_BYTES = 512, 2 * 1024 * 1024
"""Batches are split by size too, because gRPC collectors refuse a message over 4 MiB."""
LOCAL_PATIENCE, REMOTE_PATIENCE = 10.0, 2.0
"""The seconds for which an exporter is waited for while it finishes nothing."""


class Receipt:
    """Signed once all that was queued before it is done.

    Queues here are SimpleQueues because a signal handler or a finaliser may use one that its thread is already in.
    """

    def __init__(self, then: Callable[[], object] | None = None) -> None:
        self.then = then
        self.failed = False
        self._signed: SimpleQueue[None] = SimpleQueue()

    def sign(self) -> None:
        self._signed.put(None)

    def wait(self, seconds: float) -> bool:
        try:
            self._signed.get(timeout=0 if sys.is_finalizing() else max(seconds, 0))  # by then no other thread runs
        except Empty:
            return False
        return True


@dataclass(frozen=True, slots=True)
class Parcel:
    batch: Batch
    size: int


def start_thread(name: str, work: Callable[[], None]) -> None:
    def run() -> None:
        attach(Context({_SUPPRESS_INSTRUMENTATION_KEY: True}))  # an exporter's own requests are not traced
        work()

    threading.Thread(target=run, name=f"spanlab-{name}", daemon=True).start()


class Lane:
    """Each counter is written by one thread only."""

    def __init__(self, exporter: SpanExporter) -> None:
        self.given = exporter
        self.exporter = spooled(exporter)
        self.name = name_of(exporter)
        self.local = isinstance(self.exporter, BatchExporter) and self.exporter.local
        self.patience = LOCAL_PATIENCE if self.local else REMOTE_PATIENCE
        self.start()

    def start(self) -> None:
        """Also called in a forked child, which has no threads and leaves what was queued to its parent."""
        self._queue: SimpleQueue[Parcel | Receipt | None] = SimpleQueue()
        self.busy = threading.Lock()
        self.lagging = False
        """Waiting for it was given up, until it catches up."""
        self._spans_in = self._spans_out = self._bytes_in = self._bytes_out = 0
        self._last_progress = time.monotonic()
        self.overflowed = self.failed = 0
        start_thread(type(self.exporter).__name__, self._work)

    @property
    def backlog(self) -> int:
        return self._bytes_in - self._bytes_out

    @property
    def waiting(self) -> int:
        return self._spans_in - self._spans_out

    @property
    def lost(self) -> dict[str, int]:
        """By cause, once nothing more is to be waited for."""
        causes = {"it failed": self.failed, "it could not keep up": self.overflowed, "it hung": self.waiting}
        return {cause: count for cause, count in causes.items() if count}

    @property
    def written(self) -> int:
        return self._spans_out - self.failed

    def offer(self, parcel: Parcel) -> None:
        if self.backlog > MAX_BACKLOG:
            self.overflowed += len(parcel.batch.spans)
            report(f"{self.name} overflow", f"{self.name} cannot keep up, so spans are being dropped for it.")
            return
        if not self.waiting:
            self._last_progress = time.monotonic()
        self._spans_in += len(parcel.batch.spans)
        self._bytes_in += parcel.size
        self._queue.put(parcel)

    def ask(self, then: Callable[[], object] | None = None) -> Receipt:
        receipt = Receipt(then)
        self._queue.put(receipt)
        return receipt

    def wait_while_it_works(self, receipt: Receipt, deadline: float) -> bool:
        """Wait until the deadline, or until the exporter has finished nothing for longer than its patience."""
        asked = time.monotonic()
        while True:
            since = self._last_progress if self.waiting else max(asked, self._last_progress)
            left = min(deadline, since + self.patience) - time.monotonic()
            if receipt.wait(left):
                return True
            if left <= 0 or sys.is_finalizing():
                return False

    def stop(self) -> None:
        self._queue.put(None)

    def _work(self) -> None:
        for item in self._merged():
            with self.busy:
                if isinstance(item, Parcel):
                    if self._guarded(self._send, item.batch) is not True:
                        self.failed += len(item.batch.spans)
                    self._last_progress = time.monotonic()
                    self._spans_out += len(item.batch.spans)
                    self._bytes_out += item.size
                elif item.then:
                    item.failed = self._guarded(item.then) is False
            self.lagging = self.lagging and self.waiting > 0
            if isinstance(item, Receipt):
                item.sign()

    def _merged(self) -> Iterator[Parcel | Receipt]:
        """Small batches that have piled up go as one, or an exporter with a long round trip would never catch up."""
        spans: list[RawSpan] = []
        size = 0
        while True:
            item = self._queue.get()
            fits = isinstance(item, Parcel) and size + item.size <= BATCH_BYTES and len(spans) < BATCH_SPANS
            if spans and not fits:
                yield Parcel(Batch(spans), size)
                spans, size = [], 0
            if item is None:
                return
            if isinstance(item, Receipt):
                yield item
                continue
            spans += item.batch.spans
            size += item.size
            if self._queue.empty():
                yield Parcel(Batch(spans), size)
                spans, size = [], 0

    def _send(self, batch: Batch) -> bool:
        if isinstance(self.exporter, BatchExporter):
            return self.exporter.export_redacted(batch, patient=True)
        from spanlab.formats import to_sdk

        return self.exporter.export([to_sdk(span) for span in batch.spans]) is not SpanExportResult.FAILURE

    def _guarded(self, action: Callable[..., object], *arguments: object) -> object:
        try:
            return action(*arguments)
        except Exception as error:
            report(self.name, f"spans are not being recorded by {self.name}. {describe(error)}")
            return False
