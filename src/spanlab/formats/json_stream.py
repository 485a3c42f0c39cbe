"""Finds the JSON objects in a file: one a line, indented, in an array, run together, or among other text.

A document that is too large to hold comes out as several smaller ones of the same shape.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from spanlab.formats.deferring import deferred
from spanlab.formats.json_cursor import CROWDED, Cursor, Oversized, SyntaxProblem
from spanlab.formats.otlp_json import LOG_KEYS, SPAN_KEYS
from spanlab.formats.values import MAX_JSON_VALUES, MAX_RECORD_BYTES, TOO_LARGE
from spanlab.model import Json

PIECE_CHARS = 4 * 2**20

# Nothing beside a wrapper's key matters to what is under it. What is beside a group's key describes its members.
_WRAPPERS = frozenset({*SPAN_KEYS, *LOG_KEYS, "data", "result", "trace"})
_GROUPS = frozenset(
    {"scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans", "spans"}
    | {"scopeLogs", "scope_logs", "instrumentationLibraryLogs", "logRecords", "log_records"}
)
_MAX_LEVELS = 6

_TELEMETRY = r'\{\s{0,16}"(?:resource_?(?:[Ss]pans|[Ll]ogs)"|batches"|data":\s{0,16}\[\s{0,16}\{\s{0,32}"traceID")'
_CONSOLE = r'\{\s{0,8}"name": "[^\n]{0,200}?",\s{0,8}"context": '
_OURS = re.compile(f"{_TELEMETRY}|{_CONSOLE}")
_LINE_END_OR_OURS = re.compile(f"\n|{_OURS.pattern}")
_ARRAY = re.compile(r"\[\s*(?:[{\]]|\Z)")

type _Path = tuple[tuple[dict[str, Json], str, bool], ...]
"""From the document inwards: an object's other members, the key followed, and whether a list is under that key."""


@dataclass(frozen=True, slots=True)
class Found:
    line: int
    value: dict[str, Json]
    size: int
    """About how many characters it took."""


@dataclass(frozen=True, slots=True)
class Unread:
    line: int
    message: str
    telemetry: bool = False
    """It starts as a span or a document of spans does, so it is not a program's own output."""


def objects(stream: TextIO) -> Iterator[Found | Unread]:
    cursor = Cursor(stream)
    array_line = tried_line = 0
    while character := cursor.peek():
        if character == "{":
            if tried_line != cursor.line:
                tried_line, start = cursor.line, cursor.offset
                if (value := cursor.whole_line(PIECE_CHARS)) is not None:
                    yield Found(tried_line, value, cursor.offset - start)
                    continue
            yield from _document(cursor)
        elif character == "[" and _ARRAY.match(cursor.ahead(256)):
            array_line = cursor.line
            cursor.advance(1)
        elif array_line and character in ",]":
            array_line = array_line if character == "," else 0
            cursor.advance(1)
        else:
            yield Unread(cursor.line, "not a JSON object")
            cursor.seek(_LINE_END_OR_OURS)
    if array_line:
        yield Unread(array_line, "the array that starts on this line is cut short", telemetry=True)


def _document(cursor: Cursor) -> Iterator[Found | Unread]:
    line, indent, telemetry = cursor.line, min(cursor.column, 8), _OURS.match(cursor.ahead(256)) is not None
    start = cursor.offset
    try:
        try:
            yield Found(line, cursor.value(PIECE_CHARS), cursor.offset - start)
        except Oversized:
            for path, members in _object(cursor, (), in_group=False):
                yield Found(line, _rebuilt(path, members), PIECE_CHARS // 4)
    except SyntaxProblem as problem:
        yield Unread(problem.line, str(problem), telemetry)
        # What is indented further is the inside of the broken value.
        cursor.advance(len(cursor.ahead(1)))
        cursor.seek(re.compile(rf"\n[ \t]{{0,{indent}}}\{{|\n\][ \t]*(?:\n|\Z)|{_OURS.pattern}"))


def _rebuilt(path: _Path, members: list[Json]) -> Json:
    inner: Json = members
    for others, key, is_list in reversed(path):
        inner = [{**others, key: inner if is_list else inner[0]}]
    return inner[0]


def _object(cursor: Cursor, path: _Path, in_group: bool) -> Iterator[tuple[_Path, list[Json]]]:
    """Runs of the records under an oversized object. If it has none, it is one large record itself."""
    others: dict[str, Json] = {}
    split = False
    pieces = _members(cursor, path, others, in_group)
    for piece in pieces:
        split = True
        if in_group or piece[0][len(path)][1] in _WRAPPERS:
            yield piece
        else:
            yield from deferred(pair for part in ([piece], pieces) for pair in part)
    if not split:
        yield path, [others]


def _members(
    cursor: Cursor, path: _Path, others: dict[str, Json], in_group: bool
) -> Iterator[tuple[_Path, list[Json]]]:
    size = values = 0
    for _ in _entries(cursor, "}"):
        start, before = cursor.offset, cursor.values
        key = _whole(cursor) if cursor.peek() == '"' else None
        if key is None or cursor.peek() != ":":
            raise _unexpected(cursor)
        cursor.advance(1)
        opening = cursor.peek()
        if len(path) < _MAX_LEVELS and opening == "[" and (key in _WRAPPERS or key in _GROUPS):
            yield from _list(cursor, (*path, (others, key, True)), in_group or key in _GROUPS)
        elif len(path) < _MAX_LEVELS and opening == "{" and key in _WRAPPERS:
            yield from _object(cursor, (*path, (others, key, False)), in_group)
        else:
            others[key] = _whole(cursor)
            if (size := size + cursor.offset - start) > MAX_RECORD_BYTES:
                raise SyntaxProblem(TOO_LARGE, cursor.line)
            if (values := values + cursor.values - before) > MAX_JSON_VALUES:
                raise SyntaxProblem(CROWDED, cursor.line)


def _list(cursor: Cursor, path: _Path, in_group: bool) -> Iterator[tuple[_Path, list[Json]]]:
    run: list[Json] = []
    start = cursor.offset
    for _ in _entries(cursor, "]"):
        try:
            run.append(cursor.value(PIECE_CHARS))
        except Oversized:
            if cursor.peek() == "{":
                yield from _object(cursor, path, in_group)
            else:
                run.append(_whole(cursor))
        except SyntaxProblem:
            yield path, run
            raise
        if cursor.offset - start >= PIECE_CHARS // 4:
            yield path, run
            run, start = [], cursor.offset
    yield path, run


def _entries(cursor: Cursor, closing: str) -> Iterator[None]:
    """Stops at the start of each entry of the list or object that opens here, for the caller to read it."""
    cursor.advance(1)
    while cursor.peek() != closing:
        yield
        if cursor.peek() == ",":
            cursor.advance(1)
        elif cursor.peek() != closing:
            raise _unexpected(cursor)
    cursor.advance(1)


def _whole(cursor: Cursor) -> Json:
    try:
        return cursor.value(MAX_RECORD_BYTES)
    except Oversized:
        raise SyntaxProblem(TOO_LARGE, cursor.line) from None


def _unexpected(cursor: Cursor) -> SyntaxProblem:
    message = f"not valid JSON at column {cursor.column + 1}" if cursor.peek() else "the JSON is cut short"
    return SyntaxProblem(message, cursor.line)
