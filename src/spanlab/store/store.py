"""The store as programs and commands use it, the same on every back end."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, get_args

from spanlab import dialects
from spanlab.config import Config, find_store, is_url, load_config
from spanlab.model import (
    Batch,
    ConfigError,
    NotFoundError,
    Span,
    SpanKey,
    StoreError,
    Trace,
    TraceSummary,
    UsageError,
    iso_time,
    short_id,
)
from spanlab.model.values import ID_PADDING
from spanlab.store.backend import NOTES, Backend, Grouping, split_tags
from spanlab.store.results import Results
from spanlab.store.rows import Record, Row, Stamp
from spanlab.store.selection import (
    CONVERSATION_COLUMNS,
    EVERYTHING,
    SPAN_COLUMNS,
    TRACE_COLUMNS,
    Filters,
    Page,
    Selection,
    When,
    moment_ns,
)
from spanlab.store.totals import HOUR_NS, Added, Conversation, Group, Metrics, Sums
from spanlab.store.upkeep import Upkeep
from spanlab.store.views import mates, view

if TYPE_CHECKING:
    from spanlab.redaction import Redactor

_BATCH_BYTES = 8 * 2**20
_SPANS_A_READ = 500


def open_store(location: str | os.PathLike[str] | None = None, *, config: Config | None = None) -> Store:
    """The store at a path or a `clickhouse://` URL, or the one that applies here. A file is made at the first write."""
    config = config or load_config()
    found = find_store(location, config)
    if not is_url(found):
        from spanlab.store.sqlite import SQLiteBackend

        if Path(found).is_dir():
            raise StoreError(f"The store {found} is a folder. Name a file, such as {Path(found, 'spans.db')}.")
        return Store(SQLiteBackend(Path(found)), found, config)
    if not found.startswith(("clickhouse://", "clickhouses://")):
        raise ConfigError(f"A store is a file's path or a clickhouse:// URL, not {found.partition('://')[0]}://.")
    from spanlab.store.clickhouse import ClickHouseBackend

    return Store(ClickHouseBackend(found), found, config)


class Store(Results):
    """Safe to share between threads and across a fork. Lists are newest first.

    Where a method takes a Selection, it takes that selection's filters as keywords too, as in `spans(kind="llm")`.
    """

    def __init__(self, backend: Backend, location: str, config: Config) -> None:
        self.backend = backend
        self.location = location
        """What `open_store` takes. It may hold a password: show `str(store)` instead."""
        self._config = config
        self._upkeep = Upkeep(backend, config)

    def __str__(self) -> str:
        return str(self.backend)

    def __repr__(self) -> str:
        return f"<Store {self}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.backend.close()

    def add(self, batch: Batch) -> Added:
        """Redact and store. When this returns, the spans survive the process being killed."""
        return self.add_redacted(self._span_redactor.batch(batch))

    def add_redacted(self, batch: Batch) -> Added:
        from spanlab.store.ingest import ingest  # commands that only read start sooner without it

        return ingest(self.backend, batch, self._upkeep.before_write()) if batch.spans or batch.logs else Added()

    def spans(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> list[Span]:
        return list(self.iter_spans(selection, limit=limit, offset=offset, order=order, **filters))

    def iter_spans(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> Iterator[Span]:
        page = Page.of(limit, offset, order, SPAN_COLUMNS)
        return self._views(self._current.records(_chosen(selection, filters), page))

    def spans_by_key(self, keys: Iterable[SpanKey]) -> list[Span]:
        """In the order asked for, leaving out those that are not stored."""
        keys = list(keys)
        found = {span.key: span for span in self._views(self._current.records_by_key(keys))}
        return [found[key] for key in keys if key in found]

    def span(self, span_id: str) -> Span:
        """By any unique prefix of its id."""
        found = self._current.find_spans(prefix, 3) if (prefix := _hex(span_id, 16)) else []
        _one([f"{key[1]} (in trace {short_id(key[0])})" for key in found], "span", span_id)
        return self.spans_by_key(found)[0]

    def children(self, span: Span) -> list[Span]:
        """In order of starting, duplicates included."""
        return self.spans(replace(EVERYTHING, trace_ids=(span.trace_id,), parent_id=span.span_id), order="start")

    def trace(self, trace_id: str) -> Trace:
        """By any unique prefix of its id or, failing that, of one of its spans' ids."""
        found = self._current.find_traces(prefix, 3) if (prefix := _hex(trace_id, 32)) else []
        if not found and (prefix := _hex(trace_id, 16)):
            found = self.backend.find_traces(ID_PADDING + prefix, 3)
            found = found or sorted({key[0] for key in self.backend.find_spans(prefix, 3)})
        _one(found, "trace", trace_id)
        return next(self._whole(found))

    def traces(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> list[Trace]:
        return list(self.iter_traces(selection, limit=limit, offset=offset, order=order, **filters))

    def iter_traces(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> Iterator[Trace]:
        """Whole traces: those in which a span matches."""
        pending: list[str] = []
        spans = 0
        for summary in self.iter_summaries(selection, limit=limit, offset=offset, order=order, **filters):
            pending.append(summary.trace_id)
            if (spans := spans + summary.spans) >= _SPANS_A_READ:
                yield from self._whole(pending)
                pending, spans = [], 0
        yield from self._whole(pending)

    def trace_summaries(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> list[TraceSummary]:
        return list(self.iter_summaries(selection, limit=limit, offset=offset, order=order, **filters))

    def iter_summaries(
        self,
        selection: Selection | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: str = "-start",
        **filters: Unpack[Filters],
    ) -> Iterator[TraceSummary]:
        return self._current.summaries(_chosen(selection, filters), Page.of(limit, offset, order, TRACE_COLUMNS))

    def conversations(
        self, selection: Selection | None = None, *, limit: int | None = None, offset: int = 0, order: str = "-end"
    ) -> list[Conversation]:
        page = Page.of(limit, offset, order, CONVERSATION_COLUMNS)
        return self._current.conversations(selection or Selection(), page)

    def stamps(self, selection: Selection, *, limit: int | None = None) -> Iterator[Stamp]:
        """Which spans match and whether they have changed, without reading them."""
        return self._current.stamps(selection, Page(limit))

    def trace_stamps(self, selection: Selection, *, limit: int | None = None) -> Iterator[Stamp]:
        return (Stamp(t.trace_id, "", t.revision, t.revision) for t in self.iter_summaries(selection, limit=limit))

    def sample_rows(self, selection: Selection, size: int) -> list[Row]:
        """All the matching rows or, when there are many, a sample of one to two times `size`."""
        return list(self._current.rows(selection, one_in=max(self._sums(selection).steps // size, 1)))

    def iter_batches(self, selection: Selection) -> Iterator[Batch]:
        """The spans as they came in, with their log records and their duplicates, oldest first."""
        records = self.backend.records(replace(selection, duplicates=True), Page(descending=False))
        for some in _bounded(records):
            yield Batch([record.raw for record in some], [log for record in some for log in record.logs])

    def count(self, selection: Selection | None = None, **filters: Unpack[Filters]) -> int:
        """Every stored span that matches, duplicates and a judge's own included."""
        return self._sums(replace(_chosen(selection, filters), judges=True)).spans

    def count_traces(self, selection: Selection | None = None, **filters: Unpack[Filters]) -> int:
        return self._current.count_traces(_chosen(selection, filters))

    def metrics(
        self, selection: Selection | None = None, *, by: Grouping | None = None, **filters: Unpack[Filters]
    ) -> Metrics:
        """Totals, and groups by `kind`, `model`, `name`, `step`, `tag`, `day` or `hour`."""
        if by is not None and by not in get_args(Grouping.__value__):
            raise UsageError(f"Cannot group by {by!r}. Choose from {', '.join(get_args(Grouping.__value__))}.")
        chosen = _chosen(selection, filters)
        found = self._current.sums(chosen, by)
        total = Sums.total(sums for _, sums in found)
        counts = self.count(chosen), self.backend.count_traces(chosen), total.errors, total.model_calls
        return Metrics(*counts, *total.amounts(), total.unpriced_calls, _groups(found, by) if by else ())

    def groups(self, selection: Selection, by: Grouping) -> tuple[Group, ...]:
        """The groups of `metrics` alone."""
        return _groups(self._current.sums(selection, by), by)

    def clear(self, everything: bool = False) -> int:
        """Delete every span, and with `everything` the scores, labels and runs too. Returns the number of spans."""
        if everything:
            self.backend.delete_results(keep_shelves=[NOTES])
        return self.backend.delete_traces(None)

    def prune(self, before: When) -> int:
        """Delete the traces that ended before an age such as `30d` or a time. Returns the number of spans."""
        return self.backend.delete_traces(moment_ns(before))

    @cached_property
    def _span_redactor(self) -> Redactor:
        from spanlab.redaction import Redactor

        return Redactor(self._config.redact, self._config.capture_content)

    @cached_property
    def _current(self) -> Backend:
        with suppress(StoreError):  # a store that cannot be written can still be read as it is
            self._upkeep.before_read()
        return self.backend

    def _sums(self, selection: Selection) -> Sums:
        return Sums.total(sums for _, sums in self._current.sums(selection, None))

    def _whole(self, trace_ids: Sequence[str]) -> Iterator[Trace]:
        """One at a time, since each may hold images."""
        if trace_ids:
            chosen, page = replace(EVERYTHING, trace_ids=tuple(trace_ids)), Page(column="trace", descending=False)
            for _, spans in groupby(self._views(self._current.records(chosen, page)), attrgetter("trace_id")):
                yield from Trace.group(spans)

    def _views(self, records: Iterable[Record]) -> Iterator[Span]:
        for some in _bounded(records):
            read = {row.key: dialects.read_span(raw, logs) for row, raw, logs in some}
            if missing := [key for record in some for key in mates(record.row.counted) if key not in read]:
                read |= {r.row.key: dialects.read_span(r.raw, r.logs) for r in self.backend.records_by_key(missing)}
            for row, _, _ in some:
                duplicates = [read[key] for key in mates(row.counted) if key in read]
                yield view(read[row.key], row.counted, duplicates, self.location)


def _bounded(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Few enough at a time to hold in memory, even when each has a long history or an image."""
    some: list[Record] = []
    size = 0
    for record in records:
        some.append(record)
        size += record.raw.text_length
        if size >= _BATCH_BYTES or len(some) >= _SPANS_A_READ:
            yield some
            some, size = [], 0
    if some:
        yield some


def _chosen(selection: Selection | None, filters: Filters) -> Selection:
    if selection is None:
        return Selection.of(**filters)
    if not isinstance(selection, Selection):
        raise TypeError(f"Name the filter, as in kind={selection!r}.")
    given, usual = Selection.of(**filters), Selection()
    changed = {name: value for name in usual.__slots__ if (value := getattr(given, name)) != getattr(usual, name)}
    return replace(selection, **changed) if changed else selection


def _hex(given: str, digits: int) -> str | None:
    prefix = given.strip().lower().removeprefix("0x").replace("-", "")
    return prefix if re.fullmatch(f"[0-9a-f]{{1,{digits}}}", prefix) else None


def _one(found: Sequence[str], noun: str, given: str) -> None:
    if not found:
        raise NotFoundError(f"No {noun} has an id that starts with {given!r}. `spanlab {noun}s` lists them.")
    if len(found) > 1:
        raise NotFoundError(f"The id {given!r} is ambiguous: it could be {found[0]} or {found[1]}. Give more of it.")


def _groups(found: Sequence[tuple[str | int | None, Sums]], by: Grouping) -> tuple[Group, ...]:
    parts: dict[str | None, list[Sums]] = defaultdict(list)
    for key, sums in found:
        if isinstance(key, int):  # hours since 1970
            parts[iso_time(key * HOUR_NS)[: 10 if by == "day" else 13]].append(sums)
        else:
            for name in (split_tags(key or "") or (None,)) if by == "tag" else (key,):
                parts[name].append(sums)
    groups = [Group.of(key, Sums.total(sums)) for key, sums in parts.items() if key or by != "model"]
    if by in ("day", "hour"):
        return tuple(sorted(groups, key=lambda group: group.key or ""))
    return tuple(sorted(groups, key=lambda group: (-(group.cost_usd or 0), -group.spans, group.key or "")))
