"""Spans and traces as the JSON that commands and the HTTP API give. Unknown values are null."""

from collections.abc import Iterable

from spanlab.model import Json, Span, Trace, TraceSummary, iso_time
from spanlab.wire.genai import genai_messages

SPAN_FIELDS = (
    *("span_id", "trace_id", "parent_id", "name", "kind", "start", "duration_ms", "status", "error", "tags"),
    *("conversation", "input", "output", "system", "messages", "tool_calls", "model", "response_model", "tool_name"),
    *("content_captured", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "cost_usd", "duplicate_of"),
)
_TRACE_TOTALS = ("input_tokens", "output_tokens", "cost_usd", "unpriced_calls", "input", "conversation")
TRACE_FIELDS = ("trace_id", "name", "start", "duration_ms", "status", "spans", "errors", "model_calls", *_TRACE_TOTALS)


def span_record(span: Span) -> dict[str, Json]:
    record = {name: getattr(span, name) for name in SPAN_FIELDS}
    record["messages"] = genai_messages(span.messages)
    record["tool_calls"] = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in span.tool_calls]
    return record


def full_span_record(span: Span, children: Iterable[Span]) -> dict[str, Json]:
    return span_record(span) | {
        "attributes": span.attributes,
        "events": [{"name": e.name, "time": iso_time(e.time_ns), "attributes": e.attributes} for e in span.events],
        "children": [span_record(child) for child in children],
    }


def summary_record(summary: TraceSummary) -> dict[str, Json]:
    return {name: getattr(summary, name) for name in TRACE_FIELDS}


def trace_record(trace: Trace) -> dict[str, Json]:
    """`spans` has parents before their children."""
    names = ("trace_id", "name", "start", "duration_ms", "status", "error", "gaps", "tags", *_TRACE_TOTALS, "output")
    return {name: getattr(trace, name) for name in names} | {
        "model_calls": len(trace.model_calls),
        "spans": [span_record(span) | {"depth": depth} for depth, span in trace.walk()],
    }
