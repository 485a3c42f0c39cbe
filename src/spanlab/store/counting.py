"""What each span adds to the totals, so that every model call is counted once, for tokens and cost alike."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from spanlab.model import NO_USAGE, SpanKey, Usage
from spanlab.model.span import was_refused
from spanlab.pricing import Prices
from spanlab.store.derive import nano_dollars
from spanlab.store.matching import Group, Witness, all_separate, group_calls
from spanlab.store.records import usage_fields
from spanlab.store.rows import NOTHING, TOTALS, Claim, Count, Row


def count_rows(rows: Iterable[Row], prices: Prices) -> dict[SpanKey, Row]:
    """The rows with their counts, as if no other span existed."""
    counted = {row.key: row for row in rows}
    counted |= {row.key: row for row in count_calls(counted.values(), prices)}
    repeating = {row.trace_id for row in counted.values() if row.claim and row.claim.source == TOTALS}
    if repeating:
        whole = [row for row in counted.values() if row.trace_id in repeating]
        counted |= {row.key: row for row in count_parents(whole, prices)}
    return counted


def count_calls(rows: Iterable[Row], prices: Prices) -> list[Row]:
    """The model calls and tool executions whose count changes, given these rows."""
    claimed = [row for row in rows if row.claim and row.claim.source != TOTALS]
    if all_separate(claimed):
        counts = [(row, _count_alone(row, prices)) for row in claimed]
    else:
        counts = [pair for group in group_calls(claimed) for pair in _count_group(group, prices)]
    return [row.with_count(count) for row, count in counts if count != row.counted]


def _count_alone(row: Row, prices: Prices) -> Count:
    return _priced(row, row.claim, prices) if row.claim and row.is_call else NOTHING


def _count_group(group: Group, prices: Prices) -> Iterator[tuple[Row, Count]]:
    if len(group.members) == 1 and not group.wrappers:
        row = group.members[0].row
        yield row, _count_alone(row, prices)
        return
    everyone = _best_first(group.members) + _best_first(group.wrappers)
    keys = tuple(witness.row.key for witness in everyone)
    chosen = everyone[0].row
    count = _priced(chosen, _best_facts(group, everyone), prices) if chosen.is_call else NOTHING
    yield chosen, count._replace(group=keys)
    for witness in everyone[1:]:
        yield witness.row, Count(count.model, count.response_model, duplicate_of=chosen.span_id, group=keys)


def _best_first(witnesses: Sequence[Witness]) -> list[Witness]:
    """The span to count is in the application's own trace, knows of a failure, and holds the most content."""
    keys = {witness.row.key for witness in witnesses}
    anchored = {w.row.trace_id for w in witnesses if w.row.parent_id and (w.row.trace_id, w.row.parent_id) not in keys}
    return sorted(
        witnesses,
        key=lambda w: (
            w.row.trace_id not in anchored,
            w.row.error is None,
            -w.claim.detail,
            not w.claim.usage.known,
            w.row.start_ns,
            (w.row.trace_id, w.row.parent_id) in keys,
            w.row.key,
        ),
    )


def _best_facts(group: Group, everyone: Sequence[Witness]) -> Claim:
    claims = [witness.claim for witness in everyone]
    # The innermost span is the nearest to the provider's own numbers.
    inner_first = sorted(group.members, key=lambda w: (w.row.end_ns, -w.row.start_ns, w.row.key))
    metered = [w.claim for w in inner_first + ([] if group.shares_wrapper_usage else _best_first(group.wrappers))]
    usages = [usage_fields(claim.usage) for claim in metered if claim.usage.known]
    return claims[0]._replace(
        partial=any(claim.partial for claim in claims),
        model=_first(claim.model for claim in claims),
        response_model=_first(claim.response_model for claim in claims),
        provider=_first(claim.provider for claim in claims),
        endpoint=_first(claim.endpoint for claim in claims),
        cost=_first(claim.cost for claim in metered),
        usage=Usage(*map(_first, zip(*usages, strict=True))),
    )


