"""The one running path: cases, variants and repeats in, scored attempts out, each with a trace of its own."""

import asyncio
import functools
import hashlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_evals._task_run import CURRENT_TASK_RUN, TaskRun

from spanlab.config import load_config
from spanlab.evals.evaluators.bridge import SpanContext, context_of, with_case
from spanlab.evals.evaluators.checks import Check, describe_error
from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.evaluators.fingerprint import digest
from spanlab.evals.evaluators.loop import in_background
from spanlab.evals.running.items import Item, Scored, Spend, content_digest
from spanlab.evals.running.scorer import DEFAULT_CONCURRENCY, Scorer, Scoring
from spanlab.evals.running.tasks import AnyCase, Task, Workers
from spanlab.exporters.dataset_rows import EXPERIMENT
from spanlab.exporters.policy import current_redactor
from spanlab.model import Attempt, Batch, ConfigError, Score, SpanlabError, Trace
from spanlab.pricing import Prices
from spanlab.sdk.capturing import OwnTrace, own_trace
from spanlab.sdk.serialising import to_json
from spanlab.store import to_traces

_TICK_S = 0.1
_NAME_LENGTH = 60


@dataclass(frozen=True)
class Variant:
    name: str
    task: Callable[..., Any]
    """A sync or async function of the case's inputs. With a parameter named `case`, it gets the whole Case too."""
    external: bool = False
    """Another process writes its spans to the store, so its trace is read back from there."""
    tags: tuple[str, ...] = ()

    @functools.cached_property
    def caller(self) -> Task:
        return Task(self.task)


class Job(NamedTuple):
    variant: Variant
    case: AnyCase
    name: str
    """The case's name, from `case_names`."""
    repeat: int = 0


class Ran(NamedTuple):
    job: Job
    run: OwnTrace
    output: Any
    error: str | None
    duration_ms: float
    noted: TaskRun
    """What the task gave to `set_eval_attribute` and `increment_eval_metric`."""


class AttemptItem(Item):
    attempt: Attempt
    revision = 0
    judged = False

    def __init__(self, job: Job, attempt: Attempt, trace: Callable[[], Trace], output: Any, noted: TaskRun) -> None:
        self.job, self.attempt, self.trace_id, self.span_id = job, attempt, attempt.trace_id or "", None
        self._trace, self.output, self.noted = trace, output, noted

    @property
    def subject(self) -> Trace:
        return self._trace()

    @functools.cached_property
    def key(self) -> str | None:
        """The same answer to the same case has the same verdict."""
        case = self.job.case
        facts = [case.inputs, case.expected_output, case.metadata, self.output, self.job.name]
        content = self.judged and digest(facts, reads_named=True)
        return f"answer:{content}" if content and self.attempt.error is None else None

    @functools.cached_property
    def trace_revision(self) -> str | None:
        """What a judge can be shown of the run, which leaves out its ids and times."""
        steps = [
            (s.kind, s.step, s.input, s.output, s.error, s.system, s.messages, s.reply) for s in self.subject.spans
        ]
        return content_digest(steps)

    def caches(self, check: Check) -> bool:
        """Code always runs again, since a test may look at what the task did to the world."""
        return check.uses_judge and not check.settings.judge and check.cache_key is not None

    def context(self) -> SpanContext:
        ctx = with_case(context_of(self.subject), self.job.case, self.job.name, self.output)
        if self.noted.attributes or self.noted.metrics:
            vars(ctx).update(attributes=self.noted.attributes, metrics=ctx.metrics | self.noted.metrics)
        return ctx


