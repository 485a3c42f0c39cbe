"""One trace as a tree with duration bars, and one span in full."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import TextIO

import click

from spanlab.model import (
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Score,
    Span,
    Text,
    ToolCall,
    ToolResult,
    Trace,
    as_text,
    short_id,
)
from spanlab.model.printing import printable
from spanlab.model.values import SHORT_ID
from spanlab.reports.lists import KIND_COLOURS, STATUS_COLOURS, cost_text, reply_text
from spanlab.reports.outline import DEEPEST, extent, outline
from spanlab.reports.tables import fitted, paint, terminal_width, width_of
from spanlab.reports.text import UNKNOWN, counted, dollars, duration, label, number, one_line, short_time, tokens

_SHORTEST_BAR, _TIME_WIDTH, _COST_WIDTH = 4, 8, 9
_LONG_TEXT = 4000
_GAPS = {
    "lost parent": "a span's parent never arrived, so steps may be missing",
    "dropped attributes": "the tracer dropped attributes or events; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "cut stream": "a stream ended early, so its text is partial",
    "unfinished work": "a thread or a job was still running, so its steps may be missing",
    "unknown usage": "a model call reported no tokens, so the totals are a lower bound",
}


def write_trace(file: TextIO, trace: Trace, *, verbose: bool = False) -> None:
    facts = [paint(trace.status, STATUS_COLOURS[trace.status]), duration(trace.duration_ms)]
    facts += counted(len(trace.model_calls), "model call"), counted(len(trace.tool_calls), "tool call")
    if trace.model_calls or trace.input_tokens is not None:
        facts += (
            f"{tokens(trace.input_tokens, trace.output_tokens)} tokens",
            cost_text(trace.cost_usd, trace.unpriced_calls),
        )
    width = terminal_width(file)
    lines = [f"{paint('Trace ' + trace.trace_id, 'bold')}  {short_time(trace.start_ns)} UTC", " · ".join(facts), ""]
    lines += [*_tree(trace, width, verbose), ""]
    ends = {"Input": trace.input, "Output": trace.output, "Error": trace.error, "Paused": trace.interrupt}
    lines += [f"{name:<8}{one_line(value, max(width - 8, 40))}" for name, value in ends.items() if value is not None]
    lines += [paint(f"Gap     {gap}: {_GAPS[gap]}", "yellow") for gap in trace.gaps]
    click.echo("\n".join(lines).rstrip(), file)


def _tree(trace: Trace, width: int, verbose: bool) -> Iterator[str]:
    stems = _stems(trace)
    kind_width = max(len(span.kind) for _, span in stems)
    used = [len(tokens(span.input_tokens, span.output_tokens)) for _, span in stems if span.usage.known]
    tokens_width = max(used, default=0)
    room = width - SHORT_ID - kind_width - _TIME_WIDTH - 4 * 2  # for the name, the bar and the figures
    figures = {"tokens": tokens_width + 2, "cost": _COST_WIDTH + 2} if used else {}
    titles = [stem + one_line(span.name, 80) for stem, span in stems]
    if max(map(width_of, titles)) + sum(figures.values()) + _SHORTEST_BAR > room:
        titles = [stem + label(span) for stem, span in stems]
    name_width = max(min(max(map(width_of, titles)), room - _SHORTEST_BAR), 16)
    for figure in list(figures):
        if name_width + sum(figures.values()) + _SHORTEST_BAR > room:
            del figures[figure]
    bar_width = max(min(room - name_width - sum(figures.values()), 32), _SHORTEST_BAR)
    for title, (stem, span) in zip(titles, stems, strict=True):
        colour = "red" if span.error is not None else KIND_COLOURS[span.kind]
        cells = [paint(short_id(span.span_id), "dim"), fitted(title, name_width)]
        cells += paint(span.kind.ljust(kind_width), colour), paint(_bar(span, trace, bar_width), colour)
        cells.append(duration(span.duration_ms).rjust(_TIME_WIDTH))
        if span.usage.known and "tokens" in figures:
            cells.append(tokens(span.input_tokens, span.output_tokens).rjust(tokens_width))
        if span.usage.known and "cost" in figures:
            cells.append(dollars(span.cost_usd).rjust(_COST_WIDTH))
        yield "  ".join(cells)
        margin = " " * (SHORT_ID + 2) + stem.replace("├─", "│ ").replace("└─", "  ") + "  "
        rest = max(width - len(margin) - 7, 30)
        if verbose:
            said = {"in:  ": one_line(span.input, rest), "out: ": reply_text(span, rest)}
            yield from (margin + paint(name + text, "dim") for name, text in said.items() if text)
        if span.error is not None:
            yield margin + paint(f"error: {one_line(span.error, rest)}", "red")


def _stems(trace: Trace) -> list[tuple[str, Span]]:
    """Each span with the lines that join it to its parent."""
    stems: list[tuple[str, Span]] = []
    continues: set[int] = set()
    for deep, span in reversed(outline(trace)):
        depth = min(deep, DEEPEST)
        above = "".join("│  " if level in continues else "   " for level in range(1, depth))
        stems.append((above + ("" if not depth else "├─ " if depth in continues else "└─ "), span))
        continues = {level for level in continues if level < depth} | {depth}
    return stems[::-1]


def _bar(span: Span, trace: Trace, width: int) -> str:
    left, share = extent(span, trace)
    start = min(int(left * width), width - 1)
    length = min(max(round(share * width), 1), width - start)
    return (" " * start + "━" * length).ljust(width)


def write_span(
    file: TextIO, span: Span, children: Sequence[Span], scores: Sequence[Score], *, verbose: bool = False
) -> None:
    cached = {"cached": span.cache_read_tokens, "written to the cache": span.cache_write_tokens}
    extras = [f"{number(n)} {what}" for what, n in (cached | {"reasoning": span.reasoning_tokens}).items() if n]
    facts = {
        "Span": span.span_id,
        "Trace": span.trace_id,
        "Parent": span.parent_id,
        "Kind": span.kind,
        "Start": f"{span.start}, for {duration(span.duration_ms)}",
        "Status": span.status,
        "Model": " → ".join(dict.fromkeys(filter(None, (span.model, span.response_model)))),
        "Tokens": span.usage.known and ", ".join([tokens(span.input_tokens, span.output_tokens), *extras]),
        "Cost": span.is_model_call and dollars(span.cost_usd).replace(UNKNOWN, "unknown"),
        "Tags": ", ".join(span.tags),
        "Conversation": span.conversation,
        "Duplicate of": span.duplicate_of,
        "Gaps": ", ".join(span.gaps),
    }
    lines = [paint(one_line(span.name), "bold"), *(f"{k:<14}{one_line(v)}" for k, v in facts.items() if v)]
    talk = [("System", span.system), *((m.role.capitalize(), _message(m)) for m in span.messages)]
    if not span.messages:
        talk.append(("Input", span.input))
    talk += [("Reply", _message(span.reply)) if span.reply else ("Output", span.output), ("Error", span.error)]
    listed = {
        "Scores": [f"{s.name}: {_score(s)}  {one_line(s.reason or s.error)}" for s in scores],
        "Children": [f"{short_id(c.span_id)}  {one_line(c.name)}  {duration(c.duration_ms)}" for c in children],
        "Events": [f"{one_line(e.name)}  {one_line(dict(e.attributes), 2000 if verbose else 90)}" for e in span.events],
        "Attributes": [f"{k} = {as_text(v) if verbose else one_line(v, 80)}" for k, v in span.attributes.items()],
    }
    for title, value in [*talk, *((title, "\n".join(rows) or None) for title, rows in listed.items())]:
        if value is not None:
            text = _pretty(value)
            if len(text) > _LONG_TEXT and not verbose:
                text = f"{text[:_LONG_TEXT]}\n… {len(text) - _LONG_TEXT:,} more characters; --verbose shows them"
            lines += "", paint(one_line(title), "bold"), indent(printable(text), "  ")
    click.echo("\n".join(lines), file)


def _score(score: Score) -> str:
    if score.value is not None:
        return f"{score.value:.2f}"
    return "error" if score.error else "skipped" if score.skipped else one_line(score.label)


def _pretty(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def _message(message: Message) -> str:
    return "\n".join(map(_part, message.parts)) or "(no content was recorded)"


def _part(part: Part) -> str:
    match part:
        case Text():
            return part.text
        case Reasoning():
            return f"(reasoning) {part.text}"
        case ToolCall():
            return f"→ {part.name}({as_text(part.arguments)})"
        case ToolResult():
            return f"← {as_text(part.result)}"
        case Media():
            return f"[{part.modality}: {one_line(part.uri or part.mime_type or 'inline')}]"
    return f"[{part.type}] {one_line(part.value)}"
