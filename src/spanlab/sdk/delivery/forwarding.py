"""Forwarding to the collector that the standard OTEL_EXPORTER_OTLP_* variables name."""

import os
from collections.abc import Iterable

from spanlab.exporters.official import is_official
from spanlab.exporters.otlp import OTLPExporter
from spanlab.exporters.otlp_settings import endpoint_is_set
from spanlab.exporters.problems import report
from spanlab.model import Batch, ConfigError
from spanlab.sdk.delivery.processor import ExportProcessor
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.provider import current_provider, other_processors


def forwarding_is_on() -> bool:
    """Nothing is sent to OTLP's default address, which the user did not name."""
    wanted = os.getenv("OTEL_TRACES_EXPORTER", "").replace(",", " ").lower().split() or ["otlp"]
    return endpoint_is_set() and "otlp" in wanted


def forward_if_asked(processor: ExportProcessor) -> None:
    try:
        if forwarding_is_on():
            processor.add(_Forwarder())
    except ConfigError as error:
        report("forwarding", f"spans are not being forwarded. {error}")


class _Forwarder(OTLPExporter):
    sends_otlp = False  # or it would stand aside for itself

    def write(self, batch: Batch) -> None:
        # Asked each time, since a program may set up its provider long after `instrument()`.
        if not _program_forwards():
            super().write(batch)


def _program_forwards() -> bool:
    """A program with an OTLP exporter of its own already obeys the variables, and each span would arrive twice."""
    theirs = other_processors(current_provider())
    if theirs is None:
        return True
    exporters = [exporter for processor in [OBSERVER.export, *theirs] for exporter in _exporters(processor)]
    return any(getattr(exporter, "sends_otlp", False) or is_official(exporter) for exporter in exporters)


def _exporters(processor: object) -> Iterable[object]:
    if isinstance(processor, ExportProcessor):
        return [lane.given for lane in processor.lanes]
    return [getattr(processor, "span_exporter", None)]
