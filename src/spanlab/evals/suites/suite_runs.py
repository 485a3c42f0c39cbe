"""From suite files and a command's options to plans, and from plans to a report."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from spanlab.config import load_config
from spanlab.evals.results.gates import Gates
from spanlab.evals.results.runs import RunLog
from spanlab.evals.results.tally import Ledger
from spanlab.evals.running.items import Scored
from spanlab.evals.running.scorer import Scoring
from spanlab.evals.suites.loading import Loaded
from spanlab.evals.suites.parallel import processes
from spanlab.evals.suites.plans import Plan, StoredPlan, TaskPlan, evaluators_of
from spanlab.evals.suites.suite import Suite
from spanlab.model import ConfigError, NoSuitesError
from spanlab.model.report import RunReport
from spanlab.store import Store, open_store
from spanlab.store.importing import import_sources
from spanlab.store.selection import Selection, words

type Watch = Callable[[Plan, Iterator[Scored]], Generator[Scored]]
"""Passes a plan's results on, as a progress bar does."""


@dataclass(frozen=True, slots=True)
class Choices:
    """What a command changes about the suites as they are written."""

    names: Sequence[str] = ()
    narrowed: Selection = field(default_factory=Selection)
    data_folder: Path | None = None
    batch_size: int | None = None
    parallel: int | None = None


@contextmanager
def planned(loaded: Loaded, choices: Choices, scoring: Scoring) -> Iterator[list[Plan]]:
    """Raises for any suite that cannot run, before the first one does."""
    assert scoring.store is not None
    with ExitStack() as stack:
        suites = _chosen(loaded.suites, choices)
        source = stack.enter_context(_store_of_files(choices.data_folder)) if choices.data_folder else scoring.store
        count = choices.parallel or 0
        offload_for = stack.enter_context(processes(count, loaded.source, source)) if count > 1 else None
        plans: list[Plan] = []
        for suite in suites:
            if suite.task is not None:
                plans.append(TaskPlan(suite, loaded.metrics, scoring))
                continue
            if not suite.evaluators:
                raise ConfigError(f"The suite {suite.name} has no evaluators. Give it evaluators=[...].")
            room = max(suite.concurrency or scoring.concurrency or 0, 4 * count if count > 1 else 0) or None
            plan = StoredPlan(
                suite.name,
                evaluators_of(suite, loaded.metrics),
                source,
                _narrowed(suite.selection(), choices.narrowed),
                replace(scoring, concurrency=room),
                traces=suite.scores_traces,
                limit=suite.limit,
                batch_size=choices.batch_size or load_config().batch_size,
                offload=offload_for(suite.name) if offload_for else None,
            )
            plans.append(plan)
        yield plans


def run_plans(plans: Sequence[Plan], log: RunLog, gates: Gates, watch: Watch) -> RunReport:
    for plan in plans:
        plan.scorer.prepare(plan.checks)
    log.begin()
    tallies = {plan.name: plan.tally for plan in plans}
    ledger = Ledger() if gates.limits_totals else None
    for plan in plans:
        with closing(plan.run()) as results, closing(watch(plan, results)) as watched:
            for scored in watched:
                plan.tally.add(scored)
                if ledger:
                    ledger.add(scored)
    return log.finish(tallies, gates, ledger)


def _chosen(suites: Sequence[Suite], choices: Choices) -> list[Suite]:
    known = [suite.name for suite in suites]
    names = [name for given in choices.names for name in ([given] if given in known else words(given))]
    if unknown := [name for name in names if name not in known]:
        close = get_close_matches(unknown[0], known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The suites are {', '.join(known)}."
        raise NoSuitesError(f"No suite is named {unknown[0]!r}. {hint}")
    chosen = [suite for suite in suites if (suite.name in names or not names) and _is_wanted(suite, choices)]
    if not chosen:
        why = "--data-folder scores recorded spans" if choices.data_folder else "it lacks the tags that were asked for"
        raise NoSuitesError(f"No suite is left to run. Each one runs a task, and {why}.")
    return chosen


def _is_wanted(suite: Suite, choices: Choices) -> bool:
    """A suite that runs a task has no spans yet, so the tags choose the suite itself."""
    if suite.task is None:
        return True
    tags, asked = set(words(suite.tags)), choices.narrowed
    has_one = not asked.tags or not tags.isdisjoint(asked.tags)
    return choices.data_folder is None and has_one and tags.isdisjoint(asked.exclude_tags)


def _narrowed(own: Selection, asked: Selection) -> Selection:
    return replace(
        own,
        also_tags=asked.tags,
        exclude_tags=own.exclude_tags + asked.exclude_tags,
        since_ns=max(own.since_ns or 0, asked.since_ns or 0) or None,
        until_ns=asked.until_ns,
    )


@contextmanager
def _store_of_files(folder: Path) -> Iterator[Store]:
    """A temporary store joins traces that are split over files, and counts each call once, in flat memory."""
    with tempfile.TemporaryDirectory(prefix="spanlab-") as scratch, open_store(Path(scratch) / "spans.db") as store:
        import_sources(store, [folder])
        yield store
