"""What `eval`, `test run` and `judge` do once they know what to score: run it, show it, and exit by it."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.gating import write_outputs
from spanlab.cli.output import Output, say
from spanlab.cli.progress import progress
from spanlab.cli.run_writers import run_writers
from spanlab.config import load_config
from spanlab.evals.evaluators.evaluator import JUDGE_OFF
from spanlab.evals.results.gates import Gates
from spanlab.evals.results.runs import RunLog, write_results
from spanlab.evals.running.items import Scored
from spanlab.evals.running.scorer import Scoring
from spanlab.evals.suites.loading import SuiteSource, load_suites
from spanlab.evals.suites.plans import Plan, StoredPlan
from spanlab.evals.suites.suite_runs import Choices, planned, run_plans
from spanlab.exporters.dataset_rows import EXPERIMENT
from spanlab.model import SpanlabError
from spanlab.model.report import RunReport
from spanlab.reports.runs import write_forecasts
from spanlab.reports.text import counted, one_line
from spanlab.store import open_store

FAILED = 5


@dataclass
class Invocation:
    """A context manager that holds the store open."""

    kind: str
    gates: Gates
    output: Output
    reports: Sequence[Output]
    force: bool = False
    skip_judges: bool = False
    dry_run: bool = False
    cache_stats: bool = False

    def __enter__(self) -> Self:
        self.gates.require_baseline()
        concurrency = load_config().concurrency
        self.store = open_store()
        self._log = RunLog(self.kind, self.store)
        self.scoring = Scoring(self.store, self._log.run_id, None, self.force, self.skip_judges, concurrency)
        self._working = ExitStack()
        self._working.enter_context(fewer_collections())
        # What a task or a suite file prints must not land in the middle of a JSON report.
        self._working.enter_context(redirect_stdout(sys.stderr))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._working.close()
        self.store.close()
        if isinstance(error, KeyboardInterrupt):
            say("Interrupted. The scores so far are saved, and the next run reuses them.")
            sys.exit(130)

    def run_suites(self, source: SuiteSource, choices: Choices) -> None:
        for file in source.files() if self.output.verbose else ():
            self.output.say(f"Suite file {file}")
        with load_suites(source) as loaded, planned(loaded, choices, self.scoring) as plans:
            self.gates = replace(self.gates, unrun=loaded.unrun)
            if choices.data_folder and (tasks := [suite.name for suite in loaded.suites if suite.task]):
                say(f"--data-folder scores recorded spans, so it leaves out the suites with a task: {', '.join(tasks)}")
            self.run(plans, choices.data_folder)

    def run(self, plans: Sequence[Plan], data_folder: Path | None = None) -> None:
        if self.dry_run:
            forecasts = [plan.forecast() for plan in plans]
            self._working.close()
            with self.output.open() as file:
                write_forecasts(file, forecasts, self.output.format)
            self._say_cache(sum(one.cached for one in forecasts), sum(one.to_score for one in forecasts))
            if not any(one.items for one in forecasts):
                raise self._no_data(plans, data_folder)
            return
        report = run_plans(plans, self._log, self.gates, lambda plan, results: _watched(plan, results, self.output))
        self._working.close()
        results = write_results(report, self.store) if report.items else None
        if report.items or self.reports or self.output.format != "table":
            write_outputs(self.output, self.reports, run_writers(report, self.store, verbose=self.output.verbose))
        if results is None:
            raise self._no_data(plans, data_folder)
        self._say_cache(report.cached, None)
        self.output.say(f"Results: {results}")
        if self._log.note:
            say(self._log.note)
        _exit_by(report)

    def _say_cache(self, reused: int, new: int | None) -> None:
        if self.cache_stats:
            use = f"{counted(reused, 'score')} reused" + ("" if new is None else f", {new:,} to make")
            say(f"Cache: {counted(self.store.cache_size(), 'item')} in {self.store}; {use}")

    def _no_data(self, plans: Sequence[Plan], data_folder: Path | None) -> SpanlabError:
        held = next((plan.source.count() for plan in plans if isinstance(plan, StoredPlan)), 0)
        place = data_folder or self.store
        found = f"none of the {counted(held, 'span')} in {place} is selected" if held else f"{place} holds no spans"
        if held and not data_folder and self.store.spans(tags=EXPERIMENT, limit=1):
            found += f" (the runs of suites and comparisons need --tags {EXPERIMENT})"
        advice = "Check the kinds, tags and times, or record" if held else "Record"
        how = "`spanlab run -- python app.py` or `spanlab import FILE`"
        return SpanlabError(f"Nothing to evaluate: {found}. {advice} some with {how}.")


def _exit_by(report: RunReport) -> None:
    metrics = [(name, metric) for suite in report.suites.values() for name, metric in suite.metrics.items()]
    if report.errors:
        name, first = next((name, f.reason) for name, metric in metrics for f in metric.failures if f.error)
        retry = "Fix that and run again: an error is never cached, and the other scores are kept."
        cause = f"{name}: {one_line(first, 400).rstrip('.')}"
        say(f"Error: {counted(report.errors, 'score')} could not be made. {cause}. {retry}")
    elif not report.scored:
        why = next((metric.skip_reason for _, metric in metrics if metric.skipped), None)
        advice = "Drop --skip-llm-judge, or add a code evaluator." if why == JUDGE_OFF else "Check the evaluators."
        cause = f"every check was skipped ({why})" if why else "no evaluator gave a bool or a number"
        raise SpanlabError(f"Nothing was scored: {cause}. {advice}")
    elif failed := [gate for gate in report.gates if not gate.passed]:
        say("Failed: " + "; ".join(f"{gate.name} ({gate.detail})" for gate in failed))
    click.get_current_context().exit(0 if report.passed else FAILED)


def _watched(plan: Plan, results: Iterator[Scored], output: Output) -> Generator[Scored]:
    if output.quiet:
        yield from results
        return
    total = plan.size()
    output.say(f"{plan.name}: {counted(total, plan.noun)} loaded")
    if output.verbose:
        uncached = {check.name for check in plan.checks if isinstance(plan, StoredPlan) and not check.cache_key}
        for name in dict.fromkeys(check.name for check in plan.checks):
            output.say(f"  metric {name}" + (" (not cached)" if name in uncached else ""))
    with progress(plan.name, total, plan.noun, quiet=False) as advance:
        for scored in results:
            yield scored
            advance()
