"""Two traces, aligned step by step."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from spanlab.model import Json, Span, Trace
from spanlab.recordings.comparable import Ignore, Patterns, canonical, conversation
from spanlab.recordings.differences import diff_lines
from spanlab.wire import genai_tools

type Status = Literal["same", "changed", "removed", "added"]

_RESULTS = frozenset({"output", "tool_calls", "error"})
# Matching is quadratic, so long traces are aligned one stretch at a time.
_STRETCH = 200


@dataclass(frozen=True, slots=True)
class Change:
    """`field` is model, system, tools, parameters, history, input, output, tool_calls or error."""

    field: str
    before: Json
    after: Json

    @property
    def lines(self) -> list[str]:
        """A short diff, whose lines start with `- `, `+ ` or two spaces. They hold users' text, unescaped."""
        return diff_lines(self.before, self.after)


@dataclass(frozen=True, slots=True)
class AlignedStep:
    """A step of either trace, beside its counterpart if it has one. `number` counts from 1."""

    number: int
    depth: int
    before: Span | None
    after: Span | None
    changes: tuple[Change, ...] = ()

    @property
    def span(self) -> Span:
        span = self.after or self.before
        assert span is not None
        return span

    @property
    def status(self) -> Status:
        if self.before is None or self.after is None:
            return "added" if self.before is None else "removed"
        return "changed" if self.changes else "same"


@dataclass(frozen=True, slots=True)
class Total:
    """`name` is steps, model_calls, tool_calls, input_tokens, output_tokens, cost_usd or duration_ms."""

    name: str
    before: float | None
    after: float | None

    @property
    def change(self) -> float | None:
        return None if self.before is None or self.after is None else round(self.after - self.before, 9)


@dataclass(frozen=True, slots=True)
class TraceDiff:
    before: Trace
    after: Trace
    steps: tuple[AlignedStep, ...]
    first_divergence: AlignedStep | None
    """The earliest cause. A parent whose result differs comes after the steps inside it."""
    totals: tuple[Total, ...]


@dataclass(frozen=True, slots=True)
class _Step:
    depth: int
    span: Span
    facts: Mapping[str, Json]
    identity: str
    fingerprint: int


def diff_traces(before: Trace, after: Trace, *, ignore: Patterns = ()) -> TraceDiff:
    """Ids, times, token counts and the order of steps that ran side by side do not make a step differ."""
    blank = Ignore(ignore)
    old, new = _steps(before, blank), _steps(after, blank)
    steps = tuple(_aligned(number, *pair) for number, pair in enumerate(_align(old, new), 1))
    totals = (
        Total("steps", len(old), len(new)),
        Total("model_calls", len(before.model_calls), len(after.model_calls)),
        Total("tool_calls", len(before.tool_calls), len(after.tool_calls)),
        *(
            Total(name, getattr(before, name), getattr(after, name))
            for name in ("input_tokens", "output_tokens", "cost_usd", "duration_ms")
        ),
    )
    return TraceDiff(before, after, steps, _first_divergence(steps), totals)


def _steps(trace: Trace, ignore: Ignore) -> list[_Step]:
    """The tree in order, without duplicates and without spans of no known kind, unless those failed or are all."""
    known = bool(trace.steps or trace.model_calls)
    opening = next(iter(trace.model_calls), None)
    steps: list[_Step] = []
    tops = [span for depth, span in trace.walk() if depth == 0]
    stack = [(0, span) for span in reversed(_in_stable_order(tops))]
    seen: set[str] = set()
    while stack:
        depth, span = stack.pop()
        if span.span_id in seen:
            continue
        seen.add(span.span_id)
        if shown := span.duplicate_of is None and (span.kind != "other" or span.error is not None or not known):
            facts = _facts(span, ignore, with_history=span is opening)
            identity = span.kind if span.is_model_call else f"{span.kind} {span.step}"
            steps.append(_Step(depth, span, facts, identity, hash((identity, canonical(facts)))))
        stack += [(depth + shown, child) for child in reversed(_in_stable_order(trace.children(span)))]
    return steps


