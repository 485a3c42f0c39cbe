"""A selection as SQL, and long lists read a page at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from spanlab.store.backend import join_tags
from spanlab.store.clickhouse.session import Values, literal, one_of
from spanlab.store.clickhouse.tables import Tables, in_blocks
from spanlab.store.search import terms
from spanlab.store.selection import Page, Selection
from spanlab.store.totals import LONGEST_US

_COUNTED = "duplicate_of = ''"
SUM_LIST = (
    "count()",
    f"countIf({_COUNTED})",
    f"countIf({_COUNTED} AND failed)",
    f"countIf({_COUNTED} AND kind IN ('llm', 'embedding'))",
    "sum(unpriced)",
    *(
        amount
        for column in ("input_tokens", "output_tokens", "cost")
        for amount in (f"sumIf({column}, {column} >= 0)", f"countIf({column} >= 0)")
    ),
    f"sumIf(least(intDiv(end_ns - start_ns, 1000), toInt64({LONGEST_US})), {_COUNTED})",
)
SUMS = ", ".join(SUM_LIST)
TRACE_REVISION = "sum(revision) % 281474976710656"
CONVERSATION = "minIf(conversation, conversation != '')"
_ROOT = "(parent_id != '', start_ns, -end_ns, span_id)"
_NAME = f"argMin(name, {_ROOT})"
_STATUS = f"""multiIf(NOT argMin(top, {_ROOT}), 'unfinished', argMin(failed, {_ROOT}), 'error',
    max(paused), 'interrupted', 'ok')"""
_SUMMARY = f"""trace_id, {_NAME}, min(start_ns), max(end_ns), {_STATUS},
    argMinIf(preview, (NOT top, start_ns, preview), preview != ''), {CONVERSATION}, {TRACE_REVISION}, {SUMS}"""
MODEL = "if(model != '', model, response_model)"
_SPAN_ORDER = {
    "start": "start_ns",
    "duration": "end_ns - start_ns",
    "name": "lower(name)",
    "kind": "kind",
    "model": MODEL,
    "status": "failed",
    "tokens": "greatest(input_tokens, 0) + greatest(output_tokens, 0)",
    "cost": "cost",
}
_TRACE_ORDER = {
    "start": "min(start_ns)",
    "duration": "max(end_ns) - min(start_ns)",
    "name": f"lower({_NAME})",
    "status": _STATUS,
    "spans": SUM_LIST[0],
    "errors": SUM_LIST[2],
    "calls": SUM_LIST[3],
    "tokens": f"{SUM_LIST[5]} + {SUM_LIST[7]}",
    "cost": f"if({SUM_LIST[10]} > 0, {SUM_LIST[9]}, -1)",
}
CONVERSATION_ORDER = {
    "end": "max(ended)",
    "duration": "max(ended) - min(began)",
    "name": "lower(talk)",
    "traces": "count()",
    "calls": "sum(sum3)",
    "errors": "sum(sum2)",
    "tokens": "sum(sum5) + sum(sum7)",
    "cost": "if(sum(sum10) > 0, sum(sum9), -1)",
}
_ROWS_A_PAGE = 10_000
_TRACES_A_PAGE = 50_000
_FIRST_WINDOW_NS = 60 * 10**9


def _tagged(tags: Sequence[str]) -> str:
    return "(" + " OR ".join(f"position(tags, {literal(join_tags([tag]))}) > 0" for tag in tags) + ")"


def _of_one_span(s: Selection) -> list[str]:
    conditions = {
        one_of("kind", s.kinds): s.kinds,
        f"(name = {literal(s.name or '')} OR step = {literal(s.name or '')})": s.name,
        f"(model = {literal(s.model or '')} OR response_model = {literal(s.model or '')})": s.model,
        f"start_ns >= {s.since_ns}": s.since_ns,
        f"start_ns < {s.until_ns}": s.until_ns is not None,
        f"parent_id = {literal(s.parent_id or '')}": s.parent_id,
        "failed": s.errors,
        _COUNTED: not s.duplicates,
        "NOT from_judge": not s.judges,
        f"NOT {_tagged(s.exclude_tags)}": s.exclude_tags,
    }
    found = [condition for condition, wanted in conditions.items() if wanted]
    found += [_tagged(tags) for tags in (s.tags, s.also_tags) if tags]
    words = [f" {term.word}{'' if term.prefix else ' '}" for term in terms(s.search)] if s.search else []
    return found + [f"position(words, {literal(word)}) > 0" for word in words]


def whole_traces(tables: Tables, s: Selection) -> str:
    """The part of a selection that takes or leaves all the spans of a trace."""
    trace_ids = None if s.trace_ids is None else {trace_id.lower() for trace_id in s.trace_ids}
    if s.conversation:
        query = f"SELECT DISTINCT trace_id FROM {tables.name}.spans WHERE conversation = {literal(s.conversation)}"
        held = {trace_id for (trace_id,) in tables.query(query)}
        trace_ids = held if trace_ids is None else held & trace_ids
    return "1" if trace_ids is None else in_blocks(tables.blocks(trace_ids))


def span_filter(tables: Tables, selection: Selection) -> str:
    return " AND ".join([whole_traces(tables, selection), *_of_one_span(selection)])


def trace_filter(s: Selection) -> str:
    """For HAVING, with the spans grouped by trace."""
    matching = _of_one_span(replace(s, exclude_tags=(), duplicates=True, judges=True))
    conditions = [f"countIf({' AND '.join(matching)}) > 0" if matching else "count() > 0"]
    conditions += [f"countIf({_tagged(s.exclude_tags)}) = 0"] * bool(s.exclude_tags)
    conditions += [f"countIf({_COUNTED}) > 0"] * (s.trace_ids is None and not s.duplicates)
    return " AND ".join(conditions + ["min(from_judge) = 0"] * (not s.judges))


class _Cursor:
    """Carries on after the last row seen, so that rows written meanwhile cause no repeat and no skip."""

    def __init__(self, page: Page, keys: Sequence[str], most: int) -> None:
        self.keys = list(dict.fromkeys(keys))
        self._descending = page.descending
        self._skip = page.offset
        self._left = page.offset + page.limit if page.limit else 2**62
        self._most = most
        self.last: Values = ()

    @property
    def size(self) -> int:
        return min(self._left, self._most)

    @property
    def column(self) -> str:
        return f"tuple({', '.join(self.keys)})"

    @property
    def after(self) -> str:
        condition = "0" if self.last else "1"
        for key, value in reversed(list(zip(self.keys, map(literal, self.last), strict=False))):
            condition = f"(({key}) {'<' if self._descending else '>'} {value} OR (({key}) = {value} AND {condition}))"
        return condition

    @property
    def order(self) -> str:
        return f"ORDER BY {', '.join(key + ' DESC' * self._descending for key in self.keys)} LIMIT {self.size}"

    def take(self, found: list[Values]) -> list[Values]:
        """Each row ends with `column`."""
        self.last = tuple(found[-1][-1]) if found else self.last
        self._left -= len(found)
        taken, self._skip = found[self._skip :], max(self._skip - len(found), 0)
        return [row[:-1] for row in taken]


def time_range(tables: Tables) -> tuple[int, int]:
    found = tables.query(f"SELECT min(first_ns), max(last_ns) FROM {tables.name}.blocks")
    return found[0] if found else (0, 0)


def span_pages(
    tables: Tables, selection: Selection, page: Page, columns: str, also: str = "1"
) -> Iterator[list[Values]]:
    where = f"{span_filter(tables, selection)} AND {also}"
    orders = _SPAN_ORDER | {"trace": f"position({literal(','.join(selection.trace_ids or ()))}, trace_id)"}
    cursor = _Cursor(page, [orders[page.column], "start_ns", "trace_id", "span_id"], _ROWS_A_PAGE)
    by_time = page.column == "start" and selection.trace_ids is None and not selection.conversation
    first, last = time_range(tables) if by_time else (0, 2**63 - 1)
    first, last = max(first, selection.since_ns or 0), min(last, selection.until_ns or last)
    # The server would sort the whole table for each page, so it is given a stretch of time that about fills one.
    width = _FIRST_WINDOW_NS if by_time else 2**63
    while first <= last and (size := cursor.size):
        start, end = (max(last - width, first), last) if page.descending else (first, min(first + width, last))
        stretch = f"start_ns >= {start} AND start_ns <= {end} AND {cursor.after}"
        found = tables.query(
            f"SELECT {columns}, {cursor.column} FROM {tables.spans} WHERE {where} AND {stretch} {cursor.order}"
        )
        yield cursor.take(found)
        if len(found) < size:
            first, last = (first, start - 1) if page.descending else (end + 1, last)
            width *= 8
        elif by_time:
            width = 2 * abs(cursor.last[0] - found[0][-1][0]) + 1
            first, last = (first, cursor.last[0]) if page.descending else (cursor.last[0], last)


def summary_pages(tables: Tables, selection: Selection, page: Page) -> Iterator[list[Values]]:
    where, having = whole_traces(tables, selection), trace_filter(selection)
    cursor = _Cursor(page, [_TRACE_ORDER[page.column], "min(start_ns)", "trace_id"], _TRACES_A_PAGE)

    def run(since_ns: int) -> list[Values]:
        return tables.query(
            f"""SELECT {_SUMMARY}, {cursor.column} FROM {tables.spans} WHERE {where} AND start_ns >= {since_ns}
            GROUP BY trace_id HAVING {having} AND {cursor.after} {cursor.order}"""
        )

    if page.column == "start" and page.descending and where == "1" and cursor.size < _TRACES_A_PAGE:
        # The latest stretch of time is enough if it fills the page with traces that began within it.
        first, last = time_range(tables)
        width = _FIRST_WINDOW_NS
        while (since := last - width) > first:
            found = run(since)
            if len(found) == cursor.size and all(b.first_ns >= since for b in tables.blocks([r[0] for r in found])):
                yield cursor.take(found)
                return
            width *= 8
    while size := cursor.size:
        yield cursor.take(found := run(0))
        if len(found) < size:
            return
