"""The Backend protocol on ClickHouse."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain

from spanlab.model import SpanKey, TraceSummary
from spanlab.store.backend import NOTES, Document, Grouping, ScoreRow, Writer
from spanlab.store.clickhouse import queries
from spanlab.store.clickhouse.address import Address
from spanlab.store.clickhouse.database import Database
from spanlab.store.clickhouse.queries import SUMS, span_filter, span_pages, trace_filter, whole_traces
from spanlab.store.clickhouse.session import DriverSession, Session, literal, one_of
from spanlab.store.clickhouse.tables import ROW, Tables, in_blocks, to_row
from spanlab.store.clickhouse.writer import ClickHouseWriter
from spanlab.store.rows import Record, Row, Stamp
from spanlab.store.selection import Page, Selection, moment_ns
from spanlab.store.totals import HOUR_NS, Conversation, ScoreStats, Sums, summary_of

_AT_ONCE = 5000
_GROUP_KEYS = {
    None: "''",
    "kind": "kind",
    "model": queries.MODEL,
    "name": "name",
    "step": "step",
    "tag": "tags",
    "day": f"intDiv(start_ns, {24 * HOUR_NS}) * 24",
    "hour": f"intDiv(start_ns, {HOUR_NS})",
}
_RETENTION = "retention"


class ClickHouseBackend:
    def __init__(self, url: str, connect: Callable[[Address], Session] = DriverSession) -> None:
        self._address = Address.parse(url)
        self._database = Database(self._address, connect)
        self._tables = Tables(self._database)
        self._query, self._name, self._spans = self._database.query, self._database.name, self._tables.spans
        self._noted_sources: set[str] = set()
        self._expired_ns = 0

    def __str__(self) -> str:
        return str(self._address)

    def writing(self, trace_ids: Collection[str] = ()) -> AbstractContextManager[Writer]:
        if self._address.retention and time.time_ns() - self._expired_ns > HOUR_NS:
            self._expire(self._address.retention)
        return nullcontext(ClickHouseWriter(self._database, self._noted_sources, trace_ids))

    def records(self, selection: Selection, page: Page) -> Iterator[Record]:
        return chain.from_iterable(map(self._tables.records, span_pages(self._tables, selection, page, ROW)))

    def records_by_key(self, keys: Sequence[SpanKey]) -> Iterator[Record]:
        for start in range(0, len(keys), _AT_ONCE):
            some = keys[start : start + _AT_ONCE]
            yield from self._tables.records(self._tables.by_key(some, self._tables.blocks({t for t, _ in some})))

    def rows(self, selection: Selection, *, one_in: int = 1, older_than: int | None = None) -> Iterator[Row]:
        also = f"cityHash64(span_id) % {one_in} = 0 AND version < {older_than or 2**32}"
        return map(to_row, chain.from_iterable(span_pages(self._tables, selection, Page(), ROW, also)))

    def stamps(self, selection: Selection, page: Page) -> Iterator[Stamp]:
        for found in filter(None, span_pages(self._tables, selection, page, "trace_id, span_id, revision")):
            where = in_blocks(self._tables.blocks({row[0] for row in found}))
            query = f"SELECT trace_id, {queries.TRACE_REVISION} FROM {self._spans} WHERE {where} GROUP BY trace_id"
            whole: dict[str, int] = dict(self._query(query))
            yield from (Stamp(t, s, revision, whole.get(t, 0)) for t, s, revision in found)

    def summaries(self, selection: Selection, page: Page) -> Iterator[TraceSummary]:
        return map(summary_of, chain.from_iterable(queries.summary_pages(self._tables, selection, page)))

    def conversations(self, selection: Selection, page: Page) -> list[Conversation]:
        amounts = [f"{amount} AS sum{index}" for index, amount in enumerate(queries.SUM_LIST)]
        found = self._query(
            f"""SELECT talk, count(), min(began), max(ended), {", ".join(f"sum(sum{i})" for i in range(len(amounts)))}
            FROM (
                SELECT {queries.CONVERSATION} AS talk, min(start_ns) AS began, max(end_ns) AS ended,
                {", ".join(amounts)} {self._traces(selection)}
            ) WHERE talk != '' GROUP BY talk
            ORDER BY {queries.CONVERSATION_ORDER[page.column]} {"DESC" * page.descending}, max(ended) DESC, talk
            LIMIT {page.offset}, {page.limit or 2**40}"""
        )
        return [Conversation.of(row[0], row[1], row[2], row[3], Sums(*row[4:])) for row in found]

    def find_spans(self, prefix: str, limit: int) -> list[SpanKey]:
        where = f"span_id >= '{prefix}' AND span_id < '{prefix}g'"
        return self._query(f"SELECT DISTINCT trace_id, span_id FROM {self._name}.spans WHERE {where} LIMIT {limit}")

    def find_traces(self, prefix: str, limit: int) -> list[str]:
        where = f"trace_id >= '{prefix}' AND trace_id < '{prefix}g'"
        found = self._query(f"SELECT DISTINCT trace_id FROM {self._name}.blocks WHERE {where} LIMIT {limit}")
        return [trace_id for (trace_id,) in found]

    def sums(self, selection: Selection, by: Grouping | None) -> list[tuple[str | int | None, Sums]]:
        where = span_filter(self._tables, replace(selection, duplicates=True))
        found = self._query(
            f"SELECT {_GROUP_KEYS[by]} AS grouped, {SUMS} FROM {self._spans} WHERE {where} GROUP BY grouped"
        )
        return [(None if row[0] == "" else row[0], Sums(*row[1:])) for row in found if row[1]]

    def count_traces(self, selection: Selection) -> int:
        return sum(row[0] for row in self._query(f"SELECT count() FROM (SELECT trace_id {self._traces(selection)})"))

    def put(self, shelf: str, documents: Sequence[Document]) -> None:
        rows = [(shelf, d.key, d.time_ns, d.body, now) for now, d in enumerate(documents, time.time_ns())]
        self._database.insert("documents", rows)

    def get(self, shelf: str, keys: Collection[str]) -> list[Document]:
        return self._documents(shelf, one_of("key", keys))

    def shelf(self, shelf: str) -> Iterator[Document]:
        last = ""
        while found := self._documents(shelf, f"key > {literal(last)} ORDER BY key LIMIT {_AT_ONCE}"):
            yield from found
            last = found[-1].key

    def shelves(self) -> dict[str, int]:
        return dict(self._query(f"SELECT shelf, count() FROM {self._name}.documents FINAL GROUP BY shelf"))

    def put_scores(self, rows: Sequence[ScoreRow]) -> None:
        values = []
        for r in rows:
            outcome = r.value or 0.0, r.value is not None, -1 if r.passed is None else r.passed
            values.append((*r[:2], *[text or "" for text in r[2:7]], *outcome, *r[9:]))
        self._database.insert("scores", values)

    def scores(self, where: Mapping[str, Collection[str]], failed: bool | None, limit: int | None) -> Iterable[bytes]:
        outcome = "1" if failed is None else f"(failed_to_score OR passed = 0) = {failed:d}"
        chosen = f"SELECT created_ns, digest, body {self._scores(where)} AND {outcome}"
        if limit:
            newest = self._query(f"{chosen} ORDER BY created_ns DESC, digest DESC LIMIT {limit}")
            yield from (body.encode() for _, _, body in reversed(newest))
            return
        after = "1"
        while found := self._query(f"{chosen} AND {after} ORDER BY created_ns, digest LIMIT {10 * _AT_ONCE}"):
            yield from (body.encode() for _, _, body in found)
            created_ns, digest, _ = found[-1]
            after = f"created_ns >= {created_ns} AND (created_ns > {created_ns} OR digest > {digest})"

    def score_stats(self, where: Mapping[str, Collection[str]]) -> list[ScoreStats]:
        found = self._query(
            f"""SELECT name, sum(has_value), countIf(passed = 1), sum(failed_to_score), sum(skipped),
            avgIf(value, has_value), minIf(value, has_value), maxIf(value, has_value)
            {self._scores(where)} GROUP BY name ORDER BY name"""
        )
        return [ScoreStats(*row[:5], *(row[5:] if row[1] else (None,) * 3)) for row in found]

    def delete_traces(self, ended_before_ns: int | None, *, wait: bool = True) -> int:
        times = {"spans": "start_ns", "blocks": "first_ns", "logs": "time_ns"}
        where: dict[str, str | None] = dict.fromkeys(times)
        if ended_before_ns is not None:
            # Naming the few traces that were under way at that moment keeps subqueries out of the deletions.
            going_on = self._query(
                f"""SELECT trace_id FROM {self._name}.blocks GROUP BY trace_id
                HAVING min(first_ns) < {ended_before_ns} AND max(end_ns) >= {ended_before_ns}"""
            )
            spared = one_of("trace_id", [trace_id for (trace_id,) in going_on] or [""])
            where = {table: f"{column} < {ended_before_ns} AND NOT {spared}" for table, column in times.items()}
        deleted = sum(row[0] for row in self._query(f"SELECT count() FROM {self._spans} WHERE {where['spans'] or 1}"))
        for table, condition in where.items():
            self._database.delete(table, condition, wait=wait)
        return int(deleted)

    def delete_results(self, keep_shelves: Collection[str]) -> None:
        self._database.delete("scores", None)
        self._database.delete("documents", f"NOT {one_of('shelf', keep_shelves)}")

    def close(self) -> None:
        self._database.close()

    def _expire(self, retention: str) -> None:
        """Once an hour among all the writers, and in the background on the server."""
        self._expired_ns = now = time.time_ns()
        if all(now - note.time_ns > HOUR_NS for note in self.get(NOTES, [_RETENTION])):
            self.put(NOTES, [Document(_RETENTION, now, b"null")])
            self.delete_traces(moment_ns(retention), wait=False)

    def _traces(self, selection: Selection) -> str:
        where = whole_traces(self._tables, selection)
        return f"FROM {self._spans} WHERE {where} GROUP BY trace_id HAVING {trace_filter(selection)}"

    def _scores(self, where: Mapping[str, Collection[str]]) -> str:
        chosen = " AND ".join(one_of(column, values) for column, values in where.items()) or "1"
        return f"FROM {self._name}.scores FINAL WHERE {chosen}"

    def _documents(self, shelf: str, rest: str) -> list[Document]:
        query = f"SELECT key, time_ns, hex(body) FROM {self._name}.documents FINAL WHERE shelf = {literal(shelf)}"
        return [
            Document(key, time_ns, bytes.fromhex(body)) for key, time_ns, body in self._query(f"{query} AND {rest}")
        ]
