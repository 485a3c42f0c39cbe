"""Canonical spans and traces: what a dialect reads, with the counts applied and a call's best facts in one place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from spanlab import dialects
from spanlab.config import load_config
from spanlab.model import Batch, Lazy, LogRecord, Prompt, Span, SpanKey, Trace
from spanlab.pricing import Prices
from spanlab.store.counting import count_rows
from spanlab.store.derive import row_of
from spanlab.store.rows import NANO, NOTHING, Count

if TYPE_CHECKING:
    from spanlab.formats import Source

_BORROWED = ("input", "output", "provider", "endpoint", "response_id", "finish_reason", "tool_call_id")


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


def read_spans(source: "Source") -> list[Span]:
    """The spans in any file or folder that `spanlab import` reads, redacted, oldest first, with each call once."""
    from spanlab.formats import read_batches
    from spanlab.redaction import Redactor

    config = load_config()
    batches = list(map(Redactor(config.redact, config.capture_content).batch, read_batches(source)))
    whole = Batch([raw for batch in batches for raw in batch.spans], [log for batch in batches for log in batch.logs])
    spans = [span for span in to_spans(whole, Prices(config.prices)) if span.duplicate_of is None]
    return sorted(spans, key=lambda span: span.raw.start_ns)


def logs_by_span(logs: Iterable[LogRecord]) -> dict[SpanKey, tuple[LogRecord, ...]]:
    grouped: dict[SpanKey, list[LogRecord]] = defaultdict(list)
    for log in sorted(logs, key=lambda log: log.time_ns or log.observed_ns):
        grouped[log.trace_id, log.span_id].append(log)
    return {key: tuple(members) for key, members in grouped.items()}


def mates(count: Count) -> tuple[SpanKey, ...]:
    """The duplicates that a counted span borrows facts from."""
    return count.group[1:] if count.duplicate_of is None else ()


def view(span: Span, count: Count, duplicates: Sequence[Span] = (), stored_in: str | None = None) -> Span:
    """Completes a span that a dialect has just read."""
    changes: dict[str, Any] = {"stored_in": stored_in}
    if count != NOTHING or span.usage.known:
        cost = None if count.cost is None else count.cost / NANO
        changes |= {"model": count.model, "response_model": count.response_model, "usage": count.usage}
        changes |= {"cost_usd": cost, "duplicate_of": count.duplicate_of}
    if duplicates:
        group = [span, *duplicates]
        for name in _BORROWED:
            changes[name] = next((value for member in group if (value := getattr(member, name)) is not None), None)
        changes["reply"] = next((member.reply for member in group if member.reply and member.reply.parts), span.reply)
        changes["content_captured"] = any(member.content_captured for member in group)
        prompts = [member.lazy_prompt for member in group]
        changes["lazy_prompt"] = Lazy(lambda: _fullest([prompt.get() for prompt in prompts]))
    # Nobody else has this span yet, and building it again with `replace` would take as long as reading it did.
    for name, value in changes.items():
        object.__setattr__(span, name, value)
    return span


def _fullest(prompts: Sequence[Prompt]) -> Prompt:
    return Prompt(
        system=next((prompt.system for prompt in prompts if prompt.system), None),
        messages=next((prompt.messages for prompt in prompts if prompt.messages), ()),
        tools=next((prompt.tools for prompt in prompts if prompt.tools), ()),
        parameters=max((prompt.parameters for prompt in prompts), key=len),
    )
