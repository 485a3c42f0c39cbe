"""Model calls and agent runs as pydantic-evals cases."""

import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from spanlab.exporters.base import BatchExporter
from spanlab.exporters.dataset_rows import EXPERIMENT, DatasetRow, DatasetStats, Level, RowMaker
from spanlab.exporters.policy import Patterns, current_redactor
from spanlab.formats import from_sdk
from spanlab.model import Batch, RawSpan, Span, SpanKey, Trace, UsageError

if TYPE_CHECKING:
    from pydantic_evals import Dataset


class DatasetExporter(BatchExporter):
    """Keeps spans in memory. Rows are worked out when they are read, since a later span may repeat an earlier call."""

    def __init__(
        self, *, level: Level = "call", tool_calls: bool = False, redact: Patterns = (), capture_content: bool = True
    ) -> None:
        super().__init__(redact=redact, capture_content=capture_content)
        self._maker = RowMaker(level, tool_calls)
        self._lock = threading.Lock()
        self._spans: dict[SpanKey, RawSpan] = {}
        self._snapshot: tuple[int, tuple[DatasetRow, ...], DatasetStats] = 0, (), DatasetStats()

    def write(self, batch: Batch) -> None:
        with self._lock:
            self._spans.update(((raw.trace_id, raw.span_id), raw) for raw in batch.spans)

    @property
    def rows(self) -> tuple[DatasetRow, ...]:
        """An immutable snapshot, oldest first. Under OpenTelemetry's own batching processor, flush first."""
        return self._current()[1]

    @property
    def stats(self) -> DatasetStats:
        return self._current()[2]

    def to_dataset(self, name: str = "spanlab") -> Dataset[Any, Any, Any]:
        return to_dataset(self.rows, name=name)

    def clear(self) -> None:
        with self._lock:
            self._spans, self._snapshot = {}, (0, (), DatasetStats())

    def _current(self) -> tuple[int, tuple[DatasetRow, ...], DatasetStats]:
        from spanlab.store import to_traces

        self.catch_up()
        with self._lock:
            held, snapshot = self._spans, self._snapshot
            if snapshot[0] == len(held):
                return snapshot
            spans = list(held.values())
        # Reading is slow, and must not hold up the processor that exports.
        maker = RowMaker(self._maker.level, self._maker.tool_calls)
        snapshot = len(spans), tuple(maker.rows(to_traces(Batch(spans)))), maker.stats
        with self._lock:
            if self._spans is held:
                self._snapshot = snapshot
        return snapshot


def to_dataset(
    rows_or_spans: Trace | Iterable[DatasetRow | Span | Trace | ReadableSpan],
    name: str = "spanlab",
    *,
    level: Level = "call",
    tool_calls: bool = False,
) -> Dataset[Any, Any, Any]:
    """A dataset of an exporter's rows, of spans or traces from a store, or of OpenTelemetry's own finished spans."""
    from spanlab.exporters.dataset_cases import build_dataset

    given = [rows_or_spans] if isinstance(rows_or_spans, Trace) else list(rows_or_spans)
    if wrong := [item for item in given if not isinstance(item, (DatasetRow, Span, Trace, ReadableSpan))]:
        raise UsageError(f"to_dataset takes rows, spans or traces, not {type(wrong[0]).__name__}.")
    rows = [item for item in given if isinstance(item, DatasetRow)]
    rows += RowMaker(level, tool_calls).rows(_read(given))
    # Given alone, a comparison's runs were asked for. Among others, a loser's answers would become expected outputs.
    rows = [row for row in rows if EXPERIMENT not in row.source.tags] or rows
    return build_dataset({row.name: row for row in rows}.values(), name)


def _read(given: list[Any]) -> Iterator[Span | Trace]:
    yield from (item for item in given if isinstance(item, (Span, Trace)))
    if unread := [item for item in given if isinstance(item, ReadableSpan)]:
        from spanlab.store import to_traces

        yield from to_traces(current_redactor().batch(from_sdk(unread)))
