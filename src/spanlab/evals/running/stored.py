"""Items that are in a store, read only when a score is not in the cache, and a few at a time."""

from collections.abc import Iterator, Sequence
from itertools import batched

from spanlab.evals.running.items import SPANS_A_BATCH, Item
from spanlab.model import Span, Trace
from spanlab.store import Store
from spanlab.store.read_ahead import ReadAhead, span_reader
from spanlab.store.selection import Selection

_TRACES_A_BATCH = 32


class _Reader:
    def __init__(self, store: Store) -> None:
        self.spans = span_reader(store)
        self.traces = ReadAhead[str, Trace](
            lambda ids: {trace.trace_id: trace for trace in store.iter_traces(trace_ids=ids, judges=True)}
        )


class _UnstampedItem(Item):
    """Known to the cache by its content."""

    def __init__(self, reader: _Reader, trace_id: str, span_id: str) -> None:
        self.trace_id, self.span_id = trace_id, span_id or None
        self._reader, self._trace_by_id = reader, reader.traces.get

    @property
    def subject(self) -> Span | Trace:
        if self.span_id is None:
            return self._reader.traces.get(self.trace_id)
        return self._reader.spans.get((self.trace_id, self.span_id))

    def prefetch(self, items: Sequence[Item]) -> None:
        self._reader.traces.wanted = list(dict.fromkeys(item.trace_id for item in items))
        self._reader.spans.wanted = [(item.trace_id, item.span_id) for item in items if item.span_id]


class _StampedItem(_UnstampedItem):
    """Known to the cache by the store's revisions, so a rerun need not read it."""

    def __init__(self, reader: _Reader, trace_id: str, span_id: str, revision: int, whole: int) -> None:
        super().__init__(reader, trace_id, span_id)
        self.revision, self.trace_revision = revision, whole

    @property
    def key(self) -> str:
        return f"{self.trace_id}:{self.span_id}" if self.span_id else self.trace_id


def stored_batches(
    store: Store, selection: Selection, *, traces: bool, limit: int | None, size: int | None, by_content: bool
) -> Iterator[Sequence[Item]]:
    """The selected spans, or the traces that hold one, newest first.

    A temporary store's revisions are new each time. With `by_content`, each item is read and its content stands in.
    """
    reader = _Reader(store)
    stamps = store.trace_stamps(selection, limit=limit) if traces else store.stamps(selection, limit=limit)
    for batch in batched(stamps, size or (_TRACES_A_BATCH if traces else SPANS_A_BATCH)):
        items = [_UnstampedItem(reader, *stamp[:2]) if by_content else _StampedItem(reader, *stamp) for stamp in batch]
        if by_content:
            items[0].prefetch(items)
        yield items
