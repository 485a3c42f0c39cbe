"""Signs of trouble that one trace shows by itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from spanlab.model import Span, Trace
from spanlab.recordings.comparable import canonical
from spanlab.wire.writers.common import NOTHING, finish_of

type SignKind = Literal["error", "loop", "repeated call", "truncated reply", "runaway context", "cost outlier"]

LOOP_ROUNDS = 3
LONGEST_CYCLE = 6
CONTEXT_GROWTH = 4
CONTEXT_TOKENS = 8000

_CAUSE_LENGTH = 200
_STATUS = r"(?P<status>(?i:\b(?:code|status|http|error)\b\W{0,3}[45]\d\d\b)|^[45]\d\d\b)"
# A quoted phrase is often a provider's whole message, and a quoted key names a field. One quoted word is a value.
_QUOTED = r"""(?<!\w)(?P<quote>['"`])[^\s'"`]{1,80}(?P=quote)(?!:)"""
_PARTICULARS = re.compile(rf"{_STATUS}|{_QUOTED}|https?://\S+|(?<![\w-])(?=[\w-]*\d)\w[\w-]*(?:[.,:]\d\w*)*")


class Sign(NamedTuple):
    """Signs of one kind, subject and cause are the same finding, in whichever trace they are."""

    kind: SignKind
    subject: str
    """The step or the model."""
    span_id: str | None
    detail: str
    """What this trace shows."""
    size: float = 1
    """How marked it is, for choosing examples."""
    cause: str = ""


def signs(trace: Trace) -> list[Sign]:
    loops = list(_loops(trace))
    looping = {step for loop in loops for step in loop.subject.split(" → ")}
    repeats = [sign for sign in _repeats(trace) if sign.subject not in looping]
    return [*_errors(trace), *loops, *repeats, *_truncations(trace), *_runaway_context(trace)]


def cause_of(error: str) -> str:
    """An error's first line without its ids, numbers and quoted values. An HTTP status stays."""
    first = error.strip().partition("\n")[0][: 2 * _CAUSE_LENGTH]
    return _PARTICULARS.sub(lambda found: found["status"] or "…", first).strip()[:_CAUSE_LENGTH] or "no message"


def subject_of(span: Span) -> str:
    return (span.model if span.is_model_call else None) or span.step


def _errors(trace: Trace) -> Iterator[Sign]:
    """Where each error began. Ancestors that fail with it, without a break or with its message, only pass it on."""
    failed = [span for span in trace.spans if span.error is not None and span.duplicate_of is None]
    passed_on: set[str] = set()
    for span in failed:
        above, unbroken, seen = span, True, {span.span_id}
        while parent := trace.by_id.get(above.parent_id or ""):
            if parent.span_id in seen or parent.span_id in passed_on:
                break
            unbroken = unbroken and parent.error is not None
            if unbroken or parent.error == span.error:
                passed_on.add(parent.span_id)
            seen.add((above := parent).span_id)
    for span in failed:
        if span.span_id not in passed_on:
            error = span.error or ""
            yield Sign("error", subject_of(span), span.span_id, error[: 2 * _CAUSE_LENGTH], cause=cause_of(error))


def _likeness(span: Span) -> Hashable:
    """Steps are alike when they get the same input or fail for the same cause. With neither, nothing can be told."""
    if span.error is not None:
        return span.step, "failed", cause_of(span.error)
    return span.span_id if span.input is None else (span.step, canonical(span.input))


def _loops(trace: Trace) -> Iterator[Sign]:
    steps = trace.steps
    alike = list(map(_likeness, steps))
    taken: set[int] = set()
    for period in range(1, LONGEST_CYCLE + 1):
        streak = 0
        for index in range(period, len(steps) + 1):
            if index < len(steps) and alike[index] == alike[index - period]:
                streak += 1
                continue
            stretch = range(index - streak - period, index)
            if (rounds := len(stretch) // period) >= LOOP_ROUNDS and not taken.issuperset(stretch):
                taken.update(stretch)
                cycle = [span.step for span in steps[stretch[0] : stretch[0] + period]]
                first = min(range(period), key=lambda at: cycle[at:] + cycle[:at])
                subject = " → ".join(cycle[first:] + cycle[:first])
                yield Sign("loop", subject, steps[stretch[0]].span_id, f"{rounds:,} rounds", rounds)
            streak = 0


def _repeats(trace: Trace) -> Iterator[Sign]:
    """A call that was made again although it had succeeded. Trying again after a failure is no waste."""
    calls = [span for span in (*trace.tool_calls, *trace.model_calls) if span.error is None and span.input is not None]
    same: dict[Hashable, list[Span]] = defaultdict(list)
    for call in calls:
        same[subject_of(call), canonical(call.input), call.input_tokens].append(call)
    for group in same.values():
        if len(group) > 1:
            # A prompt is costly to read, so it is compared only where all else agrees.
            prompts = [hash(repr(call.prompt)) for call in group]
            ((commonest, times),) = Counter(prompts).most_common(1)
            if times > 1:
                last = [call for call, prompt in zip(group, prompts, strict=True) if prompt == commonest][-1]
                yield Sign("repeated call", subject_of(last), last.span_id, f"{times:,} times", times)


def _truncations(trace: Trace) -> Iterator[Sign]:
    for call in trace.model_calls:
        if call.partial:
            yield Sign("truncated reply", subject_of(call), call.span_id, "cut stream", cause="the stream was cut")
        elif call.finish_reason and finish_of(call.reply or NOTHING, call.finish_reason.lower()) == "length":
            yield Sign("truncated reply", subject_of(call), call.span_id, call.finish_reason, cause="the token limit")


def _runaway_context(trace: Trace) -> Iterator[Sign]:
    """Three calls at the least, because a short question followed by one long document is no growth."""
    calls = [call for call in trace.model_calls if call.kind == "llm" and call.input_tokens]
    if len(calls) >= 3:
        peak = max(calls, key=lambda call: call.input_tokens or 0)
        first, most = calls[0].input_tokens or 0, peak.input_tokens or 0
        if most >= max(CONTEXT_TOKENS, CONTEXT_GROWTH * first):
            yield Sign("runaway context", subject_of(peak), peak.span_id, f"{first:,} → {most:,} tokens", most)
