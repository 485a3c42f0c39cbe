"""The things that get scored, and what is known of each once it has been."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import orjson

from spanlab.evals.evaluators.bridge import SpanContext, context_of, once_for
from spanlab.evals.evaluators.checks import Check
from spanlab.model import MODEL_CALLS, Attempt, Json, Score, Span, Trace

SPANS_A_BATCH = 256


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
    def of(cls, run: Span | Trace) -> Spend:
        unpriced = run.unpriced_calls > 0 if isinstance(run, Trace) else run.cost_usd is None and run.usage.known
        gaps = bool(run.gaps)
        spans = [span for span in run.spans if span.usage.known or span.cost_usd] if isinstance(run, Trace) else []
        shares = [(span.span_id, span.input_tokens, span.output_tokens, span.cost_usd) for span in spans]
        return cls(run.duration_ms, run.input_tokens, run.output_tokens, run.cost_usd, gaps, gaps or unpriced, shares)

    @classmethod
    def of_attempt(cls, run: Attempt) -> Spend:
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

    def prefetch(self, items: Sequence[Item]) -> None:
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
