"""From a span's canonical view to the columns that a store indexes."""

from collections.abc import Sequence
from zlib import crc32

import orjson

from spanlab import dialects
from spanlab.model import MODEL_CALLS, NO_USAGE, Json, LogRecord, RawSpan, Resource, Span, as_text
from spanlab.model.attributes import API, REPLAYED
from spanlab.model.raw import REMOTE_PARENT
from spanlab.model.refusals import ERROR_CHARACTERS
from spanlab.store.rows import NANO, TOTALS, Claim, Entry, Row
from spanlab.store.search import searchable

PREVIEW_CHARACTERS = 120
_MOST_DOLLARS = 1e6
_PROCESS_ATTRIBUTES = ("service.name", "service.instance.id", "host.name", "process.pid")
_last_process: tuple[Resource | None, int] = None, 0


def entry_of(raw: RawSpan, logs: Sequence[LogRecord] = ()) -> Entry:
    span = dialects.read_span(raw, logs)
    row = row_of(span)
    given = _text(span.input)
    texts = [span.name, given, _text(span.output), span.error or ""]
    for call in span.tool_calls:
        texts += call.name, _text(call.arguments)
    stands_for_trace = given and (row.top or span.kind == "llm")
    return Entry(row, raw, searchable(texts), _preview(span.input, given) if stands_for_trace else None)


def row_of(span: Span) -> Row:
    raw = span.raw
    return Row(
        raw.trace_id,
        raw.span_id,
        raw.parent_id,
        raw.start_ns,
        max(raw.end_ns, raw.start_ns),
        span.kind,
        span.name,
        span.step,
        span.error and span.error[:ERROR_CHARACTERS],
        span.tags,
        span.conversation,
        span.from_judge or raw.attributes.get(REPLAYED) is True,
        span.interrupt is not None,
        raw.parent_id is None or raw.flags & REMOTE_PARENT == REMOTE_PARENT,
        dialects.VERSION,
        _claim(span),
    )


def nano_dollars(cost: float | None) -> int | None:
    return round(cost * NANO) if cost is not None and 0 <= cost < _MOST_DOLLARS else None


def _claim(span: Span) -> Claim | None:
    raw = span.raw
    if span.kind in MODEL_CALLS:
        source = f"{span.kind} {raw.scope.name} {span.stream_half or 'whole'}"
    elif (span.usage is not NO_USAGE and span.usage.known) or span.cost_usd is not None:
        source = TOTALS
    elif span.kind == "tool":
        detail = (span.input is not None) + (span.output is not None)
        source = f"tool {raw.scope.name} whole"
        return Claim(source, _process(raw.resource), span.tool_call_id, raw.start_ns, None, detail)
    else:
        return None
    asked = span.input if isinstance(span.input, str) else None
    return Claim(
        source,
        _process(raw.resource),
        span.response_id,
        max(raw.start_ns - span.stream_ns, 0),
        crc32(asked[:200].strip().encode(errors="replace")) if asked else None,
        2 * (asked is not None) + 2 * bool(span.output or span.tool_calls) + (API in raw.attributes),
        span.partial,
        span.model,
        span.response_model,
        span.provider,
        span.endpoint,
        nano_dollars(span.cost_usd),
        span.usage,
    )


def _process(resource: Resource) -> int:
    global _last_process  # noqa: PLW0603 (spans come in runs that share one resource)
    seen, process = _last_process
    if seen is not resource:
        process = crc32(ascii([resource.attributes.get(name) for name in _PROCESS_ATTRIBUTES]).encode())
        _last_process = resource, process
    return process


def _text(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return orjson.dumps(value).decode().replace("\\n", " ").replace("\\t", " ")
    except orjson.JSONEncodeError:
        return as_text(value)


def _preview(value: Json, text: str) -> str:
    if isinstance(value, dict) and len(value) == 1:
        text = _text(next(iter(value.values())))
    return text[:PREVIEW_CHARACTERS]
