"""`spanlab.score`: the scoring path, for spans and traces that a program already holds."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import batched

from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.evaluators.nested import watched
from spanlab.evals.results.gates import Gates
from spanlab.evals.results.runs import RunLog
from spanlab.evals.results.tally import Tally
from spanlab.evals.running.items import SPANS_A_BATCH, Item
from spanlab.evals.running.scorer import Scorer, Scoring
from spanlab.model import NotFoundError, Score, Span, SpanlabError, Trace, UsageError
from spanlab.model.report import RunReport
from spanlab.store import Store, open_store


def score(
    items: Span | Trace | Iterable[Span | Trace],
    evaluators: AnyEvaluator | Sequence[AnyEvaluator],
    *,
    name: str = "score",
    store: Store | None = None,
    force: bool = False,
    concurrency: int | None = None,
) -> RunReport:
    """Score spans or traces. The result's `passed` is true only if every score passed, and `scores` has them all.

    Scores are cached and saved in `store`, which is by default the one that the spans came from, if any.
    """
    given = [items] if isinstance(items, Span | Trace) else list(items)
    checks = list(evaluators) if isinstance(evaluators, Sequence) and not isinstance(evaluators, str) else [evaluators]
    if wrong := [one for one in given if not isinstance(one, Span | Trace)]:
        raise UsageError(f"score() takes spans or traces, not {type(wrong[0]).__name__}.")
    if not checks:
        raise UsageError("score() needs at least one evaluator.")
    if not (subjects := [one for one in given if isinstance(one, Trace) or one.duplicate_of is None]):
        raise SpanlabError("There is nothing to score: no span or trace was given.")
    with ExitStack() as stack:
        first = subjects[0].root if isinstance(subjects[0], Trace) else subjects[0]
        if store is None and first.stored_in:
            store = stack.enter_context(open_store(first.stored_in))
        log, tally = RunLog("score", store), Tally()
        scorer = Scorer(checks, Scoring(store, log.run_id, name, force, concurrency=concurrency))
        scorer.prepare()
        log.begin()
        find = _trace_finder(store, [one for one in given if isinstance(one, Span)])
        found: dict[Item, Sequence[Score]] = {Item(subject, find): () for subject in subjects}
        for scored in stack.enter_context(closing(scorer.score(batched(list(found), SPANS_A_BATCH)))):
            tally.add(scored)
            found[scored.item] = scored.scores
        report = log.finish({name: tally}, Gates(require_all_pass=True))
        return watched(replace(report, scores=tuple(one for scores in found.values() for one in scores)))


def _trace_finder(store: Store | None, spans: Sequence[Span]) -> Callable[[str], Trace | None]:
    """The store's whole trace or, failing that, what was given of it."""

    @functools.cache
    def given() -> dict[str, Trace]:
        return {trace.trace_id: trace for trace in Trace.group(spans)}

    @functools.lru_cache(maxsize=8)
    def find(trace_id: str) -> Trace | None:
        if store:
            with suppress(NotFoundError):
                return store.trace(trace_id)
        # Spans picked by kind are not a trace: their children were left out, and would read as never called.
        trace = given()[trace_id]
        return trace if len({span.kind for span in trace.spans}) > 1 else None

    return find
