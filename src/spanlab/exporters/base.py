"""The part that all of spanlab's exporters share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanlab.exporters.policy import Patterns, current_redactor
from spanlab.exporters.problems import describe, report
from spanlab.formats import from_sdk
from spanlab.model import Batch
from spanlab.model.errors import StoreBusyError
from spanlab.redaction import Redactor


class BatchExporter(SpanExporter, ABC):
    """A standard SpanExporter whose subclass is given redacted spans, and may raise when it cannot write them.

    `redact` and `capture_content=False` hide more from this exporter than the process hides from all of them.
    """

    local: ClassVar[bool] = True
    """Writes to this machine, so it is worth waiting for and still works after `shutdown`."""

    fed_by: tuple[Callable[[], object], ...] = ()
    """For each of spanlab's processors in front of this exporter, a function that waits for its queue."""

    _own_redactor: Redactor | None = None

    def __init__(self, *, redact: Patterns = (), capture_content: bool = True) -> None:
        if redact or not capture_content:
            self._own_redactor = Redactor(redact, capture_content)

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Called from one thread or from several at once."""

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        written = self.export_redacted(current_redactor().batch(from_sdk(spans)))
        return SpanExportResult.SUCCESS if written else SpanExportResult.FAILURE

    def export_redacted(self, batch: Batch, *, patient: bool = False) -> bool:
        """The way in for spanlab's own processor, which converts and redacts once for all its exporters.

        On a thread that holds up nothing else it is `patient`, and outlasts a store that is busy being pruned.
        """
        while True:
            try:
                self.write(self._own_redactor.batch(batch) if self._own_redactor else batch)
            except Exception as error:
                if not (patient and isinstance(error, StoreBusyError)):
                    report(repr(self), f"spans are not being recorded by {self!r}. {describe(error)}")
                    return False
                report(f"{self!r} busy", f"spans are waiting for {self!r}. {describe(error)}")
                time.sleep(0.1)  # so that a fork, which needs the connection, gets a turn
            else:
                return True

    def catch_up(self) -> None:
        """For an exporter that is read from memory: wait for the spans that have ended and are on their way."""
        for wait in self.fed_by:
            wait()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        """Nothing is held open, unless a subclass says so."""

    def __repr__(self) -> str:
        return type(self).__name__

    def __getstate__(self) -> dict[str, object]:
        """A spawned worker gets a pickled copy, behind a processor of its own."""
        return {**vars(self), "fed_by": ()}


def name_of(exporter: object) -> str:
    """Another library's repr may show its headers."""
    return repr(exporter) if isinstance(exporter, BatchExporter) else type(exporter).__name__
