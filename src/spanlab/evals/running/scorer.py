"""The one scoring path: items and evaluators in, scores out, cached and saved as they come."""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any

from spanlab.evals.evaluators.bridge import SpanContext
from spanlab.evals.evaluators.checks import Check, Finding, Findings
from spanlab.evals.evaluators.evaluator import JUDGE_OFF, AnyEvaluator
from spanlab.evals.evaluators.loop import in_background
from spanlab.evals.judging.calls import collecting_judge_traces
from spanlab.evals.running.cache import Entry, read_entries
from spanlab.evals.running.items import Item, Scored, Spend
from spanlab.exporters.policy import current_redactor
from spanlab.model import Batch, Score, Span, Trace
from spanlab.store import Store

DEFAULT_CONCURRENCY = 8
_SAVE_EVERY_S = 0.25
_SAVE_EVERY_SCORES = 2000

type Offload = Callable[[int, Item], Future[Findings]]
"""Runs the check at an index somewhere else, such as in another process."""


@dataclass(frozen=True, slots=True)
class Scoring:
    """Where scores go and how they are made. With no store, nothing is cached or saved."""

    store: Store | None = None
    run_id: str | None = None
    suite: str | None = None
    force: bool = False
    """Score again what the cache already holds."""
    skip_judges: bool = False
    concurrency: int | None = None
    """How many async evaluators, or runs of a task, may be under way at once."""


@dataclass(slots=True)
class Work:
    """An item on its way through the checks. `results` has one place for each."""

    item: Item
    checks: Sequence[Check]
    results: list[Findings | None]
    entry: Entry | None
    spend: Spend | None
    reused: list[bool] = field(default_factory=list)
    ctx: SpanContext | None = None


