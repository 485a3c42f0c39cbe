"""Running totals for each trace and each hour, so that lists and metrics need not read every span."""

import sqlite3
from collections.abc import Iterable, Sequence
from struct import Struct

from spanlab.store.rows import Entry
from spanlab.store.sqlite.tables import NULL, Values
from spanlab.store.totals import HOUR_NS, LONGEST_US, Sums

_OF_ONE_SPAN = (
    "1",
    "s.duplicate_of IS NULL",
    "s.duplicate_of IS NULL AND s.error IS NOT NULL",
    "s.duplicate_of IS NULL AND s.kind IN ('llm', 'embedding')",
    "s.unpriced",
    "ifnull(s.input_tokens, 0)",
    "s.input_tokens IS NOT NULL",
    "ifnull(s.output_tokens, 0)",
    "s.output_tokens IS NOT NULL",
    "ifnull(s.cost, 0)",
    "s.cost IS NOT NULL",
    f"(s.duplicate_of IS NULL) * min(s.duration_ns / 1000, {LONGEST_US})",
)
SUM_SPANS = ", ".join(f"sum({amount})" for amount in _OF_ONE_SPAN)
SUM_TALLIES = ", ".join(f"sum({name})" for name in Sums._fields)

_SIGNED = ", ".join(f":sign * sum({amount}) AS {name}" for name, amount in zip(Sums._fields, _OF_ONE_SPAN, strict=True))
# Tags multiply the rows of an hour, so spans that have any are also added up without them.
_UNTAGGED, _BY_TAGS, _TAGGED = 0, 1, 2
WITH_TAGS, WITHOUT_TAGS = f"s.part IN ({_UNTAGGED}, {_BY_TAGS})", f"s.part IN ({_UNTAGGED}, {_TAGGED})"
_HOURLY = [
    f"""INSERT INTO hourly SELECT {part}, s.start_ns / {HOUR_NS}, kind, name, step, ifnull(model, ''),
        ifnull(response_model, ''), {tags}, from_judge, {_SIGNED}
    FROM span_rows s WHERE {{}} AND {which} GROUP BY 2, 3, 4, 5, 6, 7, 8, 9
    ON CONFLICT (part, hour, kind, name, step, model, response_model, tags, from_judge)
    DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in Sums._fields)}"""
    for part, tags, which in ((f"iif(tags = '', {_UNTAGGED}, {_BY_TAGS})", "tags", "1"), (_TAGGED, "''", "tags != ''"))
]
_TRACES = f"""
    UPDATE trace_rows SET revision = :revision,
        {", ".join(f"{name} = trace_rows.{name} + delta.{name}" for name in Sums._fields)}
    FROM (SELECT trace, {_SIGNED} FROM span_rows s NOT INDEXED WHERE {{}} GROUP BY trace) delta
    WHERE id = delta.trace"""

FROM_ID = "s.id >= :ids"
THESE_IDS = "s.id IN (SELECT value FROM json_each(:ids))"


def tally(db: sqlite3.Connection, which: str, ids: int | str, sign: int, revision: int) -> None:
    """Add some spans to the totals, or take them away before they change."""
    arguments = {"ids": ids, "sign": sign, "revision": revision}
    for statement in (*_HOURLY, _TRACES):
        db.execute(statement.format(which), arguments)


_rank = Struct(">?QQ").pack
DESCRIBE_TRACE = """
    INSERT INTO trace_rows (
        id, trace_id, start_ns, end_ns, revision, root, root_rank, input, input_rank, conversation, paused, from_judge
    ) VALUES (?, ?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET
        start_ns = min(start_ns, excluded.start_ns), end_ns = max(end_ns, excluded.end_ns),
        root = iif(excluded.root_rank < root_rank, excluded.root, root), root_rank = min(root_rank, excluded.root_rank),
        input = iif(input IS NULL OR excluded.input_rank <= input_rank, excluded.input, input),
        input_rank = iif(input IS NULL OR excluded.input_rank <= input_rank, excluded.input_rank, input_rank),
        conversation = ifnull(min(conversation, excluded.conversation), ifnull(conversation, excluded.conversation)),
        paused = max(paused, excluded.paused), from_judge = min(from_judge, excluded.from_judge)"""


def describe_trace(number: int, entries: Sequence[Entry], ids: Iterable[int]) -> Values:
    """The parameters of DESCRIBE_TRACE: what these spans of one trace say about it."""
    # One pass, since a program with no agent makes a trace of every span.
    first = entries[0].row
    start_ns, end_ns, conversation, paused, from_judge = first.start_ns, first.end_ns, None, False, True
    root: tuple[bool, int, int, str, int] = (True, 2**63, 0, "", 0)
    asked: tuple[bool, int, str] | None = None
    for (row, _, _, preview), record_id in zip(entries, ids, strict=False):
        if row.start_ns < start_ns:
            start_ns = row.start_ns
        if row.end_ns > end_ns:
            end_ns = row.end_ns
        if (rank := (row.parent_id is not None, row.start_ns, 2**63 - row.end_ns, row.span_id, record_id)) < root:
            root = rank
        if preview and (asked is None or (not row.top, row.start_ns, preview) < asked):
            asked = not row.top, row.start_ns, preview
        if row.conversation and (conversation is None or row.conversation < conversation):
            conversation = row.conversation
        paused, from_judge = paused or row.paused, from_judge and row.from_judge
    root_rank = bytearray(_rank(*root[:3])) + bytes.fromhex(root[3])
    given = (asked[2], bytearray(_rank(asked[0], asked[1], 0))) if asked else (NULL, NULL)
    times = bytearray.fromhex(first.trace_id), start_ns, end_ns
    return number, *times, root[4], root_rank, *given, conversation or NULL, int(paused), int(from_judge)
