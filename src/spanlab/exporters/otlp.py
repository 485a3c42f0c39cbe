"""Forwards spans to a collector, through a spool."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from spanlab.exporters.otlp_settings import destination
from spanlab.exporters.policy import Patterns
from spanlab.exporters.problems import report
from spanlab.exporters.spool import MAX_BYTES, address_of
from spanlab.exporters.spooling import SpoolingExporter, TryLater
from spanlab.model import Batch

if TYPE_CHECKING:
    from spanlab.exporters.otlp_sender import Sender

_KEPT = ("later", "astray")


class OTLPExporter(SpoolingExporter):
    """What is not given comes from the standard OTEL_EXPORTER_OTLP_* variables. Raises ConfigError."""

    sends_otlp = True

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        protocol: str | None = None,
        headers: Mapping[str, str] | None = None,
        spool: str | os.PathLike[str] | None = None,
        max_spool_bytes: int = MAX_BYTES,
        redact: Patterns = (),
        capture_content: bool = True,
    ) -> None:
        self._to = destination("traces", endpoint, protocol, headers)
        self._logs_to = destination("logs", endpoint, protocol, headers)
        self._sender: Sender | None = None
        address = address_of(self._to.url, self._to.headers)
        super().__init__(
            address, spool=spool, max_spool_bytes=max_spool_bytes, redact=redact, capture_content=capture_content
        )

    def deliver(self, batch: Batch) -> None:
        if self._sender is None:
            from spanlab.exporters.otlp_sender import Sender

            self._sender = Sender(self._to, self._logs_to)
        failures = self._sender.send(batch)
        later = [failure for failure in failures if failure.answer.outcome in _KEPT]
        for failure in failures:
            # The specification forbids sending these again.
            if failure.answer.outcome not in _KEPT:
                self.spool.count_dropped(failure.count if failure.signal == "traces" else 0)
                report(f"{self!r} refused", f"spans were refused, and are dropped. {self._sender.explain(failure)}.")
        if later:
            left = Batch([s for f in later for s in f.batch.spans], [r for f in later for r in f.batch.logs])
            untouched = (len(left.spans), len(left.logs)) == (len(batch.spans), len(batch.logs))
            raise TryLater(f"{self._sender.explain(later[0])}.", None if untouched else left, later[0].answer.delay)

    def forget_connections(self) -> None:
        self._sender = None

    def shutdown(self) -> None:
        super().shutdown()
        if self._sender and self._delivering.acquire(blocking=False):
            self._sender.close()
            self._delivering.release()

    def __repr__(self) -> str:
        return f"the collector at {self._to}"
