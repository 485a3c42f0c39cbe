"""Numbers and users' text, made fit to show."""

import re

from spanlab.model import Json, as_text

# Control characters other than tab and newline, and the marks that reorder text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
UNKNOWN = "-"


def printable(text: str) -> str:
    """The text with anything that a terminal would obey written out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(value: Json, limit: int = 200) -> str:
    """The start of any value, on one printable line."""
    whole = as_text(value)
    line = printable(" ".join(whole[: limit * 4].split()))
    return line if len(line) <= limit and len(whole) <= limit * 4 else line[: limit - 1] + "…"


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
