"""What a list shows of each span or trace. A row keeps no prompt, so a page of them is small whatever they hold."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spanlab.model import Json, Kind, Score, Span, Trace, Usage
from spanlab.reports.html.traces import hint, latest_scores
from spanlab.store import Store


class SpanRow(NamedTuple):
    trace_id: str
    span_id: str
    kind: Kind
    name: str
    step: str
    hint: str
    model: str | None
    status: str
    start_ns: int
    duration_ms: float
    usage: Usage
    cost_usd: float | None

    @classmethod
    def of(cls, span: Span) -> SpanRow:
        what = span.trace_id, span.span_id, span.kind, span.name, span.step, hint(span, 160), span.model, span.status
        return cls(*what, span.raw.start_ns, span.duration_ms, span.usage, span.cost_usd)


class Turn(NamedTuple):
    """A trace as one exchange of a conversation."""

    trace_id: str
    name: str
    status: str
    start_ns: int
    duration_ms: float
    cost_usd: float | None
    input: Json
    output: Json
    error: str | None
    tool_calls: Sequence[SpanRow]

    @classmethod
    def of(cls, trace: Trace) -> Turn:
        head = trace.trace_id, trace.name, trace.status, trace.start_ns, trace.duration_ms, trace.cost_usd
        return cls(*head, trace.input, trace.output, trace.error, list(map(SpanRow.of, trace.tool_calls)))


def scores_by_trace(store: Store, trace_ids: Collection[str]) -> dict[str | None, list[Score]]:
    """Each metric's lowest current score in each trace, failures first."""
    lowest: dict[str | None, dict[str, Score]] = defaultdict(dict)
    scores = [score for score in latest_scores(store.scores(trace_id=list(trace_ids))) if score.value is not None]
    for score in sorted(scores, key=lambda score: (score.passed is not False, score.value)):
        lowest[score.trace_id].setdefault(score.name, score)
    return {trace_id: list(by_name.values()) for trace_id, by_name in lowest.items()}
