"""`instrument()`, `attach()` and `flush()`."""

import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace.export import SpanExporter

from spanlab.config import find_store, is_url
from spanlab.exporters.policy import Patterns, adjust_redaction, usable_config, use_redactor
from spanlab.exporters.problems import describe, forget_reports, report
from spanlab.exporters.sqlite import SQLiteExporter
from spanlab.model import SpanlabError, UsageError
from spanlab.sdk import callbacks
from spanlab.sdk.clients import (
    enable_clients,
    end_open_calls,
    end_open_streams,
    instrument_clients,
    uninstrument_clients,
)
from spanlab.sdk.delivery import exits
from spanlab.sdk.delivery.forwarding import forward_if_asked
from spanlab.sdk.delivery.processor import ExportProcessor
from spanlab.sdk.delivery.workers import forget_workers, hand_to_workers
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.origin import join_outer_process
from spanlab.sdk.provider import CurrentProvider, ensure_provider, forget_providers, join, providers


@dataclass
class _Setup:
    store: SpanExporter | None = None
    exporters: list[SpanExporter] = field(default_factory=list)
    inherited: bool = False
    """The exporters are those of the process that spawned this one."""
    attached: list[ExportProcessor] = field(default_factory=list)
    store_variable: str | None = None
    """What SPANLAB_STORE was before."""


_setup = _Setup()
_lock = threading.RLock()
_CURRENT = CurrentProvider()


def instrument(
    store: str | os.PathLike[str] | None = None,
    *,
    exporters: Iterable[SpanExporter] = (),
    tracer_provider: trace.TracerProvider | None = None,
    capture_content: bool | None = None,
    redact: Patterns = (),
) -> None:
    """Record OpenAI and Anthropic calls, and every other span of the program, in the store and in `exporters`.

    A second call changes only what it names: it moves the store, and adds exporters and patterns.
    """
    exporters = _checked(exporters)
    with _lock:
        for earlier in filter(None, [OBSERVER.export, *_setup.attached]):
            if redact or capture_content is not None:
                earlier.drain()  # spans that have ended are redacted by the settings that they ended under
        adjust_redaction(redact, capture_content)
        if tracer_provider is not None:
            providers.chosen = _joinable(tracer_provider)
        processor = _record_in(store)
        if exporters and _setup.inherited:
            # A worker that names exporters is repeating its parent's set-up, and each span would go out twice.
            while _setup.exporters:
                processor.remove(_setup.exporters.pop())
            _setup.inherited = False
        _setup.exporters += [lane.exporter for lane in map(processor.add, exporters) if lane]
        instrument_clients(_CURRENT)
        hand_to_workers(_instrument_worker, str(OBSERVER.store), _setup.exporters)


def _instrument_worker(location: str, content: bool, patterns: Patterns, exporters: Iterable[SpanExporter]) -> None:
    has_its_own = bool(_setup.exporters)
    instrument(location, exporters=() if has_its_own else exporters, capture_content=content, redact=patterns)
    _setup.inherited = not has_its_own


def attach(provider: trace.TracerProvider, *exporters: SpanExporter) -> None:
    """Send a provider's spans to any exporters, redacted, through a processor that loses none in a burst or at exit."""
    joinable, checked = _joinable(provider), _checked(exporters)
    with _lock:
        join(provider)
        providers.attached = provider
        taken = {id(lane.given) for p in _setup.attached if p.source is provider for lane in p.lanes}
        processor = ExportProcessor([exporter for exporter in checked if id(exporter) not in taken], provider)
        _setup.attached.append(processor)
        exits.before_exit(end_open_calls)
        joinable.add_span_processor(processor)


def flush(timeout: float = 30.0) -> bool:
    """Wait until the spans that have ended are written. False if that took too long, or any since the last were not."""
    return exits.flush_all(timeout)


def ensure_store() -> None:
    """For `wrap()`, which has to work alone: record in the default store, unless spans already go somewhere."""
    with _lock:
        if not _setup.attached:
            _record_in(None)


def trace_clients() -> None:
    """What a capture needs: a provider, and the hooks with which model clients are traced inside one."""
    ensure_provider()
    enable_clients()


def reset() -> None:
    """Write what is queued, and undo `instrument()`, `attach()` and the callbacks. Meant for tests."""
    global _setup
    with _lock:
        end_open_streams()
        for processor in filter(None, [OBSERVER.export, *_setup.attached]):
            processor.stop()
        if OBSERVER.store is not None and os.environ.get("SPANLAB_STORE") == OBSERVER.store:
            del os.environ["SPANLAB_STORE"]
            os.environ.update({"SPANLAB_STORE": _setup.store_variable} if _setup.store_variable else {})
        OBSERVER.export, OBSERVER.store, _setup = None, None, _Setup()
        forget_workers()
        callbacks.registered.clear()
        uninstrument_clients()
        use_redactor(None)
        forget_providers()
        forget_reports()
        exits.forget()


def _record_in(store: str | os.PathLike[str] | None) -> ExportProcessor:
    location = find_store(store or OBSERVER.store, usable_config())
    processor = OBSERVER.export
    if processor is None:
        processor = OBSERVER.export = ExportProcessor()
        _setup.store_variable = os.environ.get("SPANLAB_STORE")
        _move_store(processor, location)
        forward_if_asked(processor)
        exits.before_exit(end_open_calls)
        join_outer_process()
    elif location != OBSERVER.store:
        _move_store(processor, location)
    ensure_provider()
    return processor


def _move_store(processor: ExportProcessor, location: str) -> None:
    os.environ["SPANLAB_STORE"] = location  # child processes, and `open_store()` here, find the same one
    if _setup.store is not None:
        processor.remove(_setup.store)
    OBSERVER.store, _setup.store = location, _store_exporter(location)
    if _setup.store is not None:
        processor.add(_setup.store)


def _store_exporter(location: str) -> SpanExporter | None:
    if not is_url(location):
        return SQLiteExporter(location)
    try:
        from spanlab.exporters.clickhouse import ClickHouseExporter

        return ClickHouseExporter(location)
    except (SpanlabError, ImportError, OSError) as error:
        report("store", f"spans are not being stored. {describe(error)}")
        return None


def _joinable(provider: Any) -> Any:
    if not hasattr(provider, "add_span_processor"):
        raise UsageError(
            f"A {type(provider).__name__} takes no span processors. Give an opentelemetry.sdk.trace.TracerProvider."
        )
    return provider


def _checked(exporters: Any) -> list[SpanExporter]:
    given = list(exporters) if isinstance(exporters, Iterable) else [exporters]
    for exporter in given:
        if isinstance(exporter, type) or not hasattr(exporter, "export"):
            raise UsageError(f"{exporter!r} is not a SpanExporter. Give an instance, such as JSONLExporter(path).")
    return given
