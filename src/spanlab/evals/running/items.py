"""The things that get scored, and what is known of each once it has been."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import orjson

from spanlab.evals.evaluators.bridge import SpanContext, context_of, once_for
from spanlab.evals.evaluators.checks import Check
from spanlab.model import MODEL_CALLS, Attempt, Json, Score, Span, Trace, batched
from spanlab.store import Store
from spanlab.store.selection import Selection

SPANS_A_BATCH = 256
TRACES_A_BATCH = 32


class Spend(NamedTuple):
    """What an item took. A run with no model call has None for tokens and cost, and nothing missing."""

    duration_ms: float | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    tokens_missing: bool = False
    cost_missing: bool = False
    shares: Sequence[Sequence[Json]] = ()
    """For a run of several spans, the id, tokens and cost of each that has any."""

    @classmethod
    def of(cls, run: Span | Trace) -> "Spend":
        unpriced = run.unpriced_calls > 0 if isinstance(run, Trace) else run.cost_usd is None and run.usage.known
        gaps = bool(run.gaps)
        spans = [span for span in run.spans if span.usage.known or span.cost_usd] if isinstance(run, Trace) else []
        shares = [(span.span_id, span.input_tokens, span.output_tokens, span.cost_usd) for span in spans]
        return cls(run.duration_ms, run.input_tokens, run.output_tokens, run.cost_usd, gaps, gaps or unpriced, shares)

    @classmethod
    def of_attempt(cls, run: Attempt) -> "Spend":
        return cls(*(getattr(run, name) for name in cls._fields[:-1]))


class Item:
    """A span or a trace that the caller holds. Subclasses read theirs from a store, or come from a task."""

    attempt: Attempt | None = None
    checks: Sequence[Check] = ()
    """Checks for this item alone."""
    earlier: Sequence[Score] = ()
    """Scores that an interrupted run has already saved."""

    def __init__(self, subject: Span | Trace, trace_by_id: Callable[[str], Trace | None] | None = None) -> None:
        self.trace_id = subject.trace_id
        self.span_id = subject.span_id if isinstance(subject, Span) else None
        self._subject, self._trace_by_id = subject, trace_by_id

    @property
    def subject(self) -> Span | Trace:
        return self._subject

    @property
    def key(self) -> str | None:
        """Where the cache keeps this item's results."""
        return f"{self.trace_id}:{self.span_id or ''}:given"

    @functools.cached_property
    def revision(self) -> Json:
        """Changes with the span, or with the trace when the item is a trace."""
        subject = self.subject
        return _content(subject.spans if isinstance(subject, Trace) else [subject])

    @functools.cached_property
    def trace_revision(self) -> Json:
        """Changes with anything that an evaluator can reach from the item."""
        whole = self._trace_by_id(self.trace_id) if self._trace_by_id and self.span_id else None
        return once_for(whole, _trace_content) if whole else self.revision

    def caches(self, check: Check) -> bool:
        return check.cache_key is not None

    def context(self) -> SpanContext:
        return context_of(self.subject, self._trace_by_id)

    def spend(self) -> tuple[Spend, bool]:
        """What it took, and whether that depends on the rest of its trace."""
        subject = self.subject
        if isinstance(subject, Trace) or subject.kind in MODEL_CALLS:
            return Spend.of(subject), False
        try:
            return Spend.of(self.context().trace), True
        except LookupError:
            return Spend(subject.duration_ms, tokens_missing=True, cost_missing=True), True

    def prefetch(self, items: Sequence["Item"]) -> None:
        """Told which items of its batch will be looked at, so that they can be read together."""


class Scored(NamedTuple):
    item: Item
    scores: Sequence[Score]
    spend: Spend

    @property
    def attempt(self) -> Attempt:
        assert self.item.attempt is not None, "Only a task's run has an attempt."
        return self.item.attempt

    @property
    def trace(self) -> Trace:
        return self.item.context().trace


class StoredItem(Item):
    """Known by its ids and revisions alone, and read only if some score is not in the cache."""

    def __init__(self, reader: "_Reader", trace_id: str, span_id: str, revision: int, whole: int) -> None:
        self.trace_id, self.span_id, self.revision, self.trace_revision = trace_id, span_id or None, revision, whole
        self._reader, self._trace_by_id = reader, reader.trace

    @property
    def subject(self) -> Span | Trace:
        """Raises LookupError if it has been deleted meanwhile."""
        if self.span_id is None:
            return self._reader.trace(self.trace_id)
        if (self.trace_id, self.span_id) not in self._reader.spans:
            self.prefetch([self])
        return self._reader.spans[self.trace_id, self.span_id]

    @property
    def key(self) -> str:
        return f"{self.trace_id}:{self.span_id}" if self.span_id else self.trace_id

    def prefetch(self, items: Sequence[Item]) -> None:
        reader = self._reader
        reader.wanted = list(dict.fromkeys(item.trace_id for item in items))
        if keys := [(item.trace_id, item.span_id) for item in items if item.span_id]:
            reader.spans |= {span.key: span for span in reader.store.spans_by_key(keys)}


class _Reader:
    """One batch's spans, and the few traces that it is working through."""

    def __init__(self, store: Store, traces: dict[str, Trace]) -> None:
        self.store = store
        self.spans: dict[tuple[str, str], Span] = {}
        self.wanted: list[str] = []
        self._traces = traces

    def trace(self, trace_id: str) -> Trace:
        if (found := self._traces.get(trace_id)) is not None:
            return found
        at = self.wanted.index(trace_id) if trace_id in self.wanted else len(self.wanted)
        ids = self.wanted[at : at + TRACES_A_BATCH] or [trace_id]
        held = dict(self._traces)
        read = {one: held[one] for one in ids if one in held}
        missing = [one for one in ids if one not in read]
        read |= {one.trace_id: one for one in self.store.iter_traces(trace_ids=missing, judges=True)}
        self._traces.clear()
        self._traces |= read
        return read[trace_id]


def stored_batches(
    store: Store, selection: Selection, *, traces: bool, limit: int | None, size: int | None, by_content: bool
) -> Iterator[list[Item]]:
    """The selected spans, or the traces that hold one, newest first.

    A temporary store's revisions are new each time. With `by_content`, each item is read and its content stands in.
    """
    recent: dict[str, Trace] = {}
    stamps = store.trace_stamps(selection, limit=limit) if traces else store.stamps(selection, limit=limit)
    for batch in batched(stamps, size or (TRACES_A_BATCH if traces else SPANS_A_BATCH)):
        reader = _Reader(store, recent)
        items: list[Item] = [StoredItem(reader, *stamp) for stamp in batch]
        if by_content:
            items[0].prefetch(items)
            items = [Item(item.subject, reader.trace) for item in items]
        yield items


def _trace_content(trace: Trace) -> str:
    return _content(trace.spans)


def _content(spans: Sequence[Span]) -> str:
    views = [
        (s.raw, s.logs, s.kind, s.step, s.input, s.output, s.error, s.usage, s.cost_usd, s.duplicate_of) for s in spans
    ]
    return content_digest(views)


def content_digest(views: object) -> str:
    try:
        data = orjson.dumps(views, default=repr)
    except TypeError:
        data = ascii(views).encode()
    return hashlib.blake2b(data, digest_size=12).hexdigest()
