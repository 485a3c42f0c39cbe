"""Totals over many spans or scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from spanlab.model import TraceSummary
from spanlab.store.rows import NANO

HOUR_NS = 3600 * 10**9
LONGEST_US = 10**12
"""A span with no start seems to last since 1970. Capping it at eleven days keeps sums from overflowing."""


class Sums(NamedTuple):
    """What an engine adds up. Each `with_` field counts the spans where that amount is known."""

    spans: int = 0
    steps: int = 0
    """Spans that are not duplicates."""
    errors: int = 0
    model_calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    with_input: int = 0
    output_tokens: int = 0
    with_output: int = 0
    cost: int = 0
    with_cost: int = 0
    duration_us: int = 0

    @classmethod
    def total(cls, parts: Iterable[Sums]) -> Sums:
        return cls(*map(sum, zip(*parts, strict=True)))

    def amounts(self) -> tuple[int | None, int | None, float | None]:
        """Input tokens, output tokens and dollars, each None when no span knows it."""
        return (
            self.input_tokens if self.with_input else None,
            self.output_tokens if self.with_output else None,
            self.cost / NANO if self.with_cost else None,
        )


@dataclass(frozen=True, slots=True)
class Added:
    spans: int = 0
    repeated: int = 0
    """Spans that the store already held."""
    logs: int = 0


@dataclass(frozen=True, slots=True)
class Group:
    """`key` is None for spans with no model or no tag. A day is `2027-01-31` and an hour `2027-01-31T09`, in UTC."""

    key: str | None
    spans: int
    errors: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_calls: int
    mean_duration_ms: float | None

    @classmethod
    def of(cls, key: str | None, sums: Sums) -> Group:
        mean = round(sums.duration_us / sums.steps / 1000, 3) if sums.steps else None
        return cls(key, sums.spans, sums.errors, sums.model_calls, *sums.amounts(), sums.unpriced_calls, mean)


@dataclass(frozen=True, slots=True)
class Metrics:
    """`spans` counts every stored span. The rest counts each call once, and leaves out a judge's own calls."""

    spans: int
    traces: int
    errors: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unpriced_calls: int
    groups: tuple[Group, ...] = ()


@dataclass(frozen=True, slots=True)
class Conversation:
    conversation: str
    traces: int
    start_ns: int
    end_ns: int
    errors: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None

    @classmethod
    def of(cls, conversation: str, traces: int, start_ns: int, end_ns: int, sums: Sums) -> Conversation:
        return cls(conversation, traces, start_ns, end_ns, sums.errors, sums.model_calls, *sums.amounts())


@dataclass(frozen=True, slots=True)
class ScoreStats:
    """One metric's history. `count` is the number of scores that have a value."""

    name: str
    count: int
    passed: int
    errors: int
    skipped: int
    mean: float | None
    minimum: float | None
    maximum: float | None


def summary_of(columns: Sequence[Any]) -> TraceSummary:
    """From a trace's id, name, start, end, status, input, conversation and revision, and then its Sums."""
    trace_id, name, start_ns, end_ns, status, asked, conversation, revision, *rest = columns
    sums = Sums(*rest)
    head = trace_id, name, start_ns, (end_ns - start_ns) / 1e6, status, sums.spans, sums.errors, sums.model_calls
    return TraceSummary(*head, *sums.amounts(), sums.unpriced_calls, asked or None, conversation or None, revision)