class Scorer:
    """Sync evaluators run on the caller's thread, and async ones side by side on a loop of their own."""

    def __init__(
        self, evaluators: Iterable[AnyEvaluator], scoring: Scoring | None = None, offload: Offload | None = None
    ) -> None:
        self.scoring = scoring or Scoring()
        self._offload = offload
        self._redactor = current_redactor()
        self.checks = [self.check(evaluator) for evaluator in evaluators]
        own_limits = [getattr(check.own, "concurrency", None) or 0 for check in self.checks]
        self._most_waiting = max([self.scoring.concurrency or DEFAULT_CONCURRENCY, *own_limits])
        self._waiting: dict[Future[Findings], tuple[Work, int]] = {}
        self._finished: SimpleQueue[Future[Findings]] = SimpleQueue()
        self._unsaved_scores: list[Score] = []
        self._unsaved_reuse: list[Score] = []
        self._unsaved_entries: dict[str, Entry] = {}
        self._judge_traces: list[Batch] = []
        self._saved_at = time.monotonic()

    def check(self, evaluator: AnyEvaluator) -> Check:
        check = Check(evaluator)
        check.name = self._redactor.text(check.name)
        if check.uses_judge and self.scoring.skip_judges:
            check.fingerprint = None  # Working it out would need the judge's model and key.
        return check

    def prepare(self, checks: Iterable[Check] = ()) -> None:
        """Raises ConfigError, before anything is spent, if a judge has no model or no key."""
        for check in (*self.checks, *checks):
            if check.own is not None and not (check.uses_judge and self.scoring.skip_judges):
                check.own.prepare()

    def score(self, batches: Iterable[Sequence[Item]]) -> Generator[Scored]:
        """Each item as it is finished. An empty batch is a chance to save. Close the generator if you stop early."""
        try:
            for batch in batches:
                for work in self.plan(batch):
                    yield from self._start(work)
                    if self._waiting or time.monotonic() - self._saved_at > _SAVE_EVERY_S:
                        yield from self._collect(leave=self._most_waiting)
                yield from self._collect(leave=self._most_waiting)
            yield from self._collect(leave=0)
        finally:
            self._abandon()
            self._save()

    def plan(self, batch: Sequence[Item]) -> list[Work]:
        """The batch with every result that needs no evaluator filled in."""
        works = []
        for item, entry in zip(batch, read_entries(self.scoring.store, batch), strict=True):
            checks = [*self.checks, *item.checks] if item.checks else self.checks
            if item.earlier:
                checks = []
            results = [entry.findings(check) if entry and not self.scoring.force else None for check in checks]
            spend = Spend.of_attempt(item.attempt) if item.attempt else entry.spend() if entry else None
            works.append(Work(item, checks, results, entry, spend, [found is not None for found in results]))
            if self.scoring.skip_judges or item.attempt:
                self._settle_unasked(works[-1])
        if unread := [work.item for work in works if None in work.results or work.spend is None]:
            unread[0].prefetch(unread)
        return works

    def _settle_unasked(self, work: Work) -> None:
        crash = work.item.attempt.error if work.item.attempt else None
        if crash is not None and any(check.expects_failure for check in work.checks):
            crash = None
        for index, check in enumerate(work.checks):
            if check.uses_judge and self.scoring.skip_judges:
                work.results[index], work.reused[index] = [Finding(check.name, reason=JUDGE_OFF, skipped=True)], False
            elif crash is not None:
                work.results[index], work.reused[index] = [Finding(check.name, 0.0, False, reason=crash)], False

    def _start(self, work: Work) -> Iterator[Scored]:
        if None not in work.results and work.spend is not None:
            yield self._complete(work)
            return
        try:
            work.ctx = work.item.context()
        except LookupError:  # Another process deleted it after it was listed.
            return
        if work.spend is None:
            work.spend, read_trace = work.item.spend()
            if work.entry:
                work.entry.keep_spend(work.spend, read_trace=read_trace)
        if not (missing := [index for index, found in enumerate(work.results) if found is None]):
            yield self._complete(work)
        for index in missing:
            check = work.checks[index]
            if check.uses_judge and self.scoring.store:
                with collecting_judge_traces(self._judge_traces):
                    started = _begin(check, work.ctx)
            elif self._offload and not check.uses_judge:
                started, work.ctx.read_trace = self._offload(index, work.item), True
            else:
                started = _begin(check, work.ctx)
            if isinstance(started, list):
                if self._record(work, index, started):
                    yield self._complete(work)
                continue
            self._waiting[started] = work, index
            started.add_done_callback(self._finished.put)
            yield from self._collect(leave=self._most_waiting - 1)

    def _collect(self, leave: int) -> Iterator[Scored]:
        """Take in what has finished, waiting until no more than `leave` checks are under way."""
        while len(self._waiting) > leave or not self._finished.empty():
            try:
                future = self._finished.get(timeout=_SAVE_EVERY_S)
            except Empty:
                self._save()
                continue
            if (place := self._waiting.pop(future, None)) and self._record(*place, self._result(future, *place)):
                yield self._complete(place[0])
        unsaved = len(self._unsaved_scores) + len(self._unsaved_reuse)
        if unsaved >= _SAVE_EVERY_SCORES or time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self._save()

    @staticmethod
    def _result(future: Future[Findings], work: Work, index: int) -> Findings:
        return [Finding(work.checks[index].name, error="It was cancelled.")] if future.cancelled() else future.result()

    def _record(self, work: Work, index: int, findings: Findings) -> bool:
        """True once the item has every result."""
        name = work.checks[index].name
        findings = [self._redacted(f) if f.reason or f.error or f.label or f.name != name else f for f in findings]
        work.results[index] = findings
        if work.entry and work.ctx:
            work.entry.keep(work.checks[index], findings, read_trace=work.ctx.read_trace)
            if work.entry.changed and (key := work.item.key):
                self._unsaved_entries[key] = work.entry
        return None not in work.results

    def _redacted(self, found: Finding) -> Finding:
        name, label, reason, error = self._redactor.value([found.name, found.label, found.reason, found.error])
        return found._replace(name=name, label=label, reason=reason, error=error)

    def _complete(self, work: Work) -> Scored:
        item, attempt, scoring, now = work.item, work.item.attempt, self.scoring, time.time_ns()
        assert work.spend is not None
        work.ctx = None  # Its batch outlives it, and must not hold every span that was read.
        if item.earlier:
            return Scored(item, item.earlier, work.spend)
        place = (attempt.case, attempt.variant, attempt.repeat) if attempt else (None, None, 0)
        ids: tuple[Any, ...] = (item.trace_id, item.span_id, scoring.run_id, scoring.suite, *place)
        scores, listed = [], []
        for check, findings, reused in zip(work.checks, work.results, work.reused, strict=True):
            mark = check.fingerprint if scoring.store and (check.uses_judge or check not in item.checks) else None
            # A reused score needs a row only on a new trace, or to be the newest again when an edit was undone.
            known = bool(work.entry and not attempt and not work.entry.relist(check) and reused)
            for found in findings or ():
                spent = (None, None, None) if reused else found[7:10]
                values: Any = (*found[:7], check.source, *ids, mark, reused, *spent, found.judge_trace_id, now)
                scores.append(Score(*values))
                listed.append(known)
        if len(scores) > 1 and len({score.name for score in scores}) < len(scores):
            scores = _named_apart(scores)
        if scoring.store:
            for score, known in zip(scores, listed, strict=True):
                (self._unsaved_reuse if known else self._unsaved_scores).append(score)
            if work.entry and work.entry.changed and (key := item.key):
                self._unsaved_entries[key] = work.entry
        return Scored(item, scores, work.spend)

    def _abandon(self) -> None:
        """Stop what is under way, and keep for the next run whatever had already finished."""
        waiting, self._waiting = self._waiting, {}
        for future, place in waiting.items():
            if not future.cancel() and future.done():
                with suppress(Exception):
                    self._record(*place, future.result())

    def _save(self) -> None:
        if store := self.scoring.store:
            if judged := [self._judge_traces.pop() for _ in range(len(self._judge_traces))]:
                store.add_redacted(Batch([raw for batch in judged for raw in batch.spans]))
            # Scores go first, since an entry says which of its results are listed.
            store.save_scores(self._unsaved_scores)
            store.cache({key: entry.as_json() for key, entry in self._unsaved_entries.items()})
            if self.scoring.run_id:
                store.save_reused(self.scoring.run_id, self._unsaved_reuse)
        self._unsaved_entries, self._unsaved_scores, self._unsaved_reuse = {}, [], []
        self._saved_at = time.monotonic()


def scores_of(subject: Span | Trace, evaluators: Iterable[AnyEvaluator]) -> tuple[Score, ...]:
    """One span's or trace's scores, in the evaluators' order. Nothing is cached or saved."""
    (scored,) = Scorer(evaluators).score([[Item(subject)]])
    return tuple(scored.scores)


def _begin(check: Check, ctx: SpanContext) -> Findings | Future[Findings]:
    started = check.start(ctx)
    return started if isinstance(started, list) else in_background(started)


def _named_apart(scores: list[Score]) -> list[Score]:
    """Two evaluators of one class give one name, and must not be averaged as one metric."""
    seen: Counter[str] = Counter()
    named = []
    for score in scores:
        seen[score.name] += 1
        named.append(score if seen[score.name] == 1 else replace(score, name=f"{score.name}_{seen[score.name]}"))
    return named
