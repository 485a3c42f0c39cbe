"""Checks that hold every reader to what a RawSpan promises."""

import binascii
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from spanlab.formats.problems import FormatError
from spanlab.model import Json, RawSpan
from spanlab.model.building import quick_constructor

MAX_NESTING = 30
"""Lists and objects inside one attribute. Protobuf's parsers stop at 100 messages, and an object takes three."""
TOO_DEEP = f"a value is nested more than {MAX_NESTING} levels deep"

MAX_RECORD_BYTES = 64 * 2**20
TOO_LARGE = f"one record is larger than {MAX_RECORD_BYTES // 2**20} MiB"

MAX_JSON_VALUES = 6_000_000
"""In a JSON request or record. A parsed value takes up to thirty times the two bytes that can spell it."""
TOO_MANY = f"more than {MAX_JSON_VALUES:,} values"

INT64_END = 2**63
NO_TRACE, NO_SPAN = "0" * 32, "0" * 16

raw_span = quick_constructor(RawSpan)

_SCALARS = frozenset({str, bool, float, bytes, type(None)})
_KINDS = {"UNSPECIFIED": 0, "INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
_STATUSES = {"UNSET": 0, "OK": 1, "ERROR": 2}


def plain_attributes(given: Json, *, refuse_deep: bool = True) -> dict[str, Any]:
    """A mapping of Python values as attributes."""
    if not given:
        return {}
    if type(given) is not dict and not isinstance(given, Mapping):
        raise FormatError("attributes are not an object")
    return {key: value if type(value) in _SCALARS else plain(value, refuse_deep) for key, value in given.items()}


def plain(value: Any, refuse_deep: bool = True, depth: int = 0) -> Any:
    """A Python value as one that OTLP can hold. What it cannot hold is kept as text."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, int):
        return int(value) if -INT64_END <= value < INT64_END else _digits(value)
    if isinstance(value, list | tuple | Mapping):
        if depth == MAX_NESTING:
            if refuse_deep:
                raise FormatError(TOO_DEEP)
            return json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, Mapping):
            return {str(key): plain(item, refuse_deep, depth + 1) for key, item in value.items()}
        return [plain(item, refuse_deep, depth + 1) for item in value]
    if isinstance(value, float):
        return float(value)
    # `str()` of a member of a string enum would give its name.
    return str.__str__(value) if isinstance(value, str) else str(value)


def check_nesting(record: Json, levels_above: int) -> None:
    """For a record whose fields may be written as text, which `plain` would then never see."""
    plain(record, depth=-levels_above)


def _digits(number: int) -> str:
    # Python refuses to write more than 4,300 decimal digits.
    return str(number) if number.bit_length() < 14_000 else hex(number)


def json_values(spelled: str | bytes) -> int:
    """No fewer than the values that parsing it would make, since the marks inside strings count too."""
    if isinstance(spelled, str):
        return sum(map(spelled.count, "{[,"))
    return sum(map(spelled.count, b"{[,"))


def text(value: Json, what: str) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise FormatError(f"{what} is not a string")


def integer(value: Json) -> int:
    """Protobuf's JSON allows a number or a string, and an exponent in either."""
    try:
        return int(value)
    except ValueError:
        if not (number := float(value)).is_integer():
            raise
        return int(Decimal(value)) if number else 0


def whole(value: Json, what: str, end: int = 2**32) -> int:
    """A whole number from zero up to `end`, which JSON may give as a number or as a string."""
    if not value:
        return 0
    try:
        number = integer(value)
    except TypeError, ValueError, OverflowError:
        raise FormatError(f"{what} is not a whole number") from None
    if not 0 <= number < end:
        raise FormatError(f"{what} is out of range")
    return number


def nanoseconds(value: Json, what: str) -> int:
    return whole(value, what, INT64_END)


def span_kind(value: Json) -> int:
    return _member(value, _KINDS, "kind")


def status_code(value: Json) -> int:
    return _member(value, _STATUSES, "the status code")


def _member(value: Json, numbers: Mapping[str, int], what: str) -> int:
    """An enum as its number, or by a name such as `SPAN_KIND_CLIENT`, `SpanKind.CLIENT` or `client`."""
    if type(value) is str and not value.isdecimal():
        return numbers.get(value.upper().replace(".", "_").rpartition("_")[2], 0)
    return whole(value, what, 2**31)


def from_base64(value: Json, what: str) -> bytes:
    """Protobuf's JSON allows both alphabets, with or without padding."""
    spelled = text(value, what).replace("-", "+").replace("_", "/").rstrip("=")
    try:
        return binascii.a2b_base64(spelled + "=" * (-len(spelled) % 4), strict_mode=True)
    except ValueError:
        raise FormatError(f"{what} is not base64") from None


def otlp_id(value: Json, digits: int, what: str) -> str:
    """An id in hex or base64, as lower-case hex. A missing id is all zeros."""
    if not value:
        return "0" * digits
    try:
        found = (bytes.fromhex(value) if len(value) == digits else from_base64(value, what)).hex()
    except TypeError, ValueError:
        found = ""
    if len(found) != digits:
        raise FormatError(f"{what} is not {digits} hex digits")
    return found


def require_ids(trace_id: str, span_id: str) -> None:
    if trace_id == NO_TRACE or span_id == NO_SPAN:
        raise FormatError("a span's trace id or span id is missing or zero")


def items(value: Json, what: str) -> list[dict[str, Json]]:
    """A JSON list of objects, which may be missing."""
    if value is None:
        return []
    if type(value) is not list or not all(type(item) is dict for item in value):
        raise FormatError(f"{what} is not a list of objects")
    return value


def members(value: Json, what: str) -> dict[str, Json]:
    """A JSON object, which may be missing."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise FormatError(f"{what} is not an object")
