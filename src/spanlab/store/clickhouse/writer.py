"""One write to ClickHouse. There are no transactions, so a span's row goes in last, when all that it needs is there."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from spanlab.model import LogRecord, SpanKey
from spanlab.store.backend import Surroundings
from spanlab.store.clickhouse.database import Database
from spanlab.store.clickhouse.session import Values, one_of
from spanlab.store.clickhouse.tables import BLOCK, ROW, Block, Tables, in_blocks, in_periods, row_values, to_row
from spanlab.store.compression import compress
from spanlab.store.records import Encoder, log_digest, new_revision
from spanlab.store.rows import TOTALS, Entry, Record, Row

_BLOCK_BYTES = 2**20
_LONGEST_STREAM_NS = 3600 * 10**9
_LOGS = "logs"
"""Noted among the sources before the first log record is written."""
_SILENT = "kind IN ('llm', 'embedding') AND duplicate_of = '' AND NOT failed AND input_tokens < 0 AND output_tokens < 0"
_TOTALS_MAY_CHANGE = f"max(source = '{TOTALS}') AND max((source = '{TOTALS}' AND NOT covered) OR ({_SILENT}))"
_WORDS_ONLY = bytes(b if b > 127 else ord(chr(b).lower()) if chr(b).isalnum() else 32 for b in range(256))


def _spaced(words: str) -> bytes:
    """Lower case, with a space on both sides of every word."""
    return f" {words} ".encode().translate(_WORDS_ONLY)


class ClickHouseWriter:
    atomic = False

    def __init__(self, database: Database, noted_sources: set[str], trace_ids: Collection[str]) -> None:
        self._database = database
        self._tables = Tables(database)
        self._noted_sources = noted_sources
        self._sources: set[str] = set()
        self._inserted = False
        self._revision = new_revision()
        self._blocks: dict[str, list[Block]] = {}
        self._own_blocks: set[int] = set()
        """Until a row is changed, a trace that has only these holds nothing that the caller has not seen."""
        self._asked = [(trace_ids, self._tables.ask_blocks(trace_ids))]
        """Look-ups that the server is working on."""

    def rows(self, keys: Collection[SpanKey]) -> list[Row]:
        blocks = self._others_blocks({trace_id for trace_id, _ in keys})
        return [to_row(values) for values in self._tables.by_key(keys, blocks)] if blocks else []

    def records(self, keys: Sequence[SpanKey]) -> Iterator[Record]:
        return self._tables.records(self._tables.by_key(keys, self._tables.blocks({t for t, _ in keys})))

    def logs(self, keys: Collection[SpanKey]) -> list[LogRecord]:
        # Most stores hold no logs. Before the insert, old news will do: the caller asks again afterwards.
        sources = self.sources() if self._inserted else self._noted_sources
        return self._tables.logs(keys) if _LOGS in sources else []

    def calls_under(self, keys: Collection[SpanKey]) -> list[Row]:
        if not (blocks := self._others_blocks({trace_id for trace_id, _ in keys})):
            return []
        under = f"kind IN ('llm', 'embedding') AND {one_of('parent_id', {span_id for _, span_id in keys})}"
        return self._select(f"{in_blocks(blocks)} AND {under}")

    def sources(self) -> Collection[str]:
        if not self._sources:
            self._sources = {name for (name,) in self._tables.query(f"SELECT name FROM {self._database.name}.sources")}
            self._noted_sources |= self._sources
        return self._sources

    def claims(self, around: Surroundings) -> list[Row]:
        # The table is in order of start, and only a stream's result starts later than its work began.
        late = _LONGEST_STREAM_NS * any(source.endswith(" result") for source in around.sources)
        conditions = (
            in_periods("start_ns", [(start - around.longest_ns, end + late) for start, end in around.periods]),
            in_periods("begin_ns", around.periods, until="end_ns"),
            one_of("source", around.sources),
            f"({one_of('process', around.processes)} OR {one_of('call_id', around.call_ids)})",
            f"(revision != {self._revision} OR edits > 0)",
        )
        return self._select(" AND ".join(conditions))

    def traces_with_totals(self, trace_ids: Collection[str], *, all_of_them: bool) -> list[Row]:
        blocks = self._others_blocks(trace_ids)
        # A span that was derived again may have gained totals that its block does not know of.
        wanted = {block.trace_id for block in blocks if block.has_totals or not self._own_blocks}

        def spans_of(traces: Collection[str]) -> str:
            return in_blocks([block for block in blocks if block.trace_id in traces])

        if wanted and not all_of_them:
            query = f"SELECT trace_id FROM {self._tables.spans} WHERE {spans_of(wanted)} GROUP BY trace_id"
            wanted = {trace_id for (trace_id,) in self._tables.query(f"{query} HAVING {_TOTALS_MAY_CHANGE}")}
        return self._select(spans_of(wanted)) if wanted else []

    def insert(self, entries: Sequence[Entry]) -> None:
        by_trace: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            by_trace[entry.row.trace_id].append(entry)
        encoder, blocks, rows = Encoder(), [], []
        for trace_id, members in by_trace.items():
            for lines, some in _in_blocks(members, encoder):
                block = new_revision()
                starts = [entry.row.start_ns for entry in some]
                totals = any(entry.row.claim and entry.row.claim.source == TOTALS for entry in some)
                end_ns = max([entry.row.end_ns for entry in some])
                blocks.append((trace_id, block, min(starts), max(starts), end_ns, totals, compress(b"\n".join(lines))))
                self._own_blocks.add(block)
                for line, (row, _, words, preview) in enumerate(some):
                    rows.append((*row_values(row), block, line, 0, self._revision, _spaced(words), preview or ""))
        self._note_sources(_sources_of(entries))
        self._database.insert("blocks", blocks)
        self._database.insert("spans", rows)
        self._inserted = True
        # Another receiver may have written to these traces meanwhile.
        self._blocks.clear()
        self._asked.append((by_trace, self._tables.ask_blocks(by_trace)))

    def insert_logs(self, logs: Sequence[LogRecord]) -> list[LogRecord]:
        self._note_sources({_LOGS})
        stored = self.logs({(log.trace_id, log.span_id) for log in logs})
        seen = {(log.trace_id, log.span_id, log_digest(log)) for log in stored}
        keyed = {(log.trace_id, log.span_id, log_digest(log)): log for log in logs}
        new = {key: log for key, log in keyed.items() if key not in seen}
        encoder = Encoder()
        rows = [
            (*key, log.time_ns or log.observed_ns or time.time_ns(), place, encoder.log(log).decode())
            for place, (key, log) in enumerate(new.items(), len(stored))
        ]
        self._database.insert("logs", rows)
        return list(new.values())

    def rewrite(self, entries: Sequence[Entry]) -> None:
        self._note_sources(_sources_of(entries))
        texts = {entry.row.key: (_spaced(entry.words), entry.preview or "") for entry in entries}
        self._replace([entry.row for entry in entries], texts)

    def recount(self, rows: Sequence[Row]) -> None:
        self._replace(rows, {})

    def _replace(self, rows: Sequence[Row], texts: dict[SpanKey, Values]) -> None:
        self._own_blocks.clear()
        self._collect()
        self._blocks.clear()
        blocks = self._others_blocks({row.trace_id for row in rows})
        found = self._tables.by_key([row.key for row in rows], blocks, f"{ROW}, edits, words, preview")
        wanted, replaced = {row.key: row for row in rows}, []
        for values in found:
            key, (block, line, edits, *text) = values[:2], values[BLOCK:]
            # A count changes only the count: the rest of the row may have been derived again since it was read.
            row = wanted[key] if key in texts else to_row(values).with_count(wanted[key].counted)
            replaced.append((*row_values(row), block, line, edits + 1, self._revision, *texts.get(key, text)))
        self._database.insert("spans", replaced)

    def _others_blocks(self, trace_ids: Collection[str]) -> list[Block]:
        """All the blocks of those traces that have a block from another write."""
        self._collect()
        if unknown := [trace_id for trace_id in trace_ids if trace_id not in self._blocks]:
            self._asked.append((unknown, self._tables.ask_blocks(unknown)))
            self._collect()
        shared = [t for t in trace_ids if any(block.block not in self._own_blocks for block in self._blocks[t])]
        return [block for trace_id in shared for block in self._blocks[trace_id]]

    def _collect(self) -> None:
        while self._asked:
            trace_ids, answer = self._asked.pop(0)
            self._blocks |= {trace_id: [] for trace_id in trace_ids}
            for block in answer():
                self._blocks[block.trace_id].append(block)

    def _note_sources(self, sources: set[str]) -> None:
        new = sources - self._noted_sources
        self._database.insert("sources", [(source,) for source in new])
        self._noted_sources |= new
        self._sources = self._sources and self._sources | new

    def _select(self, where: str) -> list[Row]:
        return [
            to_row(values) for values in self._tables.query(f"SELECT {ROW} FROM {self._tables.spans} WHERE {where}")
        ]


def _sources_of(entries: Sequence[Entry]) -> set[str]:
    return {entry.row.claim.source for entry in entries if entry.row.claim}


def _in_blocks(entries: Sequence[Entry], encoder: Encoder) -> Iterator[tuple[list[bytes], Sequence[Entry]]]:
    lines: list[bytes] = []
    size = 0
    for stop, entry in enumerate(entries, 1):
        lines.append(encoder.span(entry.raw))
        size += len(lines[-1])
        if size >= _BLOCK_BYTES or stop == len(entries):
            yield lines, entries[stop - len(lines) : stop]
            lines, size = [], 0
