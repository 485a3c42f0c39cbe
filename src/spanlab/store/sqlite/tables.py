"""Rows and records to and from their tables."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import orjson

from spanlab.model import NO_USAGE, LogRecord, SpanKey, Usage
from spanlab.store.backend import join_tags, split_tags
from spanlab.store.records import Decoder, pack_claim, pack_group, unpack_claim, unpack_group, usage_fields
from spanlab.store.rows import NOTHING, Count, Record, Row
from spanlab.store.sqlite.blocks import read_lines
from spanlab.store.views import logs_by_span

DERIVED = [
    "kind",
    "name",
    "step",
    "error",
    "tags",
    "conversation",
    "from_judge",
    "paused",
    "top",
    "version",
    "source",
    "process",
    "call_id",
    "begin_ns",
    "claim",
]
COUNTED = [
    "model",
    "response_model",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "cost",
    "unpriced",
    "duplicate_of",
    "call_group",
    "covered",
]
SPANS = "span_rows s JOIN trace_rows t ON t.id = s.trace"
ROW = "s.id, t.trace_id, s.span_id, s.parent_id, s.start_ns, s.duration_ns, " + ", ".join(
    "(SELECT name FROM sources WHERE id = s.source)" if name == "source" else f"s.{name}" for name in DERIVED + COUNTED
)

type Values = tuple[Any, ...]
# sqlite3 looks for an adapter for each None, bool or bytes that it binds, which doubles the time of an insert.
# It binds floats and bytearrays directly, and SQLite stores NaN as NULL.
NULL = float("nan")
_NO_CLAIM = (NULL,) * 5
_NO_COUNT = (*(NULL,) * 8, 0, NULL, NULL, 0)
_NOTHING_COUNTED = (*(None,) * 8, 0, None, None, 0)
_AT_ONCE = 400
_ROWS_A_STATEMENT = 16


def derived_values(row: Row, source_id: Callable[[str], int]) -> Values:
    claim = row.claim
    claimed: Values = _NO_CLAIM
    if claim:
        packed = bytearray(pack_claim(claim))
        claimed = source_id(claim.source), claim.process, claim.call_id or NULL, claim.begin_ns, packed
    own = (
        row.kind,
        row.name,
        row.step,
        NULL if row.error is None else row.error,
        join_tags(row.tags) if row.tags else "",
        row.conversation or NULL,
        1 if row.from_judge else 0,
        1 if row.paused else 0,
        1 if row.top else 0,
        row.version,
    )
    return own + claimed


def counted_values(count: Count) -> Values:
    if count is NOTHING:
        return _NO_COUNT
    facts = count.model, count.response_model, *usage_fields(count.usage), count.cost, int(count.unpriced)
    grouping = (count.duplicate_of or NULL, pack_group(count.group)) if count.group else (NULL, NULL)
    return *[NULL if fact is None else fact for fact in facts], *grouping, int(count.covered)


def to_row(values: Values) -> Row:
    """From the columns of ROW."""
    _, trace_id, span_id, parent_id, start, length, kind, name, step, error, tags, conversation = values[:12]
    from_judge, paused, top, version, source = values[12:17]
    count = NOTHING
    if values[21:] != _NOTHING_COUNTED:
        usage = Usage(*values[23:28]) if values[23:28] != _NOTHING_COUNTED[:5] else NO_USAGE
        grouping = values[30], unpack_group(values[31]), bool(values[32])
        count = Count(values[21], values[22], usage, values[28], bool(values[29]), *grouping)
    return Row(
        trace_id.hex(),
        span_id.hex(),
        parent_id and parent_id.hex(),
        start,
        start + length,
        kind,
        name,
        step,
        error,
        split_tags(tags),
        conversation,
        bool(from_judge),
        bool(paused),
        bool(top),
        version,
        None if source is None else unpack_claim(*values[16:21]),
        count,
    )


def listed(values: Iterable[object]) -> str:
    """One parameter for `IN (SELECT value FROM json_each(?))`, which has no limit on its length."""
    return orjson.dumps(list(values)).decode()


def select_in(db: sqlite3.Connection, query: str, values: Sequence[Values]) -> Iterator[Values]:
    """Runs a query that reads from `wanted`, a table of these rows whose columns are column1, column2 and so on."""
    for start in range(0, len(values), _AT_ONCE):
        marks, parameters = _spelled_out(values[start : start + _AT_ONCE])
        yield from db.execute(f"WITH wanted AS (VALUES {marks}) {query}", parameters)


def insert_rows(db: sqlite3.Connection, table: str, rows: Sequence[Values], at_once: int = _ROWS_A_STATEMENT) -> None:
    """Many rows to a statement, which opens the table and its indexes once for them all."""
    for start in range(0, len(rows), at_once):
        marks, values = _spelled_out(rows[start : start + at_once])
        # A failure undoes the whole transaction, so OR FAIL spares SQLite a journal for undoing one statement.
        db.execute(f"INSERT OR FAIL INTO {table} VALUES {marks}", values)


def _spelled_out(rows: Sequence[Values]) -> tuple[str, list[Any]]:
    """What follows VALUES for these rows, and its parameters."""
    return ",".join([f"({','.join('?' * len(rows[0]))})"] * len(rows)), reduce(iadd, rows, [])


def by_key(db: sqlite3.Connection, keys: Collection[SpanKey]) -> list[Values]:
    """The columns of ROW for these spans, in no order."""
    wanted = [(bytes.fromhex(trace_id), bytes.fromhex(span_id)) for trace_id, span_id in keys]
    joined = "wanted CROSS JOIN trace_rows t ON t.trace_id = column1 CROSS JOIN span_rows s"
    return list(select_in(db, f"SELECT {ROW} FROM {joined} ON s.trace = t.id AND s.span_id = column2", wanted))


def log_ids(db: sqlite3.Connection, keys: Collection[SpanKey]) -> dict[int, SpanKey]:
    """The ids of these spans' log records, in the order that they arrived."""
    if not db.execute("SELECT 1 FROM log_rows LIMIT 1").fetchone():
        return {}
    wanted = [(bytes.fromhex(trace_id), bytes.fromhex(span_id)) for trace_id, span_id in keys]
    query = "SELECT id, trace_id, span_id FROM wanted CROSS JOIN log_rows ON trace_id = column1 AND span_id = column2"
    return {id_: (trace_id.hex(), span_id.hex()) for id_, trace_id, span_id in sorted(select_in(db, query, wanted))}


def decode_logs(ids: Mapping[int, SpanKey], lines: Mapping[int, bytes], decoder: Decoder) -> list[LogRecord]:
    return [decoder.log(lines[record_id], *key) for record_id, key in ids.items()]


class Packed(NamedTuple):
    """Records as they were read. Each is decoded only when its turn comes, since one can hold megabytes."""

    rows: list[tuple[int, Row]]
    logs: dict[int, SpanKey]
    lines: dict[int, bytes]

    @classmethod
    def read(cls, db: sqlite3.Connection, found: Iterable[Values]) -> Packed:
        rows = [(values[0], to_row(values)) for values in found]
        logs = log_ids(db, [row.key for _, row in rows])
        return cls(rows, logs, read_lines(db, [*(record_id for record_id, _ in rows), *logs]))

    def records(self, decoder: Decoder) -> Iterator[Record]:
        logs = logs_by_span(decode_logs(self.logs, self.lines, decoder))
        for record_id, row in self.rows:
            raw = decoder.span(self.lines[record_id], row.trace_id, row.span_id, row.parent_id, row.start_ns)
            yield Record(row, raw, logs.get(row.key, ()) if logs else ())
