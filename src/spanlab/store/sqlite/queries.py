"""A selection as SQL."""

import re
import sqlite3
from array import array
from dataclasses import replace
from typing import NamedTuple

from spanlab.store.backend import join_tags
from spanlab.store.search import terms
from spanlab.store.selection import Page, Selection
from spanlab.store.sqlite.blocks import newest_before

_SPAN_ORDER = {
    "start": "s.start_ns",
    "duration": "s.duration_ns",
    "name": "s.name COLLATE NOCASE",
    "kind": "s.kind",
    "model": "ifnull(s.model, s.response_model)",
    "status": "s.error IS NOT NULL",
    "tokens": "ifnull(s.input_tokens, 0) + ifnull(s.output_tokens, 0)",
    "cost": "ifnull(s.cost, -1)",
}
TRACE_STATUS = """(SELECT CASE WHEN NOT top THEN 'unfinished' WHEN error IS NOT NULL THEN 'error'
    WHEN t.paused THEN 'interrupted' ELSE 'ok' END FROM span_rows WHERE id = t.root)"""
TRACE_NAME = "(SELECT name FROM span_rows WHERE id = t.root)"
_TRACE_ORDER = {
    "start": "t.start_ns",
    "duration": "t.end_ns - t.start_ns",
    "name": f"{TRACE_NAME} COLLATE NOCASE",
    "status": TRACE_STATUS,
    "spans": "t.spans",
    "errors": "t.errors",
    "calls": "t.model_calls",
    "tokens": "t.input_tokens + t.output_tokens",
    "cost": "iif(t.with_cost, t.cost, -1)",
}
CONVERSATION_ORDER = {
    "end": "max(end_ns)",
    "duration": "max(end_ns) - min(start_ns)",
    "name": "conversation COLLATE NOCASE",
    "traces": "count(*)",
    "calls": "sum(model_calls)",
    "errors": "sum(errors)",
    "tokens": "sum(input_tokens + output_tokens)",
    "cost": "iif(sum(with_cost), sum(cost), -1)",
}
_MATCHES = "SELECT rowid FROM search WHERE search MATCH ? AND rowid >= ?"
_TRACE_ID = re.compile("[0-9a-f]{32}")


class Where(NamedTuple):
    sql: str
    arguments: list[object]


def _all_of(parts: list[Where]) -> Where:
    return Where(" AND ".join([part.sql for part in parts]) or "1", [a for part in parts for a in part.arguments])


def _tagged(tags: tuple[str, ...]) -> Where:
    return Where(f"({' OR '.join(['instr(s.tags, ?)'] * len(tags))})", [join_tags([tag]) for tag in tags])


def _match(search: str) -> str:
    return " ".join(f'"{term.word}"{"*" * term.prefix}' for term in terms(search))


def _valid(trace_ids: tuple[str, ...]) -> list[str]:
    """Only hex digits reach a query's text. Parameters would not do, since their number is limited."""
    return list(filter(_TRACE_ID.fullmatch, map(str.lower, trace_ids)))


def _trace_numbers(trace_ids: tuple[str, ...]) -> str:
    blobs = ",".join(f"x'{trace_id}'" for trace_id in _valid(trace_ids))
    return f"(SELECT id FROM trace_rows WHERE trace_id IN ({blobs}))"


def span_filter(selection: Selection, floor: int = 0) -> Where:
    """Over `span_rows s`. A search looks only at the ids from `floor` on."""
    s, parts = selection, []
    if s.kinds:
        parts.append(Where(f"s.kind IN ({','.join('?' * len(s.kinds))})", [*s.kinds]))
    if s.name:
        parts.append(Where("? IN (s.name, s.step)", [s.name]))
    if s.model:
        parts.append(Where("? IN (s.model, s.response_model)", [s.model]))
    parts += [_tagged(tags) for tags in (s.tags, s.also_tags) if tags]
    if s.exclude_tags:
        parts.append(Where(f"NOT {_tagged(s.exclude_tags).sql}", _tagged(s.exclude_tags).arguments))
    if s.since_ns is not None:
        parts.append(Where("s.start_ns >= ?", [s.since_ns]))
    if s.until_ns is not None:
        parts.append(Where("s.start_ns < ?", [s.until_ns]))
    if s.errors:
        parts.append(Where("s.error IS NOT NULL", []))
    if s.conversation:
        parts.append(Where("s.trace IN (SELECT trace FROM span_rows WHERE conversation = ?)", [s.conversation]))
    if s.trace_ids is not None:
        parts.append(Where(f"s.trace IN {_trace_numbers(s.trace_ids)}", []))
    if s.parent_id:
        parts.append(Where("s.parent_id = ?", [bytes.fromhex(s.parent_id)]))
    if s.search:
        parts.append(Where(f"s.id IN ({_MATCHES})", [_match(s.search), floor]))
    if not s.duplicates:
        parts.append(Where("s.duplicate_of IS NULL", []))
    if not s.judges:
        parts.append(Where("NOT s.from_judge", []))
    return _all_of(parts)


