"""Giving spans or traces one by one, while reading them from a store a few at a time."""

from collections.abc import Callable

from spanlab.model import Span, SpanKey, Trace
from spanlab.store.store import Store

_MOST_A_READ = 256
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
            self._count = max(min(fitting, 4 * self._count, _MOST_A_READ), 1)
        return self._held[key]


def _text_length(read: Span | Trace) -> int:
    spans = read.spans if isinstance(read, Trace) else (read,)
    return sum(span.raw.text_length for span in spans)


def span_reader(store: Store) -> ReadAhead[SpanKey, Span]:
    return ReadAhead(lambda keys: {span.key: span for span in store.spans_by_key(keys)})
