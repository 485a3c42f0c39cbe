"""Stored scores as the GenAI conventions' `gen_ai.evaluation.result` events."""

from collections.abc import Iterable, Iterator, Sequence

from spanlab.model import LogRecord, RawSpan, Scope, Score
from spanlab.model import attributes as names

EVENT_NAME = "gen_ai.evaluation.result"
_SCOPE = Scope("spanlab.evals")
_INFO = 9


def score_events(spans: Sequence[RawSpan], scores: Iterable[Score]) -> Iterator[LogRecord]:
    """An event for each score of one of these spans. A whole trace's score goes to its root."""
    by_key: dict[tuple[str | None, str | None], RawSpan] = {(span.trace_id, span.span_id): span for span in spans}
    by_key |= {(span.trace_id, None): span for span in spans if span.parent_id is None}
    seen = set()
    for score in scores:
        span = by_key.get((score.trace_id, score.span_id))
        if span is None or score.skipped:
            continue
        # Each rerun stores a cached score again, but the evaluation happened once.
        result = (span.trace_id, span.span_id, score.name, score.evaluator, score.value, score.label)
        if not (score.cached and result in seen):
            seen.add(result)
            yield _event(span, score)


def _event(span: RawSpan, score: Score) -> LogRecord:
    verdict = None if score.passed is None else "pass" if score.passed else "fail"
    attributes = {
        "gen_ai.evaluation.name": score.name,
        "gen_ai.evaluation.score.value": None if score.value is None else float(score.value),
        "gen_ai.evaluation.score.label": score.label or verdict,
        "gen_ai.evaluation.explanation": score.error or score.reason,
        names.ERROR_TYPE: "_OTHER" if score.error else None,
        names.RESPONSE_ID: span.attributes.get(names.RESPONSE_ID),
        "spanlab.score.source": score.source,
        "spanlab.score.run_id": score.run_id,
        "spanlab.score.suite": score.suite,
    }
    time_ns = score.created_ns or span.end_ns
    return LogRecord(
        span.trace_id,
        span.span_id,
        time_ns,
        EVENT_NAME,
        attributes={key: value for key, value in attributes.items() if value is not None},
        resource=span.resource,
        scope=_SCOPE,
        observed_ns=time_ns,
        severity=_INFO,
    )
