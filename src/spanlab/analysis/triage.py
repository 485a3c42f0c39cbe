"""Where to look in many traces: errors by cause, wasteful patterns, and what failing runs have in common."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import batched
from statistics import quantiles
from typing import NamedTuple

from spanlab.analysis.triage_patterns import Sign, SignKind, signs, subject_of
from spanlab.model import NotFoundError, Score, Trace, as_text
from spanlab.stats import Association, associations
from spanlab.store import Selection, Store

EXAMPLES = 3
OUTLIER_PEERS = 8
_IDS_A_READ = 500


@dataclass(frozen=True, slots=True)
class Example:
    trace_id: str
    span_id: str | None = None
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    kind: SignKind
    subject: str
    cause: str
    occurrences: int
    traces: int
    failed: int
    """Of those traces, the ones that count as failing."""
    examples: tuple[Example, ...]


@dataclass(frozen=True, slots=True)
class Link(Association[str]):
    """A feature of runs that is associated with failing, or with passing when `z` is negative."""

    examples: tuple[Example, ...]


@dataclass(frozen=True, slots=True)
class Triage:
    score: str | None
    """The score that says which runs failed, or None for their error status."""
    traces: int
    capped: bool
    """Older traces match too, and were not read."""
    judged: int
    """The traces whose outcome is known."""
    failed: int
    cases: int
    features_tested: int
    associations: tuple[Link, ...]
    """Only those that the evidence supports, strongest first."""
    errors: tuple[Finding, ...]
    patterns: tuple[Finding, ...]


class Outcome(NamedTuple):
    failed: bool
    case: Hashable = None


class Facts(NamedTuple):
    """All that triage keeps of a trace."""

    trace_id: str
    name: str
    start_ns: int
    input: int | None
    """A hash."""
    conversation: str | None
    errored: bool | None
    """None for a run that has not ended."""
    cost_usd: float | None
    tokens: int | None
    features: frozenset[str]
    signs: Sequence[Sign]

    @classmethod
    def of(cls, trace: Trace) -> Facts:
        found, given = signs(trace), trace.input
        return cls(
            trace.trace_id,
            trace.root.step,
            trace.start_ns,
            None if given is None else hash(as_text(given)),
            trace.conversation,
            None if trace.status == "unfinished" else trace.status == "error",
            trace.cost_usd,
            (trace.input_tokens or 0) + (trace.output_tokens or 0) or None,
            frozenset(_features(trace, found)),
            found,
        )


def triage(store: Store, selection: Selection, *, score: str | None = None, limit: int | None = None) -> Triage:
    """Reads the newest `limit` traces. A run fails by its error status, or by the score that is named."""
    if score is not None and not store.scores(name=score, limit=1):
        known = ", ".join(sorted({one.name for one in [*store.score_stats(), *store.score_stats(source="human")]})[:20])
        raise NotFoundError(f"No score is named {score!r}. " + (f"The store has {known}." if known else "It has none."))
    runs = [Facts.of(trace) for trace in store.iter_traces(selection, limit=limit)]
    capped = limit is not None and bool(store.trace_summaries(selection, limit=1, offset=limit))
    if score is None:
        outcomes = {run.trace_id: Outcome(run.errored) for run in runs if run.errored is not None}
    else:
        outcomes = {}
        for ids in batched((run.trace_id for run in runs), _IDS_A_READ):
            outcomes |= _scored(store.scores(name=score, trace_id=ids))
    return summarise(runs, outcomes, score=score, capped=capped)


def summarise(
    runs: Sequence[Facts], outcomes: Mapping[str, Outcome], *, score: str | None = None, capped: bool = False
) -> Triage:
    failing = {trace_id for trace_id, outcome in outcomes.items() if outcome.failed}
    judged = [run for run in runs if run.trace_id in outcomes]
    cases = _cases(judged, outcomes)
    tested = associations((c, run.trace_id in failing, run.features) for c, run in zip(cases, judged, strict=True))
    links = [_link(one, judged, failing) for one in tested if one.significant]
    found = _findings([*((run.trace_id, sign) for run in runs for sign in run.signs), *_outliers(runs)], failing)
    return Triage(
        score=score,
        traces=len(runs),
        capped=capped,
        judged=len(judged),
        failed=len(failing),
        cases=len(set(cases)),
        features_tested=len(tested),
        associations=tuple(sorted(links, key=lambda link: (link.z < 0, -abs(link.z), link.feature))),
        errors=tuple(finding for finding in found if finding.kind == "error"),
        patterns=tuple(finding for finding in found if finding.kind != "error"),
    )


def _features(trace: Trace, found: Iterable[Sign]) -> Iterator[str]:
    for step in trace.steps:
        yield f"calls {step.step}" if step.kind == "tool" else f"runs {step.step}"
    yield from (f"uses the model {subject_of(call)}" for call in trace.model_calls)
    yield from (f"has the tag {tag}" for tag in trace.tags)
    for sign in found:
        if sign.kind != "error":
            yield "has runaway context" if sign.kind == "runaway context" else f"has a {sign.kind}"
        elif sign.span_id != trace.root.span_id:  # the root's error is the outcome itself
            yield f"has an error in {sign.subject}"


def _scored(scores: Iterable[Score]) -> dict[str, Outcome]:
    """A run fails when the latest verdict on it, or on any of its spans, does. A person's skip withdraws a label."""
    latest = {(s.trace_id, s.span_id, s.suite): s for s in scores if _is_verdict(s) or s.source == "human"}
    outcomes: dict[str, Outcome] = {}
    for score in filter(_is_verdict, latest.values()):
        failed = (score.value or 0) < 0.5 if score.passed is None else not score.passed
        before = outcomes.get(score.trace_id or "", Outcome(False))
        outcomes[score.trace_id or ""] = Outcome(failed or before.failed, score.case or before.case)
    return outcomes


