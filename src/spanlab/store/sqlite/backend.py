"""The Backend protocol on one SQLite file."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spanlab.model import SpanKey, TraceSummary
from spanlab.store.backend import Document, Grouping, ScoreRow, Writer
from spanlab.store.records import Decoder
from spanlab.store.rows import Record, Row, Stamp
from spanlab.store.selection import Page, Selection
from spanlab.store.sqlite import deleting, tables
from spanlab.store.sqlite.blocks import PieceReader
from spanlab.store.sqlite.connection import Connection
from spanlab.store.sqlite.queries import (
    CONVERSATION_ORDER,
    TRACE_NAME,
    TRACE_STATUS,
    Where,
    page_ids,
    sample_ids,
    span_filter,
    trace_filter,
)
from spanlab.store.sqlite.tables import ROW, Values, listed
from spanlab.store.sqlite.tallies import SUM_SPANS, SUM_TALLIES, WITH_TAGS, WITHOUT_TAGS
from spanlab.store.sqlite.writer import SQLiteWriter
from spanlab.store.totals import HOUR_NS, Conversation, ScoreStats, Sums, summary_of

_AT_ONCE = 500
_IN_ORDER = "json_each(?) wanted CROSS JOIN"
_SPANS_IN_ORDER = f"{_IN_ORDER} span_rows s ON s.id = wanted.value CROSS JOIN trace_rows t ON t.id = s.trace"
_GROUP_KEYS = {
    None: "NULL",
    "kind": "s.kind",
    "model": "coalesce(nullif(s.model, ''), nullif(s.response_model, ''))",
    "name": "s.name",
    "step": "s.step",
    "tag": "s.tags",
    "day": "{hour} / 24 * 24",
    "hour": "{hour}",
}


class SQLiteBackend:
    def __init__(self, path: Path) -> None:
        self._path = path
        # Two connections, so that reading never waits for a write.
        self._reader = Connection(path, writes=False)
        self._writer = Connection(path, writes=True)

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def writing(self, trace_ids: Collection[str] = ()) -> Iterator[Writer]:
        with self._writer.transaction() as db:
            yield SQLiteWriter(db)

    def records(self, selection: Selection, page: Page) -> Iterator[Record]:
        decoder = Decoder(PieceReader(self._query))
        for ids in self._pages(selection, page):
            with self._reader.transaction() as db:
                packed = tables.Packed.read(db, db.execute(f"SELECT {ROW} FROM {_SPANS_IN_ORDER}", (ids,)))
            yield from packed.records(decoder)

    def records_by_key(self, keys: Sequence[SpanKey]) -> Iterator[Record]:
        decoder = Decoder(PieceReader(self._query))
        for start in range(0, len(keys), _AT_ONCE):
            with self._reader.transaction() as db:
                packed = tables.Packed.read(db, tables.by_key(db, keys[start : start + _AT_ONCE]))
            yield from packed.records(decoder)

    def rows(self, selection: Selection, *, one_in: int = 1, older_than: int | None = None) -> Iterator[Row]:
        with self._reader.transaction() as db:
            ids = sample_ids(db, selection, one_in, older_than)
        for some in _listed_in_parts(ids):
            yield from map(tables.to_row, self._query(f"SELECT {ROW} FROM {_SPANS_IN_ORDER}", (some,)))

    def stamps(self, selection: Selection, page: Page) -> Iterator[Stamp]:
        query = f"SELECT t.trace_id, s.span_id, s.revision, t.revision FROM {_SPANS_IN_ORDER}"
        for ids in self._pages(selection, page):
            yield from [Stamp(t.hex(), s.hex(), own, whole) for t, s, own, whole in self._query(query, (ids,))]

    def summaries(self, selection: Selection, page: Page) -> Iterator[TraceSummary]:
        query = f"""SELECT lower(hex(trace_id)), {TRACE_NAME}, start_ns, end_ns, {TRACE_STATUS}, input, conversation,
            revision, {", ".join(Sums._fields)} FROM {_IN_ORDER} trace_rows t ON t.id = wanted.value"""
        for ids in self._pages(selection, page, traces=True):
            yield from map(summary_of, self._query(query, (ids,)))

    def conversations(self, selection: Selection, page: Page) -> list[Conversation]:
        where = trace_filter(selection)
        query = f"""SELECT conversation, count(*), min(start_ns), max(end_ns), {SUM_TALLIES} FROM trace_rows t
            WHERE conversation IS NOT NULL AND {where.sql} GROUP BY 1
            ORDER BY {CONVERSATION_ORDER[page.column]} {"DESC" * page.descending}, 4 DESC, 1 LIMIT ? OFFSET ?"""
        found = self._query(query, [*where.arguments, page.limit or -1, page.offset])
        return [Conversation.of(row[0], row[1], row[2], row[3], Sums(*row[4:])) for row in found]

    def find_spans(self, prefix: str, limit: int) -> list[SpanKey]:
        query = """SELECT t.trace_id, span_id FROM span_rows s INDEXED BY spans_by_id
            CROSS JOIN trace_rows t ON t.id = s.trace WHERE span_id BETWEEN ? AND ? LIMIT ?"""
        return [(t.hex(), s.hex()) for t, s in self._query(query, (*_id_range(prefix, 16), limit))]

    def find_traces(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT trace_id FROM trace_rows WHERE trace_id BETWEEN ? AND ? LIMIT ?"
        return [trace_id.hex() for (trace_id,) in self._query(query, (*_id_range(prefix, 32), limit))]

    def sums(self, selection: Selection, by: Grouping | None) -> list[tuple[str | int | None, Sums]]:
        found: list[Values] = []
        for table, where in _tallied_and_not(selection, by):
            hour, amounts = ("s.hour", SUM_TALLIES) if table == "hourly" else (f"s.start_ns / {HOUR_NS}", SUM_SPANS)
            key = _GROUP_KEYS[by].format(hour=hour)
            query = f"SELECT {key}, {amounts} FROM {table} s WHERE {where.sql} {'GROUP BY 1' if by else ''}"
            found += self._query(query, where.arguments)
        return [(row[0], Sums(*row[1:])) for row in found if row[1]]

    def count_traces(self, selection: Selection) -> int:
        where = trace_filter(selection)
        return int(self._query(f"SELECT count(*) FROM trace_rows t WHERE {where.sql}", where.arguments)[0][0])

    def put(self, shelf: str, documents: Sequence[Document]) -> None:
        with self._writer.transaction() as db:
            upsert = "INSERT INTO documents VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET time_ns = ?3, body = ?4"
            db.executemany(upsert, [(shelf, *document) for document in documents])

    def get(self, shelf: str, keys: Collection[str]) -> list[Document]:
        query = f"SELECT d.key, time_ns, body FROM {_IN_ORDER} documents d ON shelf = ? AND d.key = wanted.value"
        return list(map(Document._make, self._query(query, (listed(keys), shelf))))

    def shelf(self, shelf: str) -> Iterator[Document]:
        query = "SELECT key, time_ns, body FROM documents WHERE shelf = ? AND key > ? ORDER BY key LIMIT ?"
        last = ""
        while found := self._query(query, (shelf, last, _AT_ONCE)):
            yield from map(Document._make, found)
            last = found[-1][0]

    def shelves(self) -> dict[str, int]:
        return dict(self._query("SELECT shelf, count(*) FROM documents GROUP BY 1", ()))

    def put_scores(self, rows: Sequence[ScoreRow]) -> None:
        with self._writer.transaction() as db:
            db.executemany(f"INSERT OR IGNORE INTO score_rows VALUES ({','.join('?' * len(ScoreRow._fields))})", rows)

    def scores(self, where: Mapping[str, Collection[str]], failed: bool | None, limit: int | None) -> Iterable[bytes]:
        chosen = _score_filter(where)
        outcome = "1" if failed is None else f"(failed_to_score OR passed IS 0) = {failed:d}"
        query = f"""SELECT rowid FROM score_rows WHERE {chosen.sql} AND {outcome}
            ORDER BY created_ns DESC, digest DESC LIMIT ?"""
        with self._reader.use() as db:
            ids = array("q", (rowid for (rowid,) in db.execute(query, [*chosen.arguments, limit or -1])))[::-1]
        query = f"SELECT body FROM {_IN_ORDER} score_rows s ON s.rowid = wanted.value"
        for some in _listed_in_parts(ids):
            yield from (body for (body,) in self._query(query, (some,)))

    def score_stats(self, where: Mapping[str, Collection[str]]) -> list[ScoreStats]:
        chosen = _score_filter(where)
        query = f"""SELECT name, count(value), ifnull(sum(passed), 0), sum(failed_to_score), sum(skipped), avg(value),
            min(value), max(value) FROM score_rows WHERE {chosen.sql} GROUP BY name ORDER BY name"""
        return [ScoreStats(*row) for row in self._query(query, chosen.arguments)]

    def delete_traces(self, ended_before_ns: int | None) -> int:
        if not self._path.exists():
            return 0
        with self._writer.use() as db:
            if ended_before_ns is not None:
                deleting.find_old(db, ended_before_ns)
            with self._writer.transaction() as writing:
                deleted = deleting.delete_traces(writing, ended_before_ns)
            deleting.give_back_space(db)
        return deleted

    def delete_results(self, keep_shelves: Collection[str]) -> None:
        if self._path.exists():
            with self._writer.transaction() as db:
                db.execute("DELETE FROM score_rows")
                kept = "SELECT value FROM json_each(?)"
                db.execute(f"DELETE FROM documents WHERE shelf NOT IN ({kept})", (listed(keep_shelves),))

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _query(self, query: str, arguments: Sequence[object]) -> list[Values]:
        with self._reader.use() as db:
            return db.execute(query, arguments).fetchall()

    def _pages(self, selection: Selection, page: Page, *, traces: bool = False) -> Iterator[str]:
        with self._reader.transaction() as db:
            ids = page_ids(db, selection, page, traces=traces)
        return _listed_in_parts(ids)


def _listed_in_parts(ids: Sequence[int]) -> Iterator[str]:
    return (listed(ids[start : start + _AT_ONCE]) for start in range(0, len(ids), _AT_ONCE))


def _tallied_and_not(selection: Selection, by: Grouping | None) -> list[tuple[str, Where]]:
    """The whole hours of a selection come from the running totals, and only the rest from the spans."""
    s = replace(selection, duplicates=True)
    first, last = -(-(s.since_ns or 0) // HOUR_NS), (2**63 - 1 if s.until_ns is None else s.until_ns) // HOUR_NS
    if s.errors or s.search or s.conversation or s.trace_ids is not None or first >= last:
        return [("span_rows", span_filter(s))]
    timeless = span_filter(replace(s, since_ns=None, until_ns=None))
    last += s.until_ns is None
    part = WITH_TAGS if by == "tag" or s.tags or s.also_tags or s.exclude_tags else WITHOUT_TAGS
    hours = f"{part} AND s.hour >= {first} AND s.hour < {last}"
    parts = [("hourly", Where(f"{hours} AND {timeless.sql}", timeless.arguments))]
    if s.since_ns is not None:
        parts.append(("span_rows", span_filter(replace(s, until_ns=first * HOUR_NS))))
    if s.until_ns is not None:
        parts.append(("span_rows", span_filter(replace(s, since_ns=last * HOUR_NS))))
    return parts


def _id_range(prefix: str, digits: int) -> tuple[bytes, bytes]:
    return bytes.fromhex(prefix.ljust(digits, "0")), bytes.fromhex(prefix.ljust(digits, "f"))


def _score_filter(where: Mapping[str, Collection[str]]) -> Where:
    parts = [f"{column} IN (SELECT value FROM json_each(?))" for column in where]
    if list(where.get("source", ())) == ["human"]:
        parts.append("source = 'human'")  # written out, so that the index of labels applies
    return Where(" AND ".join(parts) or "1", [listed(values) for values in where.values()])
