"""Where each span of a trace goes, in the terminal's tree and in a page's waterfall alike."""

from spanlab.model import Span, Trace

DEEPEST = 12
"""Levels past this are indented no further."""


def outline(trace: Trace, keep: Span | None = None) -> list[tuple[int, Span]]:
    """Each span with its level. One that only records a call again is left out, and its children take its place."""
    only_duplicates = all(span.duplicate_of for span in trace.spans)
    placed: list[tuple[int, Span]] = []
    levels = [0]
    for depth, span in trace.walk():
        listed = span.duplicate_of is None or span is keep or only_duplicates
        levels[depth + 1 :] = [levels[depth] + listed]
        if listed:
            placed.append((levels[depth], span))
    return placed


def extent(span: Span, trace: Trace) -> tuple[float, float]:
    """Where its bar starts and how long it is, as shares of the trace. A stream began before the span of its result."""
    whole = trace.duration_ms or 1
    return max(span.raw.start_ns - span.stream_ns - trace.start_ns, 0) / 1e6 / whole, span.duration_ms / whole
