"""The span processor that loses nothing: a burst makes the program wait briefly, and any drop is counted.

Ended spans go on one queue. One thread converts and redacts them, and hands each batch to every exporter's lane.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter

from spanlab.exporters.base import BatchExporter
from spanlab.exporters.policy import current_redactor
from spanlab.exporters.problems import describe, report
from spanlab.formats import from_sdk
from spanlab.model import Batch
from spanlab.sdk.delivery import exits
from spanlab.sdk.delivery.lanes import BATCH_BYTES, BATCH_SPANS, LOCAL_PATIENCE, Lane, Parcel, Receipt, start_thread
from spanlab.sdk.delivery.losses import report_loss

LINGER = 0.1
"""The seconds for which a span waits for others to share its batch."""
_CROWDED_SPANS, _CROWDED_BYTES = 2048, 16 * 1024 * 1024
_SPAN_OVERHEAD = 1000
_DRAIN_SECONDS = 30.0


class ExportProcessor(SpanProcessor):
    def __init__(self, exporters: Iterable[SpanExporter] = (), source: object = None) -> None:
        self.source = source
        self.lanes: tuple[Lane, ...] = ()
        self.retired: list[Lane] = []
        self._closed = False
        self._unreadable = self._lost = 0
        self._start()
        for exporter in exporters:
            self.add(exporter)
        exits.watch(self)

    def add(self, exporter: SpanExporter) -> Lane | None:
        """None if it is here already."""
        if any(lane.given is exporter for lane in self.lanes):
            return None
        lane = Lane(exporter)
        self.lanes += (lane,)
        if isinstance(exporter, BatchExporter):
            exporter.fed_by += (lambda: self._wait_for([lane] if lane in self.lanes else [], _DRAIN_SECONDS),)
        return lane

    def remove(self, exporter: SpanExporter) -> None:
        self.drain()
        self._retire([lane for lane in self.lanes if lane.given is exporter])

    def on_end(self, span: ReadableSpan) -> None:
        if not span.context.trace_flags.sampled:
            return
        if self._writer == threading.get_ident():
            self._written.append(span)
        else:
            self.put(span)

    def put(self, item: ReadableSpan | Callable[[], None]) -> None:
        """A function is run on the processor's thread, and the spans that it ends take its place in the queue."""
        if self._stopped:
            return
        self._queue.put(item)
        if self._crowded or self._queue.qsize() > _CROWDED_SPANS or self._closed or exits.may_end_unannounced():
            self._catch_up()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """True when every exporter has taken every span since the last flush."""
        deadline = time.monotonic() + timeout_millis / 1000
        done = self._hand_over(deadline)
        receipts = [lane.ask(lane.exporter.force_flush) for lane in self.lanes]
        for receipt in receipts:
            done &= receipt.wait(deadline - time.monotonic()) and not receipt.failed
        lost_before, self._lost = self._lost, self._unreadable + sum(n.failed + n.overflowed for n in self.lanes)
        return done and self._lost <= lost_before

    def drain(self, seconds: float = _DRAIN_SECONDS) -> None:
        """Wait for each exporter for as long as it keeps working, up to `seconds` in all."""
        self._wait_for(self.lanes, seconds)

    def _wait_for(self, lanes: Iterable[Lane], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._hand_over(deadline)
        for lane, receipt in [(lane, lane.ask()) for lane in lanes]:
            lane.wait_while_it_works(receipt, deadline)

    def shutdown(self, seconds: float = _DRAIN_SECONDS) -> None:
        """Exit handlers that run later may still end spans, which local exporters then write one by one."""
        if self._closed:
            return
        self.drain(seconds)
        self._closed = True
        if self._unreadable:
            report_loss(self._unreadable, "any exporter", "they could not be read")
        self._retire([lane for lane in self.lanes if not lane.local])
        self._shut_down(self.lanes)

    def stop(self) -> None:
        """Shut down and end the threads."""
        self.shutdown()
        for lane in self.lanes:
            lane.stop()
        self.lanes = ()
        self._queue.put(None)
        self._hurry.put(None)
        self._stopped = True

    def work_locks(self) -> list[threading.Lock]:
        return [self._busy, *(lane.busy for lane in self.lanes if lane.local)]

    def restart_in_child(self) -> None:
        for lane in self.lanes:
            lane.start()
        self._start()

    def _start(self) -> None:
        self._queue: SimpleQueue[ReadableSpan | Callable[[], None] | Receipt | None] = SimpleQueue()
        self._writer: int | None = None
        self._written: list[ReadableSpan] = []
        self._hurry: SimpleQueue[None] = SimpleQueue()
        self._busy = threading.Lock()
        self._crowded = self._stopped = False
        self._unreadable = self._lost = 0
        start_thread("processor", self._work)

    def _retire(self, lanes: list[Lane]) -> None:
        self.lanes = tuple(lane for lane in self.lanes if lane not in lanes)
        self.retired += lanes
        self._shut_down(lanes)
        for lane in lanes:
            lane.stop()

    @staticmethod
    def _shut_down(lanes: Iterable[Lane]) -> None:
        deadline = time.monotonic() + LOCAL_PATIENCE
        for lane, receipt in [(lane, lane.ask(lane.exporter.shutdown)) for lane in lanes]:
            if not lane.waiting:
                lane.wait_while_it_works(receipt, deadline)
            if lost := lane.lost:
                report_loss(sum(lost.values()), lane.name, " and ".join(lost))

    def _hand_over(self, deadline: float) -> bool:
        """Wait until every span that has ended is in the lanes."""
        if self._stopped:
            return True
        receipt = Receipt()
        self._queue.put(receipt)
        self._hurry.put(None)
        return receipt.wait(deadline - time.monotonic())

    def _catch_up(self) -> None:
        if threading.current_thread().name.startswith("spanlab-"):
            return  # an exporter or a finaliser ended a span on a thread that would be waiting for itself
        self._hand_over(time.monotonic() + LOCAL_PATIENCE)
        self._crowded = False
        began = time.monotonic()
        for lane, receipt in [(lane, lane.ask()) for lane in self.lanes if not lane.lagging]:
            if not receipt.wait(began + lane.patience - time.monotonic()):
                lane.lagging = True

    def _work(self) -> None:
        spans: list[ReadableSpan | Callable[[], None]] = []
        while (item := self._queue.get()) is not None:
            if not isinstance(item, Receipt):
                if not spans and self._queue.qsize() < BATCH_SPANS:
                    with suppress(Empty):
                        self._hurry.get(timeout=LINGER)
                spans.append(item)
                if len(spans) < BATCH_SPANS and not self._queue.empty():
                    continue
            with self._busy:
                self._dispatch(self._ended(spans))
            spans = []
            if isinstance(item, Receipt):
                item.sign()

    def _ended(self, items: list[ReadableSpan | Callable[[], None]]) -> list[ReadableSpan]:
        self._writer = threading.get_ident()
        for item in items:
            if not callable(item):
                self._written.append(item)
                continue
            try:
                item()
            except Exception as error:
                self._drop(error)
        self._writer = None
        spans, self._written = self._written, []
        return spans

    def _drop(self, error: Exception) -> None:
        self._unreadable += 1
        report("unreadable", f"a span could not be read, and was dropped. {describe(error)}")

    def _dispatch(self, spans: list[ReadableSpan]) -> None:
        try:
            parcels = list(_parcels(from_sdk(spans))) if spans else []
            # Before the slow part, during which a program that sends images could queue gigabytes more.
            self._crowded |= sum(parcel.size for parcel in parcels) > _CROWDED_BYTES
            parcels = [Parcel(current_redactor().batch(parcel.batch), parcel.size) for parcel in parcels]
        except Exception as error:
            if len(spans) > 1:
                for span in spans:
                    self._dispatch([span])
            else:
                self._drop(error)
            return
        for lane in self.lanes:
            for parcel in parcels:
                lane.offer(parcel)
            self._crowded |= lane.backlog > _CROWDED_BYTES and not lane.lagging


def _parcels(batch: Batch) -> Iterator[Parcel]:
    start = size = 0
    for index, span in enumerate(batch.spans):
        weight = _SPAN_OVERHEAD + span.text_length
        if size and size + weight > BATCH_BYTES:
            yield Parcel(Batch(batch.spans[start:index]), size)
            start, size = index, 0
        size += weight
    yield Parcel(Batch(batch.spans[start:]), size)