def trace_filter(selection: Selection, floor: int = 0) -> Where:
    """Over `trace_rows t`."""
    s, parts = selection, []
    if not s.judges:
        parts.append(Where("NOT t.from_judge", []))
    if s.trace_ids is not None:
        parts.append(Where(f"t.id IN {_trace_numbers(s.trace_ids)}", []))
    elif not s.duplicates:
        parts.append(Where("t.steps > 0", []))
    if s.since_ns is not None:
        parts.append(Where("t.end_ns >= ?", [s.since_ns]))
    if s.until_ns is not None:
        parts.append(Where("t.start_ns < ?", [s.until_ns]))
    of_spans = span_filter(replace(s, exclude_tags=(), trace_ids=None, duplicates=True, judges=True), floor)
    in_trace = "EXISTS (SELECT 1 FROM span_rows s INDEXED BY spans_by_id WHERE s.trace = t.id AND {})"
    if s.search or s.errors or s.conversation:  # an index finds these spans
        parts.append(Where(f"t.id IN (SELECT trace FROM span_rows s WHERE {of_spans.sql})", of_spans.arguments))
    elif of_spans.sql != "1":
        parts.append(Where(in_trace.format(of_spans.sql), of_spans.arguments))
    if s.exclude_tags:
        excluded = _tagged(s.exclude_tags)
        parts.append(Where("NOT " + in_trace.format(excluded.sql), excluded.arguments))
    return _all_of(parts)


def page_ids(db: sqlite3.Connection, selection: Selection, page: Page, *, traces: bool = False) -> array[int]:
    """The row numbers in order: eight bytes a row, so that even a very long list holds no transaction open."""
    table, alias, orders = ("trace_rows", "t", _TRACE_ORDER) if traces else ("span_rows", "s", _SPAN_ORDER)
    if page.column == "trace":
        given = ",".join(_valid(selection.trace_ids or ())).upper()
        orders = orders | {"trace": f"instr('{given}', (SELECT hex(trace_id) FROM trace_rows WHERE id = s.trace))"}
    way = "DESC" if page.descending else "ASC"
    order = ", ".join(f"{key} {way}" for key in dict.fromkeys([orders[page.column], orders["start"], f"{alias}.id"]))
    # With a search or a trace to go by, walking the whole store in order of time would be the slow way.
    hint = "NOT INDEXED" if selection.search else ""

    def run(floor: int) -> sqlite3.Cursor:
        where = (trace_filter if traces else span_filter)(selection, floor)
        query = f"SELECT id, start_ns FROM {table} {alias} {hint} WHERE {where.sql} ORDER BY {order} LIMIT ? OFFSET ?"
        return db.execute(query, [*where.arguments, page.limit or -1, page.offset])

    if selection.search and page.limit and page.column == "start" and page.descending:
        # A common word matches most of the store. Try the latest matches first: if they fill the page, and
        # everything stored before them began earlier than its last row, then the page is right.
        latest = 20 * (page.limit + page.offset)
        probe = f"{_MATCHES} ORDER BY rowid DESC LIMIT 1 OFFSET ?"
        while floor := db.execute(probe, (_match(selection.search), 0, latest)).fetchone():
            found = run(floor[0]).fetchall()
            if len(found) == page.limit and found[-1][1] > newest_before(db, floor[0]):
                return array("q", [id_ for id_, _ in found])
            latest *= 8
    return array("q", (id_ for id_, _ in run(0)))


def sample_ids(db: sqlite3.Connection, selection: Selection, one_in: int, older_than: int | None) -> array[int]:
    """One row number from each stretch of `one_in`, where it matches. Only those rows are read."""
    where = span_filter(selection)
    # Scrambled, since every tenth span of ten-span traces would be the same step each time.
    sample = f"""s.id IN (
        WITH RECURSIVE stretch (first) AS (
            SELECT min(id) FROM span_rows
            UNION ALL SELECT first + {one_in} FROM stretch WHERE first + {one_in} <= (SELECT max(id) FROM span_rows))
        SELECT first + first * 2654435761 % 1000003 % {one_in} FROM stretch)"""
    conditions = [where.sql] + [sample] * (one_in > 1) + [f"s.version < {older_than}"] * bool(older_than)
    found = db.execute(f"SELECT id FROM span_rows s WHERE {' AND '.join(conditions)}", where.arguments)
    return array("q", (id_ for (id_,) in found))
