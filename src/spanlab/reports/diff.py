"""Two aligned traces, for the terminal and as JSON."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict

import click

from spanlab.analysis.diff import AlignedStep, Total, TraceDiff
from spanlab.model import Json, Span, Trace, short_id
from spanlab.model.printing import printable
from spanlab.reports.text import UNKNOWN, dollars, duration, label, number, one_line, short_time

_MARKS = {"same": " ", "changed": "~", "removed": "-", "added": "+"}
_COLOURS = {"~": "yellow", "-": "red", "+": "green"}
_STEPS_SHOWN = 60
_DEEPEST = 20
_TOTALS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "cost_usd": ("cost", dollars),
    "duration_ms": ("time", duration),
}


def diff_record(diff: TraceDiff) -> Json:
    return {
        "before": diff.before.trace_id,
        "after": diff.after.trace_id,
        "first_divergence": diff.first_divergence and diff.first_divergence.number,
        "steps": [
            {
                "number": step.number,
                "status": step.status,
                "depth": step.depth,
                "kind": step.span.kind,
                "name": step.span.step,
                "before": step.before and step.before.span_id,
                "after": step.after and step.after.span_id,
                "changes": [asdict(change) for change in step.changes],
            }
            for step in diff.steps
        ],
        "totals": {t.name: {"before": t.before, "after": t.after, "change": t.change} for t in diff.totals},
    }


def diff_text(diff: TraceDiff, *, verbose: bool = False) -> Iterator[str]:
    """Lines with colour codes, which `click.echo` leaves out of a file or a pipe."""
    yield _marked("-", _heading(diff.before))
    yield _marked("+", _heading(diff.after))
    yield ""
    first = diff.first_divergence
    lines = _step_lines(diff, verbose)
    yield from itertools.islice(lines, None if verbose else _STEPS_SHOWN)
    if next(lines, None) is not None:
        yield "  … give --verbose for the rest"
    yield ""
    if first is None:
        yield "The steps are the same."
    else:
        only = {"added": ", only in the second trace", "removed": ", only in the first trace"}.get(first.status, "")
        yield click.style(f"First divergence: step {first.number}, {_title(first)}{only}", bold=True)
        yield from _changes(first, "  ")
    yield ""
    yield f"{'':14}{'first':>12}{'second':>12}{'change':>13}"
    yield from map(_total, diff.totals)


def _heading(trace: Trace) -> str:
    return f"{short_id(trace.trace_id)}  {short_time(trace.start_ns)}  {one_line(trace.name, 60)}  {trace.status}"


def _marked(mark: str, text: str) -> str:
    return click.style(f"{mark} {text}", fg=_COLOURS[mark]) if mark in _COLOURS else f"{mark} {text}"


def _title(step: AlignedStep) -> str:
    return f"{step.span.kind} {label(step.span)}"


def _step_lines(diff: TraceDiff, verbose: bool) -> Iterator[str]:
    for same, group in itertools.groupby(diff.steps, key=lambda step: step.status == "same"):
        steps = list(group)
        for index, step in enumerate(steps):
            if same and not verbose and len(steps) > 6 and 2 <= index < len(steps) - 2:
                yield from [f"       … {len(steps) - 4:,} equal steps"] if index == 2 else []
                continue
            note = ", ".join(change.field for change in step.changes) or (
                "" if same else one_line(_gist(step.span), 50)
            )
            title = "  " * min(step.depth, _DEEPEST) + _title(step)
            yield _marked(_MARKS[step.status], f"{step.number:>3}  {title:<36}  {note}".rstrip())
            yield from _changes(step, " " * 9) if verbose else ()


def _gist(span: Span) -> Json:
    if span.kind != "llm":
        return span.input
    return f"calls {', '.join(call.name for call in span.tool_calls)}" if span.tool_calls else span.output


def _changes(step: AlignedStep, indent: str) -> Iterator[str]:
    for change in step.changes:
        yield f"{indent}{change.field}:"
        yield from (f"{indent}  {_marked(line[0], printable(line[2:]))}" for line in change.lines)


def _total(total: Total) -> str:
    name, show = _TOTALS.get(total.name, (total.name.replace("_", " "), number))
    change = total.change
    signed = UNKNOWN if change is None else f"{'+' if change > 0 else '-'}{show(abs(change))}" if change else "0"
    return f"{name:14}{show(total.before):>12}{show(total.after):>12}{signed:>13}"
