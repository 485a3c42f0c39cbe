"""Refuses a protobuf request of too many elements before it is parsed: two bytes can spell one that takes hundreds."""

from functools import cache
from typing import Any

from spanlab.formats.problems import FormatError
from spanlab.formats.values import TOO_DEEP

MAX_ELEMENTS = 2_000_000
"""Spans, log records, attributes, events, links and the items of lists, together."""
INVALID = f"not valid OTLP protobuf, or {TOO_DEEP}"

_FIELDS_PER_ELEMENT = 5
_MAX_DEPTH = 100  # the parser's own
_FIXED_SIZES = {1: 8, 5: 4}

type Layout = dict[int, tuple[bool, "Layout | None"]]
"""By a length-prefixed field's tag: whether it repeats, and the layout of its message if it is one."""


def check_elements(body: bytes, descriptor: Any) -> None:
    if len(body) <= 2 * MAX_ELEMENTS:
        return
    layout, other_bytes = _schema(descriptor)
    # Each element starts with one of a few bytes. Only a body with too many of those needs the slow, exact count.
    if len(body.translate(None, other_bytes)) > MAX_ELEMENTS:
        try:
            _count(body, layout)
        except IndexError, KeyError:
            raise FormatError(INVALID) from None


@cache
def _schema(root: Any) -> tuple[Layout, bytes]:
    """The layout, and the bytes that start no element."""
    layouts: dict[str, Layout] = {}
    starts: set[int] = set()

    def layout_of(message: Any) -> Layout:
        if message.full_name not in layouts:
            layout = layouts[message.full_name] = {}
            for field in message.fields:
                tag = field.number << 3 | 2
                repeats = field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED
                layout[tag] = repeats, field.message_type and layout_of(field.message_type)
                if repeats:
                    starts.update((tag & 0x7F, tag & 0x7F | 0x80))  # a tag may be padded to more bytes
        return layouts[message.full_name]

    return layout_of(root), bytes(set(range(256)) - starts)


def _count(body: bytes, layout: Layout) -> None:
    at, end, elements = 0, len(body), 0
    outer: list[tuple[int, Layout]] = []
    for _ in range(_FIELDS_PER_ELEMENT * MAX_ELEMENTS):
        while at >= end:
            if at > end:
                raise FormatError(INVALID)
            if not outer:
                return
            end, layout = outer.pop()
        tag, at = (body[at], at + 1) if body[at] < 0x80 else _varint(body, at)
        if (wire_type := tag & 7) not in (0, 2):
            at += _FIXED_SIZES[wire_type]
            continue
        number, at = (body[at], at + 1) if body[at] < 0x80 else _varint(body, at)
        if wire_type == 0:
            continue
        repeats, inner = layout.get(tag, (False, None))
        elements += repeats
        if elements > MAX_ELEMENTS:
            break
        if inner is None or not number:
            at += number
        elif len(outer) < _MAX_DEPTH:
            outer.append((end, layout))
            end, layout = at + number, inner
        else:
            raise FormatError(INVALID)
    raise FormatError(f"the body has more than {MAX_ELEMENTS:,} records, attributes and items; send smaller batches")


def _varint(body: bytes, at: int) -> tuple[int, int]:
    number = 0
    for size, byte in enumerate(body[at : at + 10]):
        number |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return number, at + size + 1
    raise FormatError(INVALID)
