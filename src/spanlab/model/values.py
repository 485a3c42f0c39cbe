"""Values that users and frameworks put in spans, and how they read as text."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

type Json = Any
"""Parsed JSON whose shape is the user's or a framework's, such as a tool's arguments."""

ID_PADDING = "0" * 16
SHORT_ID = 8
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_text(value: Json) -> str:
    """A string as it is, nothing as the empty string, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def iso_time(time_ns: int) -> str:
    """ISO 8601 in UTC, to the microsecond."""
    return (_EPOCH + timedelta(microseconds=time_ns // 1000)).isoformat(timespec="microseconds")[:-6] + "Z"


def short_id(whole: str) -> str:
    """The start of a trace's or a span's id, after the zeros that pad a 64-bit trace id."""
    return (whole.removeprefix(ID_PADDING) or whole)[:SHORT_ID]
