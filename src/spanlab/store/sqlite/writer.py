"""One write to a SQLite store, inside one transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count

from spanlab.model import LogRecord, SpanKey
from spanlab.store.backend import Surroundings
from spanlab.store.records import Decoder, Encoder, log_digest, new_revision
from spanlab.store.rows import Entry, Record, Row
from spanlab.store.sqlite import tables, tallies
from spanlab.store.sqlite.blocks import BlockWriter, PieceReader, read_lines
from spanlab.store.sqlite.tables import COUNTED, DERIVED, ROW, SPANS, Values, listed, select_in, to_row

_blob = bytearray.fromhex
_FROM, _TO = "json_extract(period.value, '$[0]')", "json_extract(period.value, '$[1]')"
# A period begins at least ten seconds before the span that it is for, so only long spans matter before it.
_CLAIMS = " UNION ALL ".join(
    f"""SELECT {ROW} FROM json_each(:sources) source CROSS JOIN json_each(:periods) period
    CROSS JOIN span_rows s INDEXED BY {index} JOIN trace_rows t ON t.id = s.trace
    WHERE s.source = source.value AND s.id < :before AND {when}
    AND (s.process IN (SELECT value FROM json_each(:processes))
        OR s.call_id IN (SELECT value FROM json_each(:call_ids)))"""
    for index, when in {
        "spans_by_source": f"s.begin_ns BETWEEN {_FROM} AND {_TO}",
        "long_claims": f"""s.source > 0 AND s.start_ns + s.duration_ns - s.begin_ns > 9000000000
            AND s.begin_ns BETWEEN {_FROM} - :longest AND {_FROM} AND s.start_ns + s.duration_ns >= {_FROM}""",
    }.items()
)
_TOTALS = "SELECT 1 FROM span_rows INDEXED BY spans_with_totals WHERE trace = value AND source = 0"
_WITH_TOTALS = f"""SELECT {ROW} FROM {SPANS} WHERE s.trace IN (
    SELECT value FROM json_each(?) WHERE EXISTS ({_TOTALS}) AND (? OR EXISTS ({_TOTALS} AND covered = 0) OR EXISTS (
        SELECT 1 FROM span_rows INDEXED BY silent_calls WHERE trace = value
        AND kind IN ('llm', 'embedding') AND coalesce(duplicate_of, error, input_tokens, output_tokens) IS NULL)))"""


class SQLiteWriter:
    atomic = True

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._blocks = BlockWriter(db)
        self._first_id = self._blocks.next_id
        self._revision = new_revision()
        self._sources: dict[str, int] = dict(db.execute("SELECT name, id FROM sources"))
        self._traces: dict[str, int | None] = {}
        self._begun: set[str] = set()
        """Traces that were not there before this write. Most are, and they need no look-up."""
        self._alone = True
        """No row has been changed, so what the caller counted for the traces that it began still holds."""

    def rows(self, keys: Collection[SpanKey]) -> list[Row]:
        return [to_row(values) for values in self._by_key(keys)]

    def records(self, keys: Sequence[SpanKey]) -> Iterator[Record]:
        return tables.Packed.read(self._db, self._by_key(keys)).records(self._decoder())

    def logs(self, keys: Collection[SpanKey]) -> list[LogRecord]:
        ids = tables.log_ids(self._db, keys)
        return tables.decode_logs(ids, read_lines(self._db, ids), self._decoder())

    def calls_under(self, keys: Collection[SpanKey]) -> list[Row]:
        numbers = self._numbers({trace_id for trace_id, _ in keys})
        wanted = [(numbers[t], bytes.fromhex(s)) for t, s in keys if t in numbers and self._had_rows(t)]
        query = f"""SELECT {ROW} FROM wanted CROSS JOIN span_rows s INDEXED BY calls_by_parent JOIN trace_rows t
            ON t.id = s.trace WHERE s.trace = column1 AND s.parent_id = column2 AND s.kind IN ('llm', 'embedding')"""
        return [to_row(values) for values in select_in(self._db, query, wanted)]

    def sources(self) -> Collection[str]:
        return self._sources

    def claims(self, around: Surroundings) -> list[Row]:
        arguments = {
            "sources": listed(self._sources[source] for source in around.sources),
            "periods": listed(around.periods),
            "processes": listed(around.processes),
            "call_ids": listed(around.call_ids),
            "longest": around.longest_ns,
            "before": self._first_id,
        }
        return [to_row(values) for values in self._db.execute(_CLAIMS, arguments)]

    def traces_with_totals(self, trace_ids: Collection[str], *, all_of_them: bool) -> list[Row]:
        numbers = [number for trace_id, number in self._numbers(trace_ids).items() if self._had_rows(trace_id)]
        found = self._db.execute(_WITH_TOTALS, (listed(numbers), all_of_them)) if numbers else ()
        return [to_row(values) for values in found]

    def insert(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        by_trace: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_trace[entry.row.trace_id].append(entry)
        numbers = self._numbers(by_trace)
        unused = count(self._db.execute("SELECT ifnull(max(id), 0) + 1 FROM trace_rows").fetchone()[0])
        first_id = self._blocks.next_id
        rows: list[Values] = []
        traces, words, raws = [], [], []
        for trace_id, members in by_trace.items():
            if (number := numbers.get(trace_id)) is None:
                number = self._traces[trace_id] = next(unused)
                self._begun.add(trace_id)
            traces.append(tallies.describe_trace(number, members, count(first_id + len(rows))))
            for record_id, (row, raw, text, _) in enumerate(members, first_id + len(rows)):
                parent, start = _blob(row.parent_id) if row.parent_id else tables.NULL, row.start_ns
                fixed = record_id, number, _blob(row.span_id), parent, start, row.end_ns - start, self._revision
                rows.append(fixed + tables.derived_values(row, self._source_id) + tables.counted_values(row.counted))
                words.append((record_id, text))
                raws.append(raw)
        self._blocks.append(map(Encoder(self._blocks).span, raws), max([raw.start_ns for raw in raws]))
        self._db.executemany(tallies.DESCRIBE_TRACE, traces)
        tables.insert_rows(self._db, "span_rows", rows)
        tallies.tally(self._db, tallies.FROM_ID, first_id, 1, self._revision)
        self._index(words)

    def insert_logs(self, logs: Sequence[LogRecord]) -> list[LogRecord]:
        new: list[LogRecord] = []
        for log in logs:
            key = bytes.fromhex(log.trace_id), bytes.fromhex(log.span_id), log_digest(log)
            values = *key, self._blocks.next_id + len(new), log.time_ns or log.observed_ns
            if self._db.execute("INSERT OR IGNORE INTO log_rows VALUES (?, ?, ?, ?, ?)", values).rowcount:
                new.append(log)
        self._blocks.append(map(Encoder(self._blocks).log, new), 0)
        return new

    def rewrite(self, entries: Sequence[Entry]) -> None:
        rows = [entry.row for entry in entries]
        values = [(*tables.derived_values(row, self._source_id), *tables.counted_values(row.counted)) for row in rows]
        ids = self._update(rows, DERIVED + COUNTED, values)
        traces = self._numbers({row.trace_id for row in rows})
        for entry, record_id in zip(entries, ids, strict=True):
            described = tallies.describe_trace(traces[entry.row.trace_id], [entry], [record_id])
            self._db.execute(tallies.DESCRIBE_TRACE, described)
        # The index keeps no text, so a row cannot be replaced. Its new words are added to those it had.
        self._index(sorted(zip(ids, [entry.words for entry in entries], strict=True)))

    def recount(self, rows: Sequence[Row]) -> None:
        self._update(rows, COUNTED, [tables.counted_values(row.counted) for row in rows])

    def _index(self, words: Sequence[tuple[int, str]]) -> None:
        # Each statement makes a segment of the index, which must later be merged, so there are as few as can be.
        tables.insert_rows(self._db, "search (rowid, words)", words, at_once=1000)

    def _update(self, rows: Sequence[Row], columns: Sequence[str], values: Iterable[Values]) -> list[int]:
        self._alone = False
        stored = {(found[1].hex(), found[2].hex()): found[0] for found in self._by_key([row.key for row in rows])}
        ids = [stored[row.key] for row in rows]
        update = f"UPDATE span_rows SET {', '.join(f'{name} = ?' for name in columns)}, revision = ? WHERE id = ?"
        tallies.tally(self._db, tallies.THESE_IDS, listed(ids), -1, self._revision)
        self._db.executemany(update, [(*row, self._revision, id_) for row, id_ in zip(values, ids, strict=True)])
        tallies.tally(self._db, tallies.THESE_IDS, listed(ids), 1, self._revision)
        return ids

    def _had_rows(self, trace_id: str) -> bool:
        return not (self._alone and trace_id in self._begun)

    def _by_key(self, keys: Collection[SpanKey]) -> list[Values]:
        numbers = self._numbers({trace_id for trace_id, _ in keys})
        return tables.by_key(self._db, [key for key in keys if key[0] in numbers])

    def _numbers(self, trace_ids: Collection[str]) -> dict[str, int]:
        """The row numbers of those traces that are stored."""
        if unknown := [trace_id for trace_id in trace_ids if trace_id not in self._traces]:
            self._traces |= dict.fromkeys(unknown)
            query = "SELECT trace_id, id FROM wanted CROSS JOIN trace_rows ON trace_id = column1"
            found = select_in(self._db, query, [(bytes.fromhex(trace_id),) for trace_id in unknown])
            self._traces |= {trace_id.hex(): number for trace_id, number in found}
        return {trace_id: number for trace_id in trace_ids if (number := self._traces[trace_id]) is not None}

    def _source_id(self, source: str) -> int:
        if source not in self._sources:
            self._sources[source] = self._db.execute("INSERT INTO sources (name) VALUES (?)", (source,)).lastrowid or 0
        return self._sources[source]

    def _decoder(self) -> Decoder:
        return Decoder(PieceReader(self._db.execute))
