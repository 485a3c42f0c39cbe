"""Numbers and users' text, made fit to show."""

from spanlab.model import MODEL_CALLS, Json, Span, as_text, iso_time
from spanlab.model.printing import printable

UNKNOWN = "-"


def one_line(value: Json, limit: int = 200) -> str:
    """The start of any value, on one printable line."""
    whole = as_text(value)
    line = whole[: limit * 4]
    # Most text is one plain line already, which these checks find far sooner than splitting it would.
    line = line.strip() if line.isprintable() and "  " not in line else printable(" ".join(line.split()))
    return line if len(line) <= limit and len(whole) <= limit * 4 else line[: limit - 1] + "…"


def label(span: Span) -> str:
    """What a step is called beside its kind: a call's model, or `search` for `execute_tool search`."""
    return one_line((span.model if span.kind in MODEL_CALLS else None) or span.step or span.name, 80)


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 1000:
        return f"{ms:.1f} ms" if ms < 10 else f"{ms:.0f} ms"
    if ms < 60_000:
        return f"{ms / 1000:.2f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m {seconds:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def dollars(cost: float | None) -> str:
    if cost is None:
        return UNKNOWN
    if 0 < cost < 0.000001:
        return "<$0.000001"
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.4f}" if cost >= 0.01 else f"${cost:.6f}"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def tokens(sent: int | None, received: int | None) -> str:
    return UNKNOWN if sent is None and received is None else f"{number(sent)} → {number(received)}"


def counted(count: int, noun: str) -> str:
    """`1 span`, `2,000 spans`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def short_time(time_ns: int) -> str:
    """To the second, in UTC."""
    return iso_time(time_ns)[:19].replace("T", " ")
