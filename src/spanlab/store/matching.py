"""Which spans record the same call. The answer depends on the spans alone, never on the order they came in."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from spanlab.model import MODEL_CALLS, SpanKey, Usage
from spanlab.store.rows import TOTALS, Claim, Row

_SECOND = 1_000_000_000
START_APART = 10 * _SECOND
"""Two instrumentations start timing a call together, give or take the client's imports on its first use."""
END_APART = _SECOND
LONGEST_WAIT = 900 * _SECOND
"""How long a framework may hold a call back inside its own span, for a rate limit or between retries."""
STREAM_WAIT = 30 * _SECOND
"""How long a program may hold a stream before it starts to read it."""
SLACK = _SECOND // 50
"""For clocks that count in milliseconds, and durations that were rounded."""


class Witness(NamedTuple):
    """A row that has a claim."""

    row: Row
    claim: Claim


class Group(NamedTuple):
    """The spans of one call. A wrapper encloses this call and others, so its usage may be their sum."""

    members: list[Witness]
    wrappers: list[Witness]
    shares_wrapper_usage: bool = False


def reach(row: Row, claim: Claim) -> tuple[int, int]:
    """When a span that is not this one's parent or child must be under way, if it is to be the same call."""
    before = STREAM_WAIT + 10 * START_APART if claim.half == "result" else START_APART
    after = (
        row.end_ns + STREAM_WAIT if claim.half == "request" else max(claim.begin_ns + START_APART, row.end_ns + SLACK)
    )
    return claim.begin_ns - before, after


def all_separate(rows: Sequence[Row]) -> bool:
    """True when no two of these rows, which all have claims, can be one call: the usual case, and quick to see."""
    sources = {(row.kind, row.claim.source) for row in rows if row.claim}
    if len(sources) > len({kind for kind, _ in sources}):
        return False
    calls = [row for row in rows if row.kind in MODEL_CALLS]
    return {(row.trace_id, row.parent_id) for row in calls}.isdisjoint([(row.trace_id, row.span_id) for row in calls])


def group_calls(rows: Iterable[Row]) -> list[Group]:
    """Every model call and tool execution among these rows, each with the spans that record it."""
    witnesses = {row.key: Witness(row, row.claim) for row in rows if row.claim and row.claim.source != TOTALS}
    groups = {key: Group([witness], []) for key, witness in witnesses.items()}

    def join(one: Group, other: Group) -> None:
        if one is not other:
            one.members.extend(other.members)
            one.wrappers.extend(other.wrappers)
            groups.update({witness.row.key: one for witness in (*other.members, *other.wrappers)})

    nested = _nested(witnesses)
    for parent, children in nested.items():
        if len(children) == 1:
            join(groups[parent], groups[children[0].row.key])

    enclosing = {parent: children for parent, children in nested.items() if len(children) > 1}
    wrapping = {member.row.key for parent in enclosing for member in groups[parent].members}
    for _, first, second in sorted(_pairs([w for key, w in witnesses.items() if key not in wrapping])):
        one, other = groups[first], groups[second]
        if {m.claim.source for m in one.members}.isdisjoint(m.claim.source for m in other.members):
            join(one, other)

    shared: list[SpanKey] = []
    for parent in sorted(enclosing, key=lambda key: (witnesses[key].row.end_ns - witnesses[key].row.start_ns, key)):
        children = sorted(enclosing[parent], key=lambda child: (child.row.end_ns, child.row.span_id))
        outer, last = groups[parent], groups[children[-1].row.key]
        if others := [groups[child.row.key] for child in children if groups[child.row.key] is not last]:
            if outer is not last:
                outer.wrappers.extend(outer.members)
                outer.members.clear()
            if any(member.claim.usage.known for other in others for member in other.members):
                shared.append(parent)
        join(last, outer)

    distinct = {id(group): group for group in groups.values()}
    distinct |= {id(groups[key]): groups[key]._replace(shares_wrapper_usage=True) for key in shared}
    return list(distinct.values())


def _nested(witnesses: dict[SpanKey, Witness]) -> dict[SpanKey, list[Witness]]:
    """Model calls directly under another. A call made while a stream is being read can be there by accident."""
    nested: dict[SpanKey, list[Witness]] = defaultdict(list)
    for child in witnesses.values():
        row = child.row
        parent = witnesses.get((row.trace_id, row.parent_id)) if row.parent_id and row.is_call else None
        if parent is None or parent is child or parent.row.kind != row.kind:
            continue
        a, b = parent.claim, child.claim
        # No sign is enough alone: frameworks make up ids and add up usage, and some servers repeat one id.
        signs = (a.call_id != b.call_id) + (a.source == b.source) + _usage_differs(a.usage, b.usage)
        same_times = (row.start_ns, row.end_ns) == (parent.row.start_ns, parent.row.end_ns)
        if same_times or not (a.call_id and b.call_id and signs >= 2):
            nested[parent.row.key].append(child)
    return nested


