"""Spans and traces as a store would give them back, with no store."""

from typing import TYPE_CHECKING

from spanlab import dialects
from spanlab.config import load_config
from spanlab.model import Batch, Span, SpanKey, Trace
from spanlab.pricing import Prices
from spanlab.store.counting import count_rows
from spanlab.store.derive import row_of
from spanlab.store.views import logs_by_span, mates, view

if TYPE_CHECKING:
    from spanlab.formats import Source


def to_spans(batch: Batch, prices: Prices | None = None) -> list[Span]:
    """The batch's spans as a store would give them back, duplicates included. The batch is already redacted."""
    logs = logs_by_span(batch.logs)
    spans: dict[SpanKey, Span] = {}
    for raw in batch.spans:
        if (key := (raw.trace_id, raw.span_id)) not in spans:
            spans[key] = dialects.read_span(raw, logs.get(key, ()))
    rows = count_rows(map(row_of, spans.values()), prices or Prices(load_config().prices))
    return [view(spans[key], row.counted, [spans[k] for k in mates(row.counted)]) for key, row in rows.items()]


def to_traces(batch: Batch, prices: Prices | None = None) -> list[Trace]:
    return Trace.group(to_spans(batch, prices))


def read_spans(source: Source) -> list[Span]:
    """The spans in any file or folder that `spanlab import` reads, redacted, oldest first, with each call once."""
    from spanlab.formats import read_batches
    from spanlab.redaction import Redactor

    config = load_config()
    batches = list(map(Redactor(config.redact, config.capture_content).batch, read_batches(source)))
    whole = Batch([raw for batch in batches for raw in batch.spans], [log for batch in batches for log in batch.logs])
    spans = [span for span in to_spans(whole, Prices(config.prices)) if span.duplicate_of is None]
    return sorted(spans, key=lambda span: span.raw.start_ns)