def _in_stable_order(siblings: Sequence[Span]) -> list[Span]:
    """Siblings in order of starting, but those that overlap in time in an order that does not depend on a race."""
    groups: list[list[Span]] = []
    end = -1
    for span in siblings:
        if span.raw.start_ns >= end:
            groups.append([])
        groups[-1].append(span)
        end = max(end, span.raw.end_ns)
    for group in groups:
        if len(group) > 1:
            group.sort(key=lambda span: (span.kind, span.step, canonical(span.input)))
    return [span for group in groups for span in group]


def _facts(span: Span, ignore: Ignore, *, with_history: bool) -> dict[str, Json]:
    """A later call's history only repeats earlier steps, and would make each of them show the first difference."""
    if span.kind != "llm":
        return {"model": span.model, **{name: ignore(getattr(span, name)) for name in ("input", "output", "error")}}
    prompt = span.prompt
    new = len(prompt.messages)
    while new and prompt.messages[new - 1].role != "assistant":
        new -= 1
    asked = max(new - 1, 0)
    entries = conversation(prompt.messages[asked:], ignore)
    return {
        "model": span.model,
        "system": ignore(prompt.system),
        "tools": ignore(genai_tools(prompt.tools)),
        "parameters": ignore(dict(prompt.parameters)),
        "history": conversation(prompt.messages[:new], ignore) if with_history else None,
        "input": entries[len(conversation(prompt.messages[asked:new], ignore)) :] or ignore(span.input),
        "output": ignore(span.output),
        "tool_calls": [{"calls": call.name, "arguments": ignore(call.arguments)} for call in span.tool_calls],
        "error": ignore(span.error),
    }


type Pair = tuple[_Step | None, _Step | None]


def _align(old: Sequence[_Step], new: Sequence[_Step]) -> Iterator[Pair]:
    i = j = 0
    while i < len(old) or j < len(new):
        pairs = list(_match(old[i : i + _STRETCH], new[j : j + _STRETCH], ("fingerprint", "identity")))
        # The end of a stretch may have its counterparts in the next one.
        for pair in pairs[: _STRETCH // 2] if i + _STRETCH < len(old) or j + _STRETCH < len(new) else pairs:
            i, j = i + (pair[0] is not None), j + (pair[1] is not None)
            yield pair


def _match(old: Sequence[_Step], new: Sequence[_Step], keys: Sequence[str]) -> Iterator[Pair]:
    """Pairs the steps that agree on the first key, then tries the other keys on what lies between them."""
    if not (keys and old and new):
        yield from ((step, None) for step in old)
        yield from ((None, step) for step in new)
        return
    left, right = ([getattr(step, keys[0]) for step in steps] for steps in (old, new))
    for tag, i, i_end, j, j_end in difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(old[i:i_end], new[j:j_end], strict=True)
        else:
            yield from _match(old[i:i_end], new[j:j_end], keys[1:])


def _aligned(number: int, old: _Step | None, new: _Step | None) -> AlignedStep:
    if old is None or new is None:
        only = old or new
        return AlignedStep(number, only.depth if only else 0, old.span if old else None, new.span if new else None)
    facts = () if old.fingerprint == new.fingerprint else old.facts.items()
    changes = [
        Change(name, was, new.facts[name]) for name, was in facts if canonical(was) != canonical(new.facts[name])
    ]
    return AlignedStep(number, new.depth, old.span, new.span, tuple(changes))


def _first_divergence(steps: Sequence[AlignedStep]) -> AlignedStep | None:
    ended_differently: AlignedStep | None = None
    for step in steps:
        if ended_differently and step.depth <= ended_differently.depth:
            break
        if step.status == "changed" and all(change.field in _RESULTS for change in step.changes):
            ended_differently = step
        elif step.status != "same":
            return step
    return ended_differently
