"""A spool in front of OpenTelemetry's own OTLP exporters, which drop a batch when the collector is down."""

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanlab.exporters.problems import report
from spanlab.exporters.spool import address_of
from spanlab.exporters.spooling import SpoolingExporter, TryLater
from spanlab.formats import to_sdk
from spanlab.model import Batch

_REFUSALS = 3


def is_official(exporter: object) -> bool:
    return type(exporter).__module__.startswith("opentelemetry.exporter.otlp.proto.")


def spooled(exporter: SpanExporter) -> SpanExporter:
    """Any other exporter comes back as it is, and so does one that does not show where it sends."""
    if is_official(exporter):
        # Newer releases of the HTTP one keep their settings in a client.
        for holder in (exporter, getattr(exporter, "_client", None)):
            if hasattr(holder, "_endpoint") and hasattr(holder, "_headers"):
                return _Spooled(exporter, address_of(vars(holder)["_endpoint"], dict(vars(holder)["_headers"])))
    return exporter


class _Spooled(SpoolingExporter):
    """The exporter itself still sends, so its session, credentials and channel options all apply."""

    sends_otlp = True

    def __init__(self, exporter: SpanExporter, address: str) -> None:
        self.exporter = exporter
        self._refusals = 0
        super().__init__(address)

    def deliver(self, batch: Batch) -> None:
        if not self._accepts(batch):
            # It does not say why it failed. A collector that takes an empty request is up, and objects to this batch.
            self._refusals = self._refusals + 1 if not self._stopped and self._accepts(Batch()) else 0
            if self._refusals < _REFUSALS:
                raise TryLater("The export failed.")
            self.spool.count_dropped(len(batch.spans))
            report(f"{self!r} refused", f"spans were refused by the collector of {self!r}, and are dropped.")
        self._refusals = 0

    def _accepts(self, batch: Batch) -> bool:
        return self.exporter.export([to_sdk(span) for span in batch.spans]) is SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        if not self._stopped:
            super().shutdown()
            self.exporter.shutdown()

    def __repr__(self) -> str:
        return type(self.exporter).__name__
