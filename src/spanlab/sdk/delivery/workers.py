"""Tracing in multiprocessing's spawned workers, which skip `if __name__ == "__main__"` and so its `instrument()`."""

import multiprocessing
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.trace.export import SpanExporter

from spanlab.exporters.base import name_of
from spanlab.exporters.policy import Patterns, current_redactor
from spanlab.exporters.problems import describe, report

_Instrument = Callable[[str, bool, Patterns, Iterator[SpanExporter]], None]


@dataclass(frozen=True, slots=True)
class _Inheritance:
    """A worker is instrumented when it unpickles this."""

    instrument: _Instrument
    location: str
    exporters: Sequence[SpanExporter]

    def __reduce__(self) -> tuple[Any, ...]:
        redactor = current_redactor()
        settings = self.location, redactor.capture_content, redactor.patterns
        return _inherit, (self.instrument, settings, list(_pickled(self.exporters)))


def hand_to_workers(instrument: _Instrument, location: str, exporters: Sequence[SpanExporter]) -> None:
    _settings()["spanlab"] = _Inheritance(instrument, location, exporters)


def forget_workers() -> None:
    _settings().pop("spanlab", None)


def _settings() -> dict[str, object]:
    """multiprocessing hands this dictionary on to every process that it starts."""
    settings: dict[str, object] = vars(multiprocessing.current_process()).get("_config", {})
    return settings


def _inherit(instrument: _Instrument, settings: tuple[str, bool, Patterns], exporters: list[bytes]) -> object:
    instrument(*settings, _unpickled(exporters))
    return _settings()["spanlab"]


def _pickled(exporters: Sequence[SpanExporter]) -> Iterator[bytes]:
    """One by one, so that an exporter which cannot go stops neither the others nor the worker."""
    for exporter in exporters:
        try:
            yield pickle.dumps(exporter)
        except Exception:
            name = name_of(exporter)
            report(f"{name} in workers", f"{name} cannot be handed to worker processes, so it lacks their spans.")


def _unpickled(exporters: list[bytes]) -> Iterator[SpanExporter]:
    for exporter in exporters:
        try:
            yield pickle.loads(exporter)
        except Exception as error:
            report("inherited exporter", f"a worker process could not take over an exporter. {describe(error)}")
