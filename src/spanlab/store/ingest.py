"""Putting spans into any back end, and keeping the counts right as their duplicates and parents arrive."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from spanlab.model import Batch, RawSpan, SpanKey
from spanlab.pricing import Prices
from spanlab.store.backend import Backend, Surroundings, Writer, merged_periods
from spanlab.store.counting import count_calls, count_parents, count_rows
from spanlab.store.derive import entry_of
from spanlab.store.matching import LONGEST_WAIT, reach
from spanlab.store.rows import TOTALS, Entry, Row
from spanlab.store.totals import Added
from spanlab.store.views import logs_by_span

_MOST_PASSES = 10


def ingest(backend: Backend, batch: Batch, prices: Prices) -> Added:
    raws: dict[SpanKey, RawSpan] = {}
    for raw in batch.spans:
        raws.setdefault((raw.trace_id, raw.span_id), raw)
    # Most of the work happens before the write begins, so that other writers wait as little as possible.
    write = backend.writing({trace_id for trace_id, _ in raws})
    brought = logs_by_span(batch.logs)
    entries = {key: entry_of(raw, brought.get(key, ())) for key, raw in raws.items()}
    counted = count_rows([entry.row for entry in entries.values()], prices)

    with write as writer:
        held = writer.rows(entries)
        for row in held:
            del entries[row.key]
        new_logs = writer.insert_logs(batch.logs) if batch.logs else []
        logs = logs_by_span(writer.logs(entries))
        anew = {key: entry_of(raws[key], records) for key, records in logs.items() if records != brought.get(key)}
        entries |= anew
        if held or anew:
            counted = count_rows([entry.row for entry in entries.values()], prices)
        writer.insert([Entry(counted[key], e.raw, e.words, e.preview) for key, e in entries.items()])

        changed = list(counted.values())
        if writer.atomic:
            late = {(log.trace_id, log.span_id) for log in new_logs} - entries.keys()
        else:
            # Another receiver may be storing the other half of a pair right now, or may have died halfway.
            late = {(log.trace_id, log.span_id) for log in batch.logs} - entries.keys()
            late |= {key for key, now in logs_by_span(writer.logs(raws)).items() if len(now) != len(logs.get(key, ()))}
            changed += held
        changed += derive_again(writer, list(late))
        settle(writer, changed, prices, consistent=not (late or (held and not writer.atomic)))
    return Added(len(entries), len(batch.spans) - len(entries), len(new_logs))


def derive_again(writer: Writer, keys: Sequence[SpanKey]) -> list[Row]:
    """Read stored spans anew, since their logs arrived or a dialect improved. Their counts are left to `settle`."""
    entries = []
    for stored, raw, logs in writer.records(keys) if keys else ():
        entry = entry_of(raw, logs)
        entries.append(entry._replace(row=entry.row.with_count(stored.counted) if entry.row.claim else entry.row))
    if entries:
        writer.rewrite(entries)
    return [entry.row for entry in entries]


def settle(writer: Writer, rows: Sequence[Row], prices: Prices, *, consistent: bool = False) -> None:
    """Correct the counts of these stored rows and of the rows around them.

    `consistent` says that the rows' counts are right among themselves, so only other rows can change them.
    """
    for _ in range(_MOST_PASSES):
        calls = _settle_calls(writer, rows, prices, consistent)
        if calls:
            writer.recount(calls)
        whole = writer.traces_with_totals({row.trace_id for row in (*rows, *calls)}, all_of_them=not consistent)
        if parents := count_parents(whole, prices):
            writer.recount(parents)
        if writer.atomic or not (calls or parents):
            return
        # With no lock, another writer may have counted the same rows from what it saw. Whoever writes last checks.
        rows, consistent = writer.rows({row.key for row in (*calls, *parents)}), False


def _settle_calls(writer: Writer, rows: Sequence[Row], prices: Prices, consistent: bool) -> list[Row]:
    """Widen the circle until every row whose count changes has had its own surroundings read."""
    known = {row.key: row for row in rows}
    explored: set[SpanKey] = set()
    changed: list[Row] = []
    frontier = [row for row in known.values() if row.counted.group or (row.claim and row.claim.source != TOTALS)]
    while frontier:
        explored.update(row.key for row in frontier)
        found = [row for row in _neighbours(writer, frontier, known) if row.claim and row.key not in known]
        if consistent and not found:
            break
        consistent = False
        known |= {row.key: row for row in found}
        missing = {key for row in (*frontier, *found) for key in row.counted.group if key not in known}
        known |= {row.key: row for row in writer.rows(missing)} if missing else {}
        _add_relatives(writer, known, explored)
        changed = count_calls(known.values(), prices)
        frontier = [row for row in changed if row.key not in explored]
    return changed


def _add_relatives(writer: Writer, known: dict[SpanKey, Row], explored: Collection[SpanKey]) -> None:
    """Whether a neighbour is free to pair depends on the calls directly above and below it, and on theirs."""
    rows = [row for key, row in known.items() if key not in explored]
    while rows:
        rows = [row for row in _relatives(writer, rows, known) if row.key not in known]
        known.update((row.key, row) for row in rows)


def _relatives(writer: Writer, rows: Sequence[Row], known: Collection[SpanKey]) -> list[Row]:
    if not (calls := [row for row in rows if row.is_call]):
        return []
    parents = {(row.trace_id, row.parent_id) for row in calls if row.parent_id}
    above = writer.rows([key for key in parents if key not in known])
    return [row for row in above if row.is_call] + writer.calls_under([row.key for row in calls])


def _neighbours(writer: Writer, rows: Sequence[Row], known: Collection[SpanKey]) -> Iterator[Row]:
    yield from _relatives(writer, rows, known)
    by_source: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.claim:
            by_source[row.claim.source].append(row)
    sources = writer.sources()
    for source, members in by_source.items():
        kind = source.partition(" ")[0]
        if others := [other for other in sources if other != source and other.partition(" ")[0] == kind]:
            claims = [(row, row.claim) for row in members if row.claim]
            yield from writer.claims(
                Surroundings(
                    others,
                    merged_periods(reach(row, claim) for row, claim in claims),
                    {claim.process for _, claim in claims},
                    {claim.call_id for _, claim in claims if claim.call_id},
                    LONGEST_WAIT,
                )
            )
