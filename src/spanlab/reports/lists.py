"""Lists of spans and traces, and totals, as tables."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from spanlab.model import MODEL_CALLS, Span, TraceSummary, short_id
from spanlab.reports.tables import Styled, write_table
from spanlab.reports.text import UNKNOWN, counted, dollars, duration, label, number, one_line, short_time, tokens
from spanlab.store.totals import Group, Metrics

KIND_COLOURS = {
    "agent": "blue",
    "operation": "green",
    "tool": "yellow",
    "llm": "magenta",
    "embedding": "bright_magenta",
    "memory": "cyan",
    "retrieval": "bright_cyan",
    "other": "dim",
}
STATUS_COLOURS = {"ok": "green", "error": "red", "interrupted": "yellow", "unfinished": "yellow"}


def write_spans(file: TextIO, spans: Iterable[Span], full_ids: bool = False) -> None:
    rows = (
        (
            span.span_id if full_ids else short_id(span.span_id),
            short_time(span.raw.start_ns),
            Styled(span.kind, KIND_COLOURS[span.kind]),
            Styled(span.name, brief=label(span)),
            duration(span.duration_ms),
            tokens(span.input_tokens, span.output_tokens),
            dollars(span.cost_usd),
            Styled(f"error: {span.error}", "red") if span.error is not None else _gist(span),
        )
        for span in spans
    )
    headings = "Span", "Start (UTC)", "Kind", "Name", "Time", "Tokens", "Cost", "Input → output"
    write_table(file, headings, rows, whole=(0, 1, 2), name=3, spare=(5, 1, 6))


def reply_text(span: Span, limit: int) -> str:
    """A span's result on one line; for a model call that only asked for tools, the tools."""
    calls = ", ".join(f"{call.name}({one_line(call.arguments, limit)})" for call in span.tool_calls)
    return one_line(span.output if span.output not in (None, "") else calls, limit)


def _gist(span: Span) -> str:
    asked, answered = one_line(span.input, 40), reply_text(span, 150)
    return f"{asked} → {answered}".strip() if answered else asked


def write_traces(file: TextIO, traces: Iterable[TraceSummary], full_ids: bool = False) -> None:
    rows = (
        (
            trace.trace_id if full_ids else short_id(trace.trace_id),
            short_time(trace.start_ns),
            trace.name,
            Styled(trace.status, STATUS_COLOURS[trace.status]),
            number(trace.spans),
            duration(trace.duration_ms),
            tokens(trace.input_tokens, trace.output_tokens),
            dollars(trace.cost_usd) + "*" * bool(trace.unpriced_calls and trace.cost_usd is not None),
            trace.input or "",
        )
        for trace in traces
    )
    headings = "Trace", "Start (UTC)", "Name", "Status", "Spans", "Time", "Tokens", "Cost", "Input"
    write_table(file, headings, rows, whole=(0, 1, 3), name=2, spare=(6, 4, 1, 7))


def cost_text(cost: float | None, unpriced: int) -> str:
    if not unpriced:
        return dollars(cost)
    return f"{'unknown' if cost is None else dollars(cost)} ({counted(unpriced, 'call')} unpriced)"


def write_metrics(file: TextIO, metrics: Metrics, by: str, kinds: Sequence[Group]) -> None:
    """`kinds` are the same selection's groups by kind, which show what the span total holds besides."""
    uncounted = {
        "of a judge's own or replayed": metrics.spans - sum(group.spans for group in kinds),
        "recording a call again": sum(group.spans - group.model_calls for group in kinds if group.key in MODEL_CALLS),
    }
    aside = " and ".join(f"{count:,} {what}" for what, count in uncounted.items() if count)
    facts = {
        "Spans": number(metrics.spans) + (f" ({aside}, left out of the other totals)" if aside else ""),
        "Traces": number(metrics.traces),
        "Errors": number(metrics.errors),
        "Model calls": number(metrics.model_calls),
        "Tokens": f"{number(metrics.input_tokens)} in, {number(metrics.output_tokens)} out",
        "Cost": cost_text(metrics.cost_usd, metrics.unpriced_calls),
    }
    file.writelines(f"{name:<13}{value}\n" for name, value in facts.items())
    if metrics.groups:
        file.write("\n")
        rows = (
            (
                group.key or UNKNOWN,
                *map(number, (group.spans, group.errors, group.model_calls, group.input_tokens, group.output_tokens)),
                dollars(group.cost_usd),
                number(group.unpriced_calls),
                duration(group.mean_duration_ms),
            )
            for group in metrics.groups
        )
        headings = by.capitalize(), "Spans", "Errors", "Model calls", "In", "Out", "Cost", "Unpriced", "Mean time"
        write_table(file, headings, rows, name=0, spare=(7, 8, 3))