class Runner:
    """`evaluators` score every attempt, and a case's own evaluators score its attempts as well."""

    def __init__(
        self,
        evaluators: Iterable[AnyEvaluator],
        scoring: Scoring | None = None,
        *,
        timeout: float | None = None,
        resume: bool = False,
    ) -> None:
        """With `resume`, a job that the store already holds under this run's id is not run again."""
        self.scorer = Scorer(evaluators, scoring)
        self._scoring, self._timeout = self.scorer.scoring, timeout
        self._prices = Prices(load_config().prices)
        self._case_checks: dict[str, list[Check]] = {}
        self._saved: dict[tuple[str, str, int], Attempt] = {}
        self._saved_scores: dict[str | None, dict[str, Score]] = {}
        if resume and (store := self._scoring.store) and (run_id := self._scoring.run_id):
            self._saved = {(one.variant, one.case, one.repeat): one for one in store.attempts(run_id)}
            for score in store.scores(run_id=run_id, source=("code", "judge")):
                self._saved_scores.setdefault(score.trace_id, {})[score.name] = score

    def checks_of(self, name: str, case: AnyCase) -> list[Check]:
        """The case's own."""
        if name not in self._case_checks:
            self._case_checks[name] = [self.scorer.check(evaluator) for evaluator in case.evaluators]
        return self._case_checks[name]

    def run(self, jobs: Iterable[Job]) -> Generator[Scored]:
        """Each attempt as it is scored and saved. A job is taken only when it can start, so `jobs` may stop early."""
        with closing(self._attempts(iter(jobs))) as batches:
            yield from self.scorer.score(batches)

    def _attempts(self, jobs: Iterator[Job]) -> Generator[list[Item]]:
        room, workers = self._scoring.concurrency or DEFAULT_CONCURRENCY, Workers()
        running: list[Future[Ran]] = []
        try:
            while (taken := list(itertools.islice(jobs, room - len(running)))) or running:
                items: list[Item] = []
                for job in taken:
                    if earlier := self._resumed(job):
                        items.append(earlier)
                    else:
                        running.append(in_background(self._attempt(job, workers)))
                done = wait(running, 0 if items else _TICK_S, FIRST_COMPLETED).done
                finished = [future for future in running if future in done]
                running = [future for future in running if future not in done]
                yield [*items, *self._keep([future.result() for future in finished])]
        finally:
            for future in running:
                future.cancel()
            workers.close()

    async def _attempt(self, job: Job, workers: Workers) -> Ran:
        marks = {"spanlab.run_id": self._scoring.run_id or "", "spanlab.case": job.name, "spanlab.repeat": job.repeat}
        output, problem, noted = None, None, TaskRun()
        CURRENT_TASK_RUN.set(noted)
        tags = (*job.variant.tags, EXPERIMENT)
        with own_trace(job.variant.name, input=job.case.inputs, tags=tags, attributes=marks) as run:
            started = time.perf_counter()
            try:
                async with asyncio.timeout(self._timeout) as limit:
                    output = await job.variant.caller.call(job.case, workers)
            except ConfigError:
                raise
            except BaseException as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                late = limit.expired()
                cause = TimeoutError(f"no answer within {self._timeout:g} s") if late else error
                problem = describe_error(cause)
                run.set_error(cause if isinstance(cause, Exception) else SpanlabError(problem))
            duration_ms = (time.perf_counter() - started) * 1000
            if problem is None:
                run.set_output(output)
        return Ran(job, run, output, problem, duration_ms, noted)

    def _keep(self, finished: Sequence[Ran]) -> list[AttemptItem]:
        store = self._scoring.store
        if store and finished:
            store.add_redacted(Batch([raw for ran in finished for raw in ran.run.batch.spans]))
        items = [self._item(ran) for ran in finished]
        if store and finished:
            store.save_attempts([item.attempt for item in items])
        return items

    def _item(self, ran: Ran) -> AttemptItem:
        job, store = ran.job, self._scoring.store
        trace = store.trace(ran.run.trace_id) if store and job.variant.external else _whole_run(ran.run, self._prices)
        error = ran.error and current_redactor().text(ran.error)
        spend = Spend.of(trace)
        attempt = Attempt(
            run_id=self._scoring.run_id or "",
            variant=job.variant.name,
            case=job.name,
            repeat=job.repeat,
            input=trace.root.input,
            output=trace.root.output,
            error=error,
            trace_id=trace.trace_id,
            duration_ms=ran.duration_ms,
            input_tokens=spend.input_tokens,
            output_tokens=spend.output_tokens,
            cost_usd=spend.cost_usd,
            tokens_missing=spend.tokens_missing,
            cost_missing=spend.cost_missing,
        )
        return self._with_checks(AttemptItem(job, attempt, lambda: trace, ran.output, ran.noted))

    def _with_checks(self, item: AttemptItem) -> AttemptItem:
        item.checks = self.checks_of(item.job.name, item.job.case)
        item.judged = any(check.uses_judge for check in (*self.scorer.checks, *item.checks))
        return item

    def _resumed(self, job: Job) -> AttemptItem | None:
        """An attempt with no scores, or with an error, is scored now if the saved output is what the task returned."""
        attempt, store = self._saved.get((job.variant.name, job.name, job.repeat)), self._scoring.store
        if attempt is None or store is None or attempt.trace_id is None:
            return None
        scores = list(self._saved_scores.get(attempt.trace_id, {}).values())
        scores = [] if any(score.error is not None for score in scores) else scores
        if not scores and not (isinstance(attempt.output, str) and store.count(trace_ids=[attempt.trace_id])):
            return None
        trace = functools.cache(functools.partial(store.trace, attempt.trace_id))
        item = AttemptItem(job, attempt, trace, attempt.output, TaskRun())
        item.earlier = scores
        return item if scores else self._with_checks(item)


def _whole_run(run: OwnTrace, prices: Prices) -> Trace:
    """Some instrumentations start a new trace for a call, which is still part of the attempt."""
    traces = to_traces(run.batch, prices)
    if len(traces) == 1:
        return traces[0]
    whole = Trace(run.trace_id, tuple(sorted((s for t in traces for s in t.spans), key=lambda s: s.raw.start_ns)))
    vars(whole)["root"] = run.trace.root
    return whole


def case_names(cases: Iterable[AnyCase]) -> list[str]:
    """A distinct name for each. One that has none is named for its input, so it pairs with itself in a later run."""
    redactor, seen = current_redactor(), Counter[str]()
    names = []
    for case in cases:
        name = redactor.text(case.name or (case.inputs if isinstance(case.inputs, str) else to_json(case.inputs)))
        name = name if case.name else _shortened(name, show_content=redactor.capture_content)
        while name in seen:
            seen[name] += 1
            name = f"{name} #{seen[name]}"
        seen[name] = 1
        names.append(name)
    return names


def _shortened(text: str, *, show_content: bool) -> str:
    line = " ".join(text.split())
    if show_content and 0 < len(line) <= _NAME_LENGTH:
        return line
    mark = hashlib.sha256(line.encode()).hexdigest()[:8]
    return f"{line[: _NAME_LENGTH - 10]}… {mark}" if show_content and line else f"case {mark}"
