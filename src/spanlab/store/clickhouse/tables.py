"""Rows and records to and from their tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from spanlab.model import NO_USAGE, LogRecord, SpanKey, Usage
from spanlab.store.backend import join_tags, merged_periods, split_tags
from spanlab.store.clickhouse.database import Database
from spanlab.store.clickhouse.session import Values, one_of
from spanlab.store.compression import decompress
from spanlab.store.records import Decoder, pack_claim, pack_group, unpack_claim, unpack_group, usage_fields
from spanlab.store.rows import NOTHING, Count, Record, Row
from spanlab.store.views import logs_by_span

ROW = """trace_id, span_id, parent_id, start_ns, end_ns, kind, name, step, failed, error, tags, conversation,
    from_judge, paused, top, version, source, process, call_id, begin_ns, claim, model, response_model,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost, unpriced,
    duplicate_of, call_group, covered, block, line"""
BLOCK = 33
"""Where `block` is in ROW. The row's own columns come before it, and `line` after."""
_NO_CLAIM = "", 0, "", 0, ""
_NO_COUNT = "", "", -1, -1, -1, -1, -1, -1, 0, "", "", 0
_MOST_PERIODS = 50
_RECORDS_AT_ONCE = 1000


def row_values(row: Row) -> Values:
    """The columns of ROW, up to `block`."""
    claimed: Values = _NO_CLAIM
    if claim := row.claim:
        claimed = claim.source, claim.process, claim.call_id or "", claim.begin_ns, pack_claim(claim)
    counted: Values = _NO_COUNT
    if (count := row.counted) is not NOTHING:
        amounts = [-1 if amount is None else amount for amount in (*usage_fields(count.usage), count.cost)]
        grouping = count.duplicate_of or "", pack_group(count.group), count.covered
        counted = count.model or "", count.response_model or "", *amounts, count.unpriced, *grouping
    described = row.error is not None, row.error or "", join_tags(row.tags), row.conversation or ""
    return row.trace_id, row.span_id, row.parent_id or "", *row[3:8], *described, *row[11:15], *claimed, *counted


def to_row(v: Values) -> Row:
    count = NOTHING
    if v[21:BLOCK] != _NO_COUNT:
        *tokens, cost = [None if amount < 0 else amount for amount in v[23:29]]
        usage = Usage(*tokens) if max(v[23:28]) >= 0 else NO_USAGE
        grouping = v[30] or None, unpack_group(v[31]), bool(v[32])
        count = Count(v[21] or None, v[22] or None, usage, cost, bool(v[29]), *grouping)
    claim = unpack_claim(v[16], v[17], v[18] or None, v[19], v[20]) if v[16] else None
    described = v[9] if v[8] else None, split_tags(v[10]), v[11] or None, *map(bool, v[12:15])
    return Row._make((v[0], v[1], v[2] or None, *v[3:8], *described, v[15], claim, count))


class Block(NamedTuple):
    trace_id: str
    block: int
    first_ns: int
    last_ns: int
    has_totals: int


def in_periods(column: str, periods: Iterable[tuple[int, int]], until: str | None = None) -> str:
    """A moment within one of the periods or, with `until`, a stretch of time that touches one."""
    merged = merged_periods(periods)
    if len(merged) > _MOST_PERIODS:  # keep the widest gaps, and close the others
        gaps = sorted(range(1, len(merged)), key=lambda i: merged[i - 1][1] - merged[i][0])[: _MOST_PERIODS - 1]
        cuts = [0, *sorted(gaps), len(merged)]
        merged = [(merged[start][0], merged[stop - 1][1]) for start, stop in pairwise(cuts)]
    within = [f"({until or column} >= {start} AND {column} <= {end})" for start, end in merged]
    return f"({' OR '.join(within) or 0})"


def in_blocks(blocks: Collection[Block]) -> str:
    """The spans of these blocks' traces. The times let the server skip the rest of the table."""
    times = in_periods("start_ns", [(block.first_ns, block.last_ns) for block in blocks])
    return f"{times} AND {one_of('trace_id', {block.trace_id for block in blocks})}"


class Tables:
    """Look-ups by id, which reads and writes both need."""

    def __init__(self, database: Database) -> None:
        self.name = database.name
        self.query, self._ask = database.query, database.ask
        self.spans = f"{self.name}.spans FINAL"

    def blocks(self, trace_ids: Collection[str]) -> list[Block]:
        return self.ask_blocks(trace_ids)()

    def ask_blocks(self, trace_ids: Collection[str]) -> Callable[[], list[Block]]:
        query = f"SELECT {', '.join(Block._fields)} FROM {self.name}.blocks WHERE {one_of('trace_id', trace_ids)}"
        answer = self._ask(query) if trace_ids else list
        return lambda: list(map(Block._make, answer()))

    def by_key(self, keys: Collection[SpanKey], blocks: Collection[Block], columns: str = ROW) -> list[Values]:
        traces = {block.trace_id for block in blocks}
        if not (wanted := {key for key in keys if key[0] in traces}):
            return []
        where = f"{in_blocks(blocks)} AND {one_of('span_id', {span_id for _, span_id in wanted})}"
        found = {row[:2]: row for row in self.query(f"SELECT {columns} FROM {self.spans} WHERE {where}")}
        return [row for key, row in found.items() if key in wanted]

    def logs(self, keys: Collection[SpanKey]) -> list[LogRecord]:
        if not (wanted := set(keys)):
            return []
        found = self.query(
            f"""SELECT trace_id, span_id, record FROM {self.name}.logs FINAL
            WHERE {one_of("trace_id", {trace_id for trace_id, _ in wanted})} ORDER BY time_ns, place"""
        )
        return [Decoder().log(record.encode(), t, s) for t, s, record in found if (t, s) in wanted]

    def records(self, found: Sequence[Values]) -> Iterator[Record]:
        """From the columns of ROW, in the same order."""
        decoder = Decoder()
        for start in range(0, len(found), _RECORDS_AT_ONCE):
            rows = found[start : start + _RECORDS_AT_ONCE]
            where = f"{one_of('trace_id', {v[0] for v in rows})} AND {one_of('block', {v[BLOCK] for v in rows})}"
            query = f"SELECT block, hex(data) FROM {self.name}.blocks PREWHERE {where}"
            packed: dict[int, str] = dict(self.query(query))
            logs = logs_by_span(self.logs([v[:2] for v in rows]))
            last_use = {v[BLOCK]: place for place, v in enumerate(rows)}
            lines: dict[int, list[bytes]] = {}
            for place, values in enumerate(rows):
                row, block = to_row(values), values[BLOCK]
                if block not in packed:  # deleted since the row was read
                    continue
                if block not in lines:
                    lines[block] = decompress(bytes.fromhex(packed[block])).split(b"\n")
                line = (lines.pop(block) if last_use[block] == place else lines[block])[values[BLOCK + 1]]
                raw = decoder.span(line, row.trace_id, row.span_id, row.parent_id, row.start_ns)
                yield Record(row, raw, logs.get(row.key, ()))