def _pairs(witnesses: Sequence[Witness]) -> Iterator[tuple[tuple[int, int], SpanKey, SpanKey]]:
    """Spans that may be one call though neither is under the other, each pair with how far apart they are."""
    by_kind: dict[str, list[Witness]] = defaultdict(list)
    for witness in witnesses:
        by_kind[witness.row.kind].append(witness)
    for same_kind in by_kind.values():
        if len({witness.claim.source for witness in same_kind}) > 1:
            same_kind.sort(key=lambda witness: (witness.claim.begin_ns, witness.row.key))
            yield from _overlapping(same_kind)
            yield from _halves(same_kind)


def _overlapping(in_order: Sequence[Witness]) -> Iterator[tuple[tuple[int, int], SpanKey, SpanKey]]:
    running: dict[str, list[Witness]] = defaultdict(list)
    for late in in_order:
        begin, emitter = late.claim.begin_ns, late.claim.emitter
        for other, earlier in running.items():
            if other == emitter:
                continue
            earlier[:] = [
                w for w in earlier if w.row.end_ns + SLACK >= begin and w.claim.begin_ns > begin - LONGEST_WAIT
            ]
            for early in earlier:
                starts, ends = begin - early.claim.begin_ns, abs(late.row.end_ns - early.row.end_ns)
                if (starts < START_APART or ends <= END_APART) and (doubt := _doubt(early, late)) is not None:
                    yield (doubt, starts + ends), early.row.key, late.row.key
        running[emitter].append(late)


def _doubt(early: Witness, late: Witness) -> int | None:
    """How weak the evidence is that two overlapping spans are one call, or None when they are not."""
    a, b = early.claim, late.claim
    if a.call_id and b.call_id:
        if a.call_id != b.call_id:
            return None
    elif a.process != b.process:
        return None
    # One instrumentation wraps the other, so the span that began first ends last.
    encloses = late.row.end_ns <= early.row.end_ns + SLACK or b.begin_ns <= a.begin_ns + SLACK
    if early.row.kind == "tool":
        same = encloses and early.row.trace_id == late.row.trace_id and early.row.step == late.row.step
        return int(late.row.parent_id != early.row.span_id) if same else None
    if not _same_model(a, b):
        return None
    if a.call_id and b.call_id:
        return None if _usage_differs(a.usage, b.usage) else 0
    if not encloses:
        return None
    if a.usage.known and b.usage.known:
        outputs_apart = abs((a.usage.output_tokens or 0) - (b.usage.output_tokens or 0))
        return 2 if a.usage.input_tokens == b.usage.input_tokens and outputs_apart <= 1 else None
    alike = (early.row.error is None) == (late.row.error is None) or a.partial or b.partial
    return 3 if alike and _same_prompt(a, b) and abs(late.row.end_ns - early.row.end_ns) <= END_APART else None


def _halves(witnesses: Sequence[Witness]) -> Iterator[tuple[tuple[int, int], SpanKey, SpanKey]]:
    """A stream's result begins as its request ends."""
    requests = [w for w in witnesses if w.claim.half == "request" and w.row.error is None]
    requests.sort(key=lambda witness: witness.row.end_ns)
    ends = [request.row.end_ns for request in requests]
    for result in witnesses:
        if (b := result.claim).half != "result":
            continue
        for request in requests[bisect_left(ends, b.begin_ns - STREAM_WAIT) : bisect_right(ends, b.begin_ns + SLACK)]:
            a = request.claim
            if a.process == b.process and a.emitter == b.emitter and _same_prompt(a, b) and _same_model(a, b):
                yield (1, abs(b.begin_ns - request.row.end_ns)), request.row.key, result.row.key


def _same_prompt(a: Claim, b: Claim) -> bool:
    return a.prompt is None or b.prompt is None or a.prompt == b.prompt


def _same_model(a: Claim, b: Claim) -> bool:
    """`openai/gpt-4o`, `gpt-4o` and `gpt-4o-2024-08-06` can be one call; two requests for different models cannot."""
    if a.model and b.model:
        if _bare(a.model) == _bare(b.model):
            return True
        if a.response_model and b.response_model and a.response_model != b.response_model:
            return False
    names = [[_bare(name) for name in (claim.model, claim.response_model) if name] for claim in (a, b)]
    return not all(names) or any(
        x == y or x.startswith(y + "-2") or y.startswith(x + "-2") for x in names[0] for y in names[1]
    )


def _bare(model: str) -> str:
    return model.rpartition("/")[2].lower()


def _usage_differs(a: Usage, b: Usage) -> bool:
    """Some instrumentations get one of the two counts wrong, so only both together are evidence."""
    return a.known and b.known and a.input_tokens != b.input_tokens and a.output_tokens != b.output_tokens