def _first[T](values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def _priced(row: Row, claim: Claim, prices: Prices) -> Count:
    cost = claim.cost
    if cost is None and claim.usage.known:
        dollars = prices.cost(
            claim.usage,
            model=claim.model,
            response_model=claim.response_model,
            provider=claim.provider,
            endpoint=claim.endpoint,
            time_ns=row.start_ns,
        )
        cost = nano_dollars(dollars)
    unpriced = cost is None and row.is_call and not was_refused(claim.usage, row.error, claim.partial)
    return Count(claim.model, claim.response_model, claim.usage, cost, unpriced)


def count_parents(rows: Iterable[Row], prices: Prices) -> list[Row]:
    """The spans that report totals and whose count changes. `rows` holds whole traces, their calls already counted."""
    traces: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        traces[row.trace_id][row.span_id] = row
    return [row for trace in traces.values() for row in _count_trace(trace, prices)]


def _count_trace(trace: dict[str, Row], prices: Prices) -> Iterator[Row]:
    parents: list[Witness] = []
    under: dict[str, list[Row]] = defaultdict(list)
    strays: list[tuple[Row, str]] = []
    lost_above: dict[str, str | None] = {}
    for row in trace.values():
        if row.claim is None or not (row.is_call or row.claim.source == TOTALS):
            continue
        owner, lost = _nearest_total(row, trace)
        if owner is not None:
            under[owner].append(row)
        elif lost and row.is_call and not row.top:
            strays.append((row, lost))
        if row.claim.source == TOTALS:
            parents.append(Witness(row, row.claim))
            lost_above[row.span_id] = lost
    for row, claim in parents:
        # A call whose way up was lost is taken to be under the span that was running at the time.
        below = under.get(row.span_id) or [
            stray
            for stray, lost in strays
            if lost != lost_above[row.span_id] and row.start_ns <= stray.start_ns <= row.end_ns
        ]
        if (count := _left_over(row, claim, below, row.span_id in under, prices)) != row.counted:
            yield row.with_count(count)


def _nearest_total(row: Row, trace: dict[str, Row]) -> tuple[str | None, str | None]:
    """The closest ancestor that reports totals or, failing that, the id at which the way up is lost."""
    above = row.parent_id
    for _ in trace:  # bounded, since parents can form a loop
        if above is None or above not in trace:
            return None, above
        if (claim := trace[above].claim) and claim.source == TOTALS and above != row.span_id:
            return above, None
        above = trace[above].parent_id
    return None, None


def _left_over(row: Row, claim: Claim, below: Sequence[Row], linked: bool, prices: Prices) -> Count:
    """A parent's totals count only as far as the spans under it have not reported them."""
    keys = {member.key for member in below}
    counted = [member for member in below if member.counted.duplicate_of is None]
    elsewhere = any(member.counted.group[0] not in keys for member in below if member.counted.group)
    reported = [m.counted.usage if m.is_call or m.claim is None else m.claim.usage for m in counted]
    silent = any(m.is_call and m.error is None and not m.counted.usage.known for m in counted)
    reported = [usage for usage in reported if usage.known]
    if elsewhere or (reported and not (silent and claim.usage.known)):
        covered = linked and not silent and any(m.claim and m.claim.usage.known for m in counted)
        return Count(claim.model, claim.response_model, covered=covered)
    if reported:
        columns = zip(usage_fields(claim.usage), *map(usage_fields, reported), strict=True)
        rest = [None if own is None else max(own - sum(filter(None, parts)), 0) for own, *parts in columns]
        claim = claim._replace(usage=Usage(*rest) if any(rest) else NO_USAGE, cost=None)
    if claim.model is None and len(models := {m.counted.model for m in counted if m.is_call}) == 1:
        claim = claim._replace(model=models.pop())
    return _priced(row, claim, prices)
