"""Items that are in a store, read only when a score is not in the cache, and a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from spanlab.evals.running.items import SPANS_A_BATCH, Item
from spanlab.model import Span, SpanKey, Trace
from spanlab.store import Store
from spanlab.store.selection import Selection

_TRACES_A_BATCH = 32
_TEXT_A_READ = 8 * 2**20


class ReadAhead[K, V: (Span, Trace)]:
    """Holds one read: the value that was asked for, and as many of the next as the last read says will fit."""

    def __init__(self, read: Callable[[list[K]], dict[K, V]]) -> None:
        self.wanted: list[K] = []
        self._read: Callable[[list[K]], dict[K, V]] = read
        self._held: dict[K, V] = {}
        self._count = 1

    def get(self, key: K) -> V:
        """Raises LookupError if it has been deleted meanwhile."""
        if key not in self._held:
            at = self.wanted.index(key) if key in self.wanted else len(self.wanted)
            keys = self.wanted[at : at + self._count] or [key]
            self._held = {one: self._held[one] for one in keys if one in self._held}
            self._held |= self._read([one for one in keys if one not in self._held])
            fitting = len(keys) * _TEXT_A_READ // max(sum(map(_text_length, self._held.values())), 1)
            self._count = max(min(fitting, 4 * self._count, SPANS_A_BATCH), 1)
        return self._held[key]


def _text_length(read: Span | Trace) -> int:
    spans = read.spans if isinstance(read, Trace) else (read,)
    return sum([len(value) for span in spans for value in span.raw.attributes.values() if type(value) is str])


def span_reader(store: Store) -> ReadAhead[SpanKey, Span]:
    return ReadAhead(lambda keys: {span.key: span for span in store.spans_by_key(keys)})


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
