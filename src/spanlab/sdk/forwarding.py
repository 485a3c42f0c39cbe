"""Forwarding to the collector that the standard OTEL_EXPORTER_OTLP_* variables name."""

import os
from collections.abc import Iterable

from opentelemetry.sdk.trace.export import SpanExporter

from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.processor import ExportProcessor
from spanlab.sdk.provider import current_provider, other_processors


def collector_address() -> str | None:
    """Nothing is sent to OTLP's default address, which the user did not name."""
    chosen = os.getenv("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    address = os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    return address if address and "otlp" in chosen else None


def program_forwards() -> bool:
    """A program with an OTLP exporter of its own already obeys the variables, and would send each span twice."""
    theirs = other_processors(current_provider())
    if theirs is None:
        return True
    exporters = [exporter for processor in [OBSERVER.export, *theirs] for exporter in _exporters(processor)]
    return any(type(exporter).__module__.startswith("opentelemetry.exporter.otlp") for exporter in exporters)


def _exporters(processor: object) -> Iterable[object]:
    if isinstance(processor, ExportProcessor):
        return [lane.exporter for lane in processor.lanes]
    return [getattr(processor, "span_exporter", None)]


def exporter_from_environment() -> SpanExporter | None:
    return None