def _is_verdict(score: Score) -> bool:
    return score.passed is not None or score.value is not None


def _cases(runs: Sequence[Facts], outcomes: Mapping[str, Outcome]) -> list[Hashable]:
    """Runs of one case are not independent: they share the score's case, a conversation or the opening input."""
    openings: dict[str, Hashable] = {}
    for run in sorted(runs, key=lambda run: run.start_ns):
        if run.conversation:
            openings.setdefault(run.conversation, run.input or run.conversation)
    cases = [
        outcomes[run.trace_id].case or openings.get(run.conversation or "") or run.input or run.trace_id for run in runs
    ]
    # When there is only one case, its runs or conversations are independent tries at it.
    return cases if len(set(cases)) > 1 else [run.conversation or run.trace_id for run in runs]


def _link(found: Association[str], runs: Sequence[Facts], failing: set[str]) -> Link:
    typical = [run for run in runs if found.feature in run.features and (run.trace_id in failing) == (found.z > 0)]
    return Link(**asdict(found), examples=tuple(Example(run.trace_id) for run in typical[:EXAMPLES]))


def _outliers(runs: Iterable[Facts]) -> Iterator[tuple[str, Sign]]:
    """Runs that cost far more than others of their name: past Tukey's outer fence, and three times the median."""
    by_name: dict[str, list[Facts]] = defaultdict(list)
    for run in runs:
        by_name[run.name].append(run)
    for name, peers in by_name.items():
        costs = {run.trace_id: run.cost_usd for run in peers if run.cost_usd}
        tokens = {run.trace_id: run.tokens for run in peers if run.tokens}
        amounts, unit = (costs, "cost") if len(costs) >= OUTLIER_PEERS else (tokens, "tokens")
        if len(amounts) >= OUTLIER_PEERS:
            low, median, high = quantiles(amounts.values(), method="inclusive")
            for trace_id, amount in amounts.items():
                if amount > high + 3 * (high - low) and (times := amount / median) >= 3:
                    yield trace_id, Sign("cost outlier", name, None, f"{times:,.1f}× the median {unit}", times)


def _findings(found: Iterable[tuple[str, Sign]], failing: set[str]) -> list[Finding]:
    groups: dict[tuple[SignKind, str, str], dict[str, list[Sign]]] = defaultdict(lambda: defaultdict(list))
    for trace_id, sign in found:
        groups[sign.kind, sign.subject, sign.cause][trace_id].append(sign)
    findings = []
    for key, by_trace in groups.items():
        marked = {trace_id: max(own, key=lambda sign: sign.size) for trace_id, own in by_trace.items()}
        best = heapq.nlargest(EXAMPLES, marked.items(), key=lambda pair: (pair[1].size, pair[0] in failing))
        examples = tuple(Example(trace_id, sign.span_id, sign.detail) for trace_id, sign in best)
        counts = sum(map(len, by_trace.values())), len(by_trace), len(failing.intersection(by_trace))
        findings.append(Finding(*key, *counts, examples))
    return sorted(findings, key=lambda finding: (-finding.traces, -finding.occurrences, finding.subject))
