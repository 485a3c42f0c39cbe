"""What a store's engine must do: read and write rows, and run filters and totals. Everything else is above it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from spanlab.model import LogRecord, SpanKey, TraceSummary
from spanlab.store.rows import Entry, Record, Row, Stamp
from spanlab.store.selection import Page, Selection
from spanlab.store.totals import Conversation, ScoreStats, Sums

type Grouping = Literal["kind", "model", "name", "step", "tag", "day", "hour"]
NOTES = "notes"
"""The shelf for what a store knows about itself."""


class Surroundings(NamedTuple):
    """Where the duplicates of some spans can be: in these sources and periods, sharing a process or a call id.

    A span is in a period if it began there, or if it began up to `longest_ns` earlier and was still under way.
    """

    sources: Collection[str]
    periods: Sequence[tuple[int, int]]
    processes: Collection[int]
    call_ids: Collection[str]
    longest_ns: int


class Document(NamedTuple):
    """Bytes under a key, on a named shelf. Runs, attempts, the score cache and the store's own notes are kept so."""

    key: str
    time_ns: int
    body: bytes


class ScoreRow(NamedTuple):
    """`created_ns` and `digest` identify a score, so saving it again adds nothing."""

    created_ns: int
    digest: int
    run_id: str | None
    name: str
    source: str
    trace_id: str | None
    span_id: str | None
    value: float | None
    passed: bool | None
    failed_to_score: bool
    skipped: bool
    body: bytes


class Writer(Protocol):
    """One write. It sees what it has written itself."""

    @property
    def atomic(self) -> bool:
        """Whether the write happens whole and alone. If not, a span that is already there may be only half settled."""

    def rows(self, keys: Collection[SpanKey]) -> list[Row]: ...

    def records(self, keys: Sequence[SpanKey]) -> Iterator[Record]: ...

    def logs(self, keys: Collection[SpanKey]) -> list[LogRecord]: ...

    def calls_under(self, keys: Collection[SpanKey]) -> list[Row]:
        """The model calls whose parent is one of these. May leave out what this write inserted."""

    def sources(self) -> Collection[str]: ...

    def claims(self, around: Surroundings) -> list[Row]: ...

    def traces_with_totals(self, trace_ids: Collection[str], *, all_of_them: bool) -> list[Row]:
        """Every row of those traces that hold a TOTALS claim. May leave out a trace that this write began.

        Without `all_of_them` it leaves out a trace whose totals are all covered and that has no silent call, so that
        a long run is not read again at each write.
        """

    def insert(self, entries: Sequence[Entry]) -> None: ...

    def insert_logs(self, logs: Sequence[LogRecord]) -> list[LogRecord]:
        """Returns the ones that were new."""

    def rewrite(self, entries: Sequence[Entry]) -> None:
        """Replace the derived columns of stored spans."""

    def recount(self, rows: Sequence[Row]) -> None:
        """Replace the counts of stored spans."""


class Backend(Protocol):
    def writing(self, trace_ids: Collection[str] = ()) -> AbstractContextManager[Writer]:
        """A server may start to look these traces up at once. No lock is taken until the block is entered."""

    def records(self, selection: Selection, page: Page) -> Iterator[Record]: ...

    def records_by_key(self, keys: Sequence[SpanKey]) -> Iterator[Record]: ...

    def rows(self, selection: Selection, *, one_in: int = 1, older_than: int | None = None) -> Iterator[Row]:
        """In no order: a sample of about one in `one_in`, or only those derived before dialect version `older_than`."""

    def stamps(self, selection: Selection, page: Page) -> Iterator[Stamp]: ...

    def summaries(self, selection: Selection, page: Page) -> Iterator[TraceSummary]: ...

    def conversations(self, selection: Selection, page: Page) -> list[Conversation]: ...

    def find_spans(self, prefix: str, limit: int) -> list[SpanKey]: ...

    def find_traces(self, prefix: str, limit: int) -> list[str]: ...

    def sums(self, selection: Selection, by: Grouping | None) -> list[tuple[str | int | None, Sums]]:
        """Duplicates are always among the spans. A tag group's key is `join_tags` of a span's tags."""

    def count_traces(self, selection: Selection) -> int: ...

    def put(self, shelf: str, documents: Sequence[Document]) -> None: ...

    def get(self, shelf: str, keys: Collection[str]) -> list[Document]: ...

    def shelf(self, shelf: str) -> Iterator[Document]:
        """In no order."""

    def shelves(self) -> dict[str, int]:
        """How many documents each shelf holds."""

    def put_scores(self, rows: Sequence[ScoreRow]) -> None: ...

    def scores(self, where: Mapping[str, Collection[str]], failed: bool | None, limit: int | None) -> Iterable[bytes]:
        """The bodies, oldest first; with a limit, the newest so many. `where` maps columns to allowed values."""

    def score_stats(self, where: Mapping[str, Collection[str]]) -> list[ScoreStats]: ...

    def delete_traces(self, ended_before_ns: int | None) -> int:
        """Remove whole traces for good, or all of them. Returns the number of spans."""

    def delete_results(self, keep_shelves: Collection[str]) -> None: ...

    def close(self) -> None: ...


def join_tags(tags: Iterable[str]) -> str:
    """One string in which a tag can be found whole, with the separator on both sides."""
    return "".join(f"\x1f{tag}" for tag in tags) + "\x1f" if tags else ""


def split_tags(joined: str) -> tuple[str, ...]:
    return tuple(joined[1:-1].split("\x1f")) if joined else ()


def merged_periods(periods: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted((max(start, 0), min(end, 2**63 - 1)) for start, end in periods):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
